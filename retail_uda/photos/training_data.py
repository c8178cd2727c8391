"""A run's decoded photos, as training reads them."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from retail_uda.photos.cache import SIDE, PhotoCache
from retail_uda.photos.reading import Pixels
from retail_uda.photos.synthesis.scenes import CutOut, cut_out
from retail_uda.rows import stride_for

UNLABELLED, NONE_OF_OURS = -1, -2
LARGE_RANGE = 2000
"""More products than a student can learn one by one."""
_REFERENCES, _REFERENCES_OF_A_PRODUCT = 1000, 8
_FACES = ("main", "front")


class TrainingData:
    """Catalogue photos with labels, and store crops: first those that staff labelled, then the unlabelled ones."""

    def __init__(
        self,
        products: Sequence[str],
        source: PhotoCache,
        labelled: PhotoCache,
        target: PhotoCache,
        hands: list[Pixels],
        answers: Mapping[str, str] | None = None,
        grey: bool = False,
    ) -> None:
        """`answers` name the product in some of the target's crops, by their digests. `grey` is the camera."""
        self.products, self.source, self.hands, self.grey = products, source, hands, grey
        self._labelled, self._target = labelled, target
        self.labels = self.numbers_of(source.photos.products)
        order = np.argsort(self.labels, kind="stable")
        self.rows_by_product = np.split(order, np.cumsum(np.bincount(self.labels))[:-1])
        self.crop_count = len(labelled) + len(target)
        self.staff_labels = np.concatenate(
            [self.numbers_of(labelled.photos.products), np.full(len(target), UNLABELLED)]
        )
        """Each crop's product, `UNLABELLED` or `NONE_OF_OURS`."""
        if answers:
            numbers = {product: number for number, product in enumerate(products)}
            for row in range(len(labelled), self.crop_count):
                if (digest := self.crop_digest(row)) in answers:
                    self.staff_labels[row] = numbers.get(answers[digest], NONE_OF_OURS)
        each = max(_REFERENCES_OF_A_PRODUCT, _REFERENCES // len(products))
        self.references = np.concatenate([own[:: stride_for(len(own), each)] for own in self.rows_by_product])
        """The catalogue's rows that crops are compared with, by product. Very many photos are sampled."""

    def numbers_of(self, products: Sequence[str]) -> np.ndarray:
        numbers = {product: number for number, product in enumerate(self.products)}
        return np.array([numbers[product] for product in products], dtype=np.int64)

    def crop(self, row: int) -> Pixels:
        cache, row = self._place(row)
        return cache.read([row])[0]

    def crop_digest(self, row: int) -> str:
        """Names a crop by its pixels, wherever its file is moved."""
        # With a letter first, no spreadsheet takes it for a number.
        return "g" + hashlib.sha256(self.crop(row).data).hexdigest()[:15]

    def crop_path(self, row: int) -> str:
        cache, row = self._place(row)
        return cache.photos.paths[row]

    def crop_picture(self, row: int) -> Image.Image:
        return _picture(*self._place(row))

    def product_picture(self, product: int) -> Image.Image:
        """Of several sides, a shop calls the face `main` or `front`."""
        rows, paths = self.rows_by_product[product], self.source.photos.paths
        return _picture(self.source, next((row for row in rows if Path(paths[row]).stem.lower() in _FACES), rows[0]))

    def crop_aspect(self, row: int) -> float:
        return _aspect(*self._place(row))

    def cut_out(self, row: int) -> CutOut:
        return _cut_out(self.source, int(row), self.grey)

    def _place(self, row: int) -> tuple[PhotoCache, int]:
        return (self._labelled, row) if row < len(self._labelled) else (self._target, row - len(self._labelled))


def _aspect(cache: PhotoCache, row: int) -> float:
    width, height = cache.sizes[row]
    return float(width / height)


@lru_cache(maxsize=512)
def _cut_out(cache: PhotoCache, row: int, grey: bool) -> CutOut:
    product = cut_out(cache.read([row])[0], _aspect(cache, row))
    if grey:
        product.pixels[..., :3] = np.asarray(Image.fromarray(product.pixels).convert("L"))[..., None]
    return product


def _picture(cache: PhotoCache, row: int) -> Image.Image:
    """The cached square, in its photo's proportions."""
    size = cache.sizes[row] / cache.sizes[row].max() * SIDE
    return Image.fromarray(cache.read([row])[0]).resize(tuple(np.maximum(size, 1).astype(int)))
