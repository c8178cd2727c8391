"""What an encoder makes of each store crop when it is shown the catalogue alone, and no label of any crop."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from retail_uda.labelling.spaces import class_means, neighbour_whitening
from retail_uda.recognition.gallery import unit
from retail_uda.rows import in_pieces

# With few crops, their mean says more about their products than about the store.
_CROPS_FOR_HALF_TRUST = 10
_SAME_PHOTO = 0.95
_PRODUCTS_AT_ONCE = 500
_ALL = slice(None)


@dataclass(frozen=True)
class Sightings:
    """One encoder's descriptors of a run's photos."""

    parts: Sequence[int]
    """The widths of a descriptor's parts."""
    products: np.ndarray
    """The product of each catalogue photo, in rising order."""
    plain: np.ndarray
    """The catalogue photos as they are. Empty for an encoder that learnt from scenes."""
    scenes: np.ndarray
    """Rounds of scenes, each round with one for each catalogue photo."""
    crops: np.ndarray
    """They may be in half precision, since a supermarket's would take over a gigabyte."""
    demand: np.ndarray | None = None
    """How many crops resemble each catalogue photo most. Without it, all photos count alike."""

    def within(self, crops: np.ndarray, products: np.ndarray, demand: np.ndarray | None = None) -> Sightings:
        """Only these crops, and the photos of these products, which are numbered from zero."""
        shown = np.isin(self.products, products)
        plain, scenes = (views[np.resize(shown, len(views))] for views in (self.plain, self.scenes))
        numbers = np.searchsorted(products, self.products[shown])
        return Sightings(self.parts, numbers, plain, scenes, self.crops[crops].astype(np.float32, copy=False), demand)

    def part(self, number: int) -> slice:
        return slice(sum(self.parts[:number]), sum(self.parts[: number + 1]))

    @property
    def views(self) -> list[np.ndarray]:
        """The kinds of catalogue view that there are."""
        return [views for views in (self.plain, self.scenes) if len(views)]

    def by_photo(self, views: np.ndarray) -> np.ndarray:
        return class_means(views, np.arange(len(views)) % len(self.products), len(self.products))

    def store_centre(self, crops: np.ndarray, views: np.ndarray) -> np.ndarray:
        weight = _CROPS_FOR_HALF_TRUST
        return (crops.sum(axis=0, dtype=np.float32) + weight * views.mean(axis=0)) / (len(crops) + weight)

    def catalogue_centre(self, views: np.ndarray) -> np.ndarray:
        """Of the same mix of products as the store's centre, or their difference would be more than the camera's."""
        if self.demand is None:
            return views.mean(axis=0)
        weights = np.resize(self.demand + _CROPS_FOR_HALF_TRUST / len(self.demand), len(views))
        return (weights / weights.sum()).astype(np.float32) @ views


@dataclass(frozen=True)
class Comparison:
    """Crops and catalogue photos in one space, in which a dot product is their similarity."""

    crops: np.ndarray
    photos: np.ndarray
    products: np.ndarray
    """The product of each photo, in rising order."""

    def plus(self, other: Comparison, weight: float) -> Comparison:
        crops, photos = np.hstack([self.crops, weight * other.crops]), np.hstack([self.photos, other.photos])
        return Comparison(crops, photos, self.products)

    def by_photo(self, crops: np.ndarray | slice = _ALL) -> np.ndarray:
        return self.crops[crops] @ self.photos.T

    def by_product(self, crops: np.ndarray | slice = _ALL) -> np.ndarray:
        return best_photos(self.by_photo(crops), self.products)

    def demand(self) -> np.ndarray:
        return np.bincount(self.by_photo().argmax(axis=1), minlength=len(self.photos))


def compare(seen: Sightings, part: int = 0, floor: float = 2.0) -> Comparison:
    kinds = [unit(views[:, seen.part(part)]) for views in seen.views]
    crops = unit(seen.crops[:, seen.part(part)].astype(np.float32, copy=False))
    # Much of the gap between catalogue and store is one shift that all their descriptors share.
    photos = unit(np.sum([seen.by_photo(unit(views - seen.catalogue_centre(views))) for views in kinds], axis=0))
    # In place, since each copy of a supermarket's crops is half a gigabyte.
    centre = seen.store_centre(crops, kinds[-1])
    for some in in_pieces(crops):
        some[:] = unit(some - centre)
    whitening = neighbour_whitening(crops, floor)
    for some in in_pieces(crops):
        some[:] = unit(some @ whitening)
    return Comparison(crops, unit(photos @ whitening), seen.products)


def best_photos(similarities: np.ndarray, products: np.ndarray) -> np.ndarray:
    """From a column for each catalogue photo to one for each product, which has its best photo's."""
    return np.maximum.reduceat(similarities, np.unique(products, return_index=True)[1], axis=1)


def twins_in_catalogue(seen: Sightings) -> set[tuple[int, int]]:
    """Pairs of products whose catalogue photos are all but the same."""
    photos = unit(np.hstack([unit((seen.plain - seen.plain.mean(axis=0))[:, seen.part(part)]) for part in (0, 1)]))
    twins = set()
    for start in range(0, seen.products[-1] + 1, _PRODUCTS_AT_ONCE):
        own = (start <= seen.products) & (seen.products < start + _PRODUCTS_AT_ONCE)
        numbers = seen.products[own] - start
        alike = class_means(best_photos(photos[own] @ photos.T, seen.products), numbers, numbers[-1] + 1)
        pairs = np.argwhere(alike >= _SAME_PHOTO) + np.array([start, 0])
        twins |= {(min(pair), max(pair)) for pair in pairs.tolist() if pair[0] != pair[1]}
    return twins
