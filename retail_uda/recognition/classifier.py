"""The library's front door."""

import io
import logging
import os
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from retail_uda.errors import PhotoError, UserError
from retail_uda.ids import product_id
from retail_uda.photos.reading import Photo
from retail_uda.recognition.answers import Result, answers
from retail_uda.recognition.background_runtime import open_in_background
from retail_uda.recognition.checking import Check, verdict
from retail_uda.recognition.crop import Crop, read_crop
from retail_uda.recognition.decision import Scores
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.products import Products
from retail_uda.recognition.range import LiveRange
from retail_uda.recognition.review import Review
from retail_uda.recognition.runtime import Device, Runtime
from retail_uda.recognition.scoring import score_crops
from retail_uda.shop.folder import Shop

_DECODERS = min(os.cpu_count() or 1, 8)
log = logging.getLogger(__name__)


class Classifier:
    """Recognises products in crops. One instance may serve many threads.

    >>> classifier = Classifier("run/model.onnx")  # doctest: +SKIP
    >>> [result] = classifier.predict(["crop.jpg"])  # doctest: +SKIP
    >>> result.product, result.status  # doctest: +SKIP
    ('007', 'accepted')
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        device: Device = "auto",
        shop: str | os.PathLike[str] | None = None,
        *,
        wait: bool = True,
        replaces: Classifier | None = None,
    ) -> None:
        """`shop` is the folder of enrolled products. By default it is the run's own, or `shop` beside a lone file.

        Enrolled photos that are new to the model are embedded first. With `wait=False` that goes on in the background,
        and nothing is `accepted` meanwhile. The classifier that this one `replaces` may serve until it is ready, and
        stops at once to ring up the products that this model has removed.
        """
        self.path = Path(model)
        self._runtime = (open_in_background if replaces or not wait else Runtime)(self.path, device)
        self.device = self._runtime.device
        self.shop = Shop.of_model(self.path, shop, self._runtime.info.shop)
        earlier = replaces.live if replaces else None
        self.live: LiveRange = LiveRange(self._runtime, self.shop, wait=wait, replaces=earlier)
        self.products = Products(self.live)
        """List, enrol, rename and remove products, and undo any of that."""
        self.review = Review(self.live)
        """Ask about groups of store crops, and answer."""
        log.info(
            "Model %s runs on %s%s.",
            self.info.id,
            self.device,
            f", with '{self.shop.folder}'" * bool(self.shop.version()),
        )

    @property
    def info(self) -> ModelInfo:
        """The model's products and thresholds, with the shop's changes as of now."""
        return self.live.current().info

    def predict(
        self, photos: Iterable[Photo], *, bgr: bool = False, only: Collection[str] | None = None, quick: bool = False
    ) -> list[Result]:
        """One result for each path, bytes, open file, PIL image or uint8 array. Raises `PhotoError` for a bad one.

        Arrays are RGB, unless `bgr` says that they come from OpenCV. A product outside `only` is `unknown`. A `quick`
        answer never waits for the teacher, and so is less often right or `accepted`.

        >>> classifier.predict([cv2.imread("crop.jpg")], bgr=True, only=["007", "012"])  # doctest: +SKIP
        """
        return [
            _or_raise(result)
            for result in self._answers(photos, bgr, only, self._runtime.batch, _is_listed(photos), quick)
        ]

    def stream(
        self, photos: Iterable[Photo], *, bgr: bool = False, only: Collection[str] | None = None, live: bool = True
    ) -> Iterator[Result | PhotoError]:
        """Like `predict`, lazily and in constant memory. A bad photo yields its error, and the rest go on.

        A list is read in batches. An iterator may be a camera, so each of its photos is answered before the next is
        asked for, unless `live=False` says that they are all there already.

        >>> for result in classifier.stream(Path("crops").glob("*.jpg"), live=False): ...  # doctest: +SKIP
        """
        at_rest = _is_listed(photos) or not live
        return self._answers(photos, bgr, only, self._runtime.batch if at_rest else 1, at_rest)

    def fuse(self, frames: Iterable[Photo], *, bgr: bool = False, only: Collection[str] | None = None) -> Result:
        """One steadier answer from several frames of one item. Clear frames count for more than blurred ones.

        >>> classifier.fuse([first_frame, second_frame, third_frame]).product  # doctest: +SKIP
        """
        current = self.live.current()
        return answers(self._fused(frames, bgr, current.info), current.info, current.on_sale(only))[0]

    def check(self, photos: Iterable[Photo], *, product: str, bgr: bool = False) -> Check:
        """Whether these frames of one item show the product that was scanned.

        >>> classifier.check(["crop.jpg"], product="007").verdict  # doctest: +SKIP
        'match'
        """
        current, product = self.live.current(), product_id(product)
        if product not in current.products:
            raise UserError(f"There is no product '{product}'.")
        info = current.info
        scores = self._fused(photos, bgr, info)
        [seen] = answers(scores, info, current.on_sale())
        if current.behind or seen.note or product not in info.products:
            return Check("unsure", product, seen)
        return Check(verdict(scores, info.products.index(product), info.calibration), product, seen)

    def enrol(
        self,
        product: str,
        photos: Iterable[Photo],
        *,
        name: str | None = None,
        barcode: str | None = None,
        price: str | None = None,
        bgr: bool = False,
        confirm: bool = False,
    ) -> None:
        """Add a product, or more photos of a known one. Every classifier on this shop knows it from its next call.

        What looks like a mistake raises `DoubtfulEnrolment`, unless you `confirm` it.

        >>> classifier.enrol("0042", ["front.jpg", "back.jpg"], name="Oat drink")  # doctest: +SKIP
        """
        self.products.enrol(
            product, _several(photos), name=name, barcode=barcode, price=price, bgr=bgr, confirm=confirm
        )

    def __reduce__(self) -> tuple[type[Classifier], tuple[Path, str, Path]]:
        """A pickled classifier opens its model and shop again, as a pool of processes needs."""
        return type(self), (self.path.absolute(), self.device, self.shop.folder)

    def _fused(self, frames: Iterable[Photo], bgr: bool, info: ModelInfo) -> Scores:
        batches = self._decoded(frames, bgr, self._runtime.batch, _is_listed(frames))
        if not (crops := [_or_raise(crop) for batch in batches for crop in batch]):
            raise UserError("There are no frames to fuse.")
        return score_crops(self._runtime, info, crops).fused()

    def _answers(
        self,
        photos: Iterable[Photo],
        bgr: bool,
        only: Collection[str] | None,
        size: int,
        at_rest: bool,
        quick: bool = False,
    ) -> Iterator[Result | PhotoError]:
        current = self.live.current()
        on_sale = current.on_sale(only)
        for batch in self._decoded(photos, bgr, size, at_rest):
            # A camera's stream lasts all day, and the range changes meanwhile.
            if (latest := self.live.current()) is not current:
                current, on_sale = latest, latest.on_sale(only)
            readable = [crop for crop in batch if not isinstance(crop, PhotoError)]
            scores = score_crops(self._runtime, current.info, readable, quick=quick) if readable else None
            results = iter(answers(scores, current.info, on_sale) if scores else ())
            for crop in batch:
                yield crop if isinstance(crop, PhotoError) else next(results)

    def _decoded(
        self, photos: Iterable[Photo], bgr: bool, size: int, at_rest: bool
    ) -> Iterator[list[Crop | PhotoError]]:
        """Photos `at_rest` are decoded side by side. Others are read at once: their source may refill one buffer."""
        decode, remaining = partial(self._decode, bgr=bgr), iter(_several(photos))
        if not at_rest:
            while decoded := [decode(photo) for photo in islice(remaining, size)]:
                yield decoded
            return
        while batch := list(islice(remaining, size)):
            if len(batch) == 1:
                yield [decode(batch[0])]
                continue
            with ThreadPoolExecutor(_DECODERS) as pool:
                decoded = list(pool.map(decode, batch))
            yield decoded

    def _decode(self, photo: Photo, bgr: bool) -> Crop | PhotoError:
        try:
            return read_crop(photo, self._runtime.info, bgr)
        except PhotoError as error:
            return error


def _or_raise[T](outcome: T | PhotoError) -> T:
    if isinstance(outcome, PhotoError):
        raise outcome
    return outcome


def _is_listed(photos: Iterable[Photo]) -> bool:
    return isinstance(photos, list | tuple | set | np.ndarray)


def _several(photos: Iterable[Photo]) -> Iterable[Photo]:
    """The photos, each as it is when its turn comes. A lone one would be iterated as letters, bytes or rows."""
    if isinstance(photos, str | bytes | bytearray | os.PathLike | Image.Image | io.IOBase) or (
        isinstance(photos, np.ndarray) and photos.ndim < 4
    ):
        raise UserError(f"Expected a list of photos, not one {type(photos).__name__}. Put it in a list: [photo].")
    return photos if _is_listed(photos) else map(_as_it_is_now, photos)


def _as_it_is_now(photo: Photo) -> Photo:
    """`camera.read(frame)` refills one array."""
    if isinstance(photo, np.ndarray | bytearray | Image.Image):
        return photo.copy()
    return photo.getvalue() if isinstance(photo, io.BytesIO) else photo
