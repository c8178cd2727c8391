"""Changing the range without training. Every change goes to the shop's folder, and never to the model file."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from retail_uda.errors import UserError
from retail_uda.ids import checked_id, product_id
from retail_uda.photos.reading import Photo, read_photo, to_jpeg
from retail_uda.recognition.answers import details_of, name_of
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.range import embedding_of
from retail_uda.recognition.runtime import Runtime
from retail_uda.shop.folder import Shop, ShopState

MOST_PHOTOS = 20
_KEPT_SIDE = 768
_LONGEST_NAME = 200
_SAME_PRODUCT = 0.85


@dataclass(frozen=True)
class Product:
    product: str
    name: str
    enrolled_photos: int
    removed: bool
    details: dict[str, str]


class Products:
    """The range of a classifier.

    >>> classifier.products.rename("0042", "Oat drink, 1 litre")  # doctest: +SKIP
    >>> [product.name for product in classifier.products.list()]  # doctest: +SKIP
    """

    def __init__(self, runtime: Runtime, shop: Shop, info: Callable[[], ModelInfo]) -> None:
        self._runtime, self._shop, self._info = runtime, shop, info

    def enrol(self, product: str, photos: Iterable[Photo], *, name: str | None = None, bgr: bool = False) -> None:
        product, name, photos = checked_id(product), _checked_name(name) if name else None, [*photos]
        if not 1 <= len(photos) <= MOST_PHOTOS:
            raise UserError(f"Enrol a product from 1 to {MOST_PHOTOS} photos, not {len(photos)}.")
        jpegs = [to_jpeg(read_photo(photo, at_least=_KEPT_SIDE, bgr=bgr), longest=_KEPT_SIDE) for photo in photos]
        with self._shop.changing() as state:
            names = self._shop.keep_photos(jpegs)
            self._supersede_removed(state, product, names)
            for other, entry in state.products.items():
                if other != product and set(names) & set(entry.photos):
                    raise UserError(f"One of these photos is enrolled as '{other}' already. Remove that product first.")
            entry = state.entry(product)
            entry.photos = [*dict.fromkeys(entry.photos + names)]
            entry.name, entry.removed = name or entry.name, False

    def rename(self, product: str, name: str) -> None:
        """Change the name that is shown. The id stays."""
        with self._shop.changing() as state:
            state.entry(self._known(product)).name = _checked_name(name)

    def remove(self, product: str) -> None:
        """From now on it is `unknown`. Its photos are kept, so that it is not taken for a look-alike."""
        with self._shop.changing() as state:
            state.entry(self._known(product)).removed = True

    def restore(self, product: str) -> None:
        with self._shop.changing() as state:
            state.entry(self._known(product)).removed = False

    def list(self, *, removed: bool = False) -> "list[Product]":
        """The products on sale, and with `removed` the others too."""
        info = self._info()
        return [
            Product(
                product,
                name_of(product, info),
                len(info.enrolled_photos.get(product, ())),
                product in info.removed,
                details_of(product, info),
            )
            for product in info.products
            if removed or product not in info.removed
        ]

    def _known(self, product: str) -> str:
        if (product := product_id(product)) not in self._info().products:
            raise UserError(f"There is no product '{product}'.")
        return product

    def _supersede_removed(self, state: ShopState, product: str, photos: Sequence[str]) -> None:
        """A product that was enrolled, removed and is now enrolled under another id must not shadow itself."""
        new = self._prototype(photos)
        for other, entry in state.products.items():
            if other == product or not (entry.removed and entry.photos):
                continue
            if set(photos) & set(entry.photos) or new @ self._prototype(entry.photos) > _SAME_PRODUCT:
                entry.photos = []

    def _prototype(self, photos: Sequence[str]) -> np.ndarray:
        mean = np.mean([embedding_of(self._runtime, self._shop, name) for name in photos], axis=0)
        return mean / np.linalg.norm(mean)


def _checked_name(name: str) -> str:
    name = product_id(" ".join(name.split()))
    if not 1 <= len(name) <= _LONGEST_NAME or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise UserError(f"A product's name has 1 to {_LONGEST_NAME} characters of plain text, not {name[:60]!r}.")
    return name
