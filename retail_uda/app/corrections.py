"""What staff or a checkout say an item really was. An item has one label: a second replaces the first."""

import threading
from dataclasses import dataclass

from fastapi import HTTPException

from retail_uda.app.activity import Activity, Mistake
from retail_uda.app.collecting import kept_crop
from retail_uda.shop.folder import Shop, photo_name

_REMEMBERED = 10_000


@dataclass(frozen=True)
class Correction:
    item: str
    product: str
    name: str
    """The photo's name among those of the product."""


class Corrections:
    def __init__(self, shop: Shop, activity: Activity) -> None:
        self._shop, self._activity = shop, activity
        self._latest: dict[str, Correction] = {}
        self._lock = threading.RLock()

    def of(self, item: str) -> Correction | None:
        return self._latest.get(item)

    def make(self, photo: bytes, product: str, item: str, answered: str, till: str) -> Correction:
        """Without an `item`, the photo itself tells which item is meant."""
        jpeg = kept_crop(photo)
        correction = Correction(item or photo_name(jpeg).removesuffix(".jpg"), product, photo_name(jpeg))
        with self._lock:
            earlier = self.of(correction.item)
            # Before anything is written: the wrong product must not turn green again because a disk is full.
            self._latest[correction.item] = correction
            if len(self._latest) > _REMEMBERED:
                del self._latest[next(iter(self._latest))]
            self._activity.correct(correction.item, Mistake(till, product, answered) if answered != product else None)
            if earlier and earlier != correction:
                self._shop.withdraw_correction(earlier.product, earlier.name)
            self._shop.correct(product, jpeg)
        return correction

    def withdraw(self, item: str) -> None:
        with self._lock:
            if not (correction := self.of(item)):
                raise HTTPException(404, f"This server remembers no correction of the item '{item}'.")
            self._shop.withdraw_correction(correction.product, correction.name)
            self._activity.correct(item, None)
            del self._latest[item]
