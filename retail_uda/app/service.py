"""The model behind the server: kept current, and given no more work at once than memory allows."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import anyio
import numpy as np

from retail_uda.app.wire import find_product
from retail_uda.errors import PhotoError, UserError
from retail_uda.files import file_version
from retail_uda.photos.decoding import MAX_PIXELS
from retail_uda.photos.reading import count_pixels
from retail_uda.recognition.classifier import Classifier
from retail_uda.recognition.runtime import Device

_LARGE_PIXELS = 16_000_000
_WORKERS = 4
log = logging.getLogger(__name__)


class Service:
    def __init__(self, model: Path, device: Device = "auto", shop: Path | None = None) -> None:
        self._model, self._device = model, device
        self._version = file_version(model)
        self.classifier = Classifier(model, device, shop, wait=False)
        """Replaced as a whole, so a request keeps the one that it began with."""
        self.shop = self.classifier.shop
        self.reload_error: str | None = None
        self._small, self._large = anyio.CapacityLimiter(_WORKERS), anyio.CapacityLimiter(1)

    async def work_on[T](self, photos: Sequence[bytes], work: Callable[[], T], slow: bool = False) -> T:
        """Run `work` off the event loop. Large photos and `slow` work queue apart, and never hold up a till."""
        pixels = await anyio.to_thread.run_sync(sum, map(_pixels_in, photos))
        if pixels > MAX_PIXELS:
            raise UserError(f"These photos together are larger than the limit of {MAX_PIXELS // 1_000_000} megapixels.")
        return await anyio.to_thread.run_sync(
            work, limiter=self._large if slow or pixels > _LARGE_PIXELS else self._small
        )

    def find_product(self, given: str) -> str:
        """The id that an address names, or 404. A product that is enrolled but not yet embedded counts."""
        info = self.classifier.info
        return find_product(given, {*info.products, *info.enrolled_photos})

    def reload(self) -> None:
        """Take up the model file if it has changed. A broken one leaves the old model serving."""
        if (version := file_version(self._model)) == self._version:
            return
        self._version = version
        try:
            classifier = Classifier(self._model, self._device, self.shop.folder, replaces=self.classifier)
            classifier.predict([np.zeros((32, 32, 3), np.uint8)])
        except Exception as error:  # Whatever is wrong with the new file, the tills must go on.
            self.reload_error = str(error)
            log.error("Still serving model %s. %s", self.classifier.info.id, error)
        else:
            self.classifier, self.reload_error = classifier, None


def _pixels_in(photo: bytes) -> int:
    try:
        return count_pixels(photo)
    except PhotoError:  # It fails again, undecoded, where its error can be reported.
        return 0
