"""A run's decoded photos, as training reads them."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from retail_uda.photos.cache import PhotoCache
from retail_uda.photos.reading import Pixels
from retail_uda.photos.synthesis.scenes import CutOut, cut_out


class TrainingData:
    """Catalogue photos with labels, and store crops: first those that staff labelled, then the unlabelled ones."""

    def __init__(
        self, products: Sequence[str], source: PhotoCache, labelled: PhotoCache, target: PhotoCache, hands: list[Pixels]
    ) -> None:
        self.products, self.source, self.hands = products, source, hands
        self._labelled, self._target = labelled, target
        self.labels = self.numbers_of(source.photos.products)
        order = np.argsort(self.labels, kind="stable")
        self.rows_by_product = np.split(order, np.cumsum(np.bincount(self.labels))[:-1])
        self.crop_count = len(labelled) + len(target)
        self.staff_labels = np.concatenate([self.numbers_of(labelled.photos.products), np.full(len(target), -1)])
        """Each crop's product, or -1."""

    def numbers_of(self, products: Sequence[str]) -> np.ndarray:
        numbers = {product: number for number, product in enumerate(self.products)}
        return np.array([numbers[product] for product in products], dtype=np.int64)

    def crop(self, row: int) -> Pixels:
        cache, row = self._place(row)
        return cache.read([row])[0]

    def crop_aspect(self, row: int) -> float:
        return _aspect(*self._place(row))

    def cut_out(self, row: int) -> CutOut:
        return _cut_out(self.source, int(row))

    def _place(self, row: int) -> tuple[PhotoCache, int]:
        return (self._labelled, row) if row < len(self._labelled) else (self._target, row - len(self._labelled))


def _aspect(cache: PhotoCache, row: int) -> float:
    width, height = cache.sizes[row]
    return float(width / height)


@lru_cache(maxsize=512)
def _cut_out(cache: PhotoCache, row: int) -> CutOut:
    return cut_out(cache.read([row])[0], _aspect(cache, row))
