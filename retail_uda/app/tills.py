"""What each page's camera sees. The library's `Tracker` says when an item is there, and what it is."""

import threading
import time
from dataclasses import dataclass, replace
from typing import Literal
from uuid import uuid4

import numpy as np
from fastapi import HTTPException

from retail_uda.app.activity import Activity
from retail_uda.app.corrections import Correction, Corrections
from retail_uda.app.service import Service
from retail_uda.photos.reading import Pixels, read_photo, to_jpeg
from retail_uda.recognition.answers import Result
from retail_uda.recognition.decision import Status
from retail_uda.recognition.items.following import PAUSE_SECONDS
from retail_uda.recognition.items.item import Item
from retail_uda.recognition.items.tracker import Tracker
from retail_uda.recognition.products import Product

MOST_TILLS = 64
_LONGEST_SIDE = 640
_REMEMBERED_ITEMS = 16
_RESTING_SECONDS, _GONE_SECONDS = 10, 600

State = Status | Literal["looking", "corrected", "recheck"]


@dataclass(frozen=True)
class Shown:
    """An item as the page draws it."""

    key: str
    box: list[float]
    """Left, top, right and bottom, in shares of the frame."""
    state: State
    """`recheck`: staff have corrected it, but since then it has been turned, covered or swapped for its like."""
    result: Result | None
    touching: bool
    corrected: Product | None


@dataclass(frozen=True)
class Sight:
    items: list[Shown]
    """The newest first."""
    worth_collecting: list[str]
    """The keys of items that have just finished."""


@dataclass
class _Remembered:
    crop: Pixels
    correction: Correction | None = None
    interrupted: bool = False


class Till:
    """One view of one camera."""

    def __init__(self, service: Service, corrections: Corrections, activity: Activity, view: int) -> None:
        self.view, self.used = view, time.monotonic()
        self._service, self._corrections, self._activity = service, corrections, activity
        self._tracker, self._time = Tracker(service.classifier), 0.0
        self._name: str | None = None
        self._resumed_at = 0.0
        self._shown: list[Shown] = []
        self._before_pause: dict[str, str] = {}
        """The keys of the corrected items that were on show when the frames last paused, by the model's answer."""
        self._earlier_keys: dict[int, str] = {}
        self._prefix = uuid4().hex
        self._items: dict[str, _Remembered] = {}
        self._lock = threading.Lock()

    def push(self, photo: bytes, seconds: float, name: str | None) -> Sight:
        """Items are counted under the till's `name`. It has none while staff photograph a product to add."""
        image = read_photo(photo, at_least=_LONGEST_SIDE)
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        with self._lock:
            self._advance_clock(seconds, name)
            self._tracker.classifier = self._service.classifier
            update = self._tracker.push(np.asarray(image), self._time)
            worth_collecting = []
            for item in update.finished:
                assert item.result
                if name:
                    self._activity.count(name, item.result.status)
                if name and item.result.status != "unknown" and not item.touching:
                    worth_collecting.append(self._remember(item))
            newest_first = sorted(update.present, key=lambda item: -item.start)[:_REMEMBERED_ITEMS]
            self._shown = [self._to_show(item, image.size) for item in newest_first]
            for key in self._items.keys() - {item.key for item in self._shown}:
                self._items[key].interrupted = True
            return Sight(self._shown, worth_collecting)

    def crop(self, key: str) -> bytes | None:
        """The best view of an item that is there, or was there lately."""
        item = self._items.get(key)
        return to_jpeg(item.crop) if item else None

    def _advance_clock(self, seconds: float, name: str | None) -> None:
        if seconds < self._time:
            raise HTTPException(409, "A later frame has overtaken this one.")
        back_from_adding = name and not self._name  # What lies there may be a product by now.
        if back_from_adding or seconds - self._time > PAUSE_SECONDS:
            self._tracker.look_again()
            self._resumed_at = seconds
            self._before_pause = {own.result.product: own.key for own in self._shown if own.result and own.corrected}
            self._earlier_keys = {}
        self._time, self._name, self.used = seconds, name, time.monotonic()

    def _remember(self, item: Item) -> str:
        """A pause ends every item, but a correction must outlast a slow network or a look at another tab."""
        if item.start == self._resumed_at and item.result and item.result.product in self._before_pause:
            self._earlier_keys[item.id] = self._before_pause.pop(item.result.product)
        key = self._earlier_keys.get(item.id, f"{self._prefix}-{item.id}")
        self._items[key] = replace(self._items.pop(key, _Remembered(item.crops[0])), crop=item.crops[0])
        if len(self._items) > _REMEMBERED_ITEMS:
            del self._items[next(iter(self._items))]
        return key

    def _to_show(self, item: Item, size: tuple[int, int]) -> Shown:
        key, products = self._remember(item), self._service.classifier.products
        remembered, correction = self._items[key], self._corrections.of(key)
        if correction is not remembered.correction:
            remembered.correction, remembered.interrupted = correction, False
        state: State = item.result.status if item.result else "looking"
        product, corrected = item.result and item.result.product, None
        if correction:
            state, corrected = "recheck" if remembered.interrupted else "corrected", products.get(correction.product)
            product = correction.product
        # The range may change while an item lies there.
        if product and (product not in products.range_of() or products.get(product).removed):
            state, corrected = "unknown", None
        box = (np.array(item.box) / (size * 2)).tolist()
        return Shown(key, box, state, item.result, item.touching, corrected)


class Tills:
    """A till for each open page, by a token that the page makes up."""

    def __init__(self, service: Service, corrections: Corrections, activity: Activity) -> None:
        self._shared = service, corrections, activity
        self._tills: dict[str, Till] = {}
        self._lock = threading.RLock()

    def open(self, token: str, view: int) -> Till:
        """A new `view` means that the camera or its marked area has changed, so the counter is learnt again."""
        with self._lock:
            if token not in self._tills and len(self._tills) >= MOST_TILLS:
                self.drop_idle(_RESTING_SECONDS)
                if len(self._tills) >= MOST_TILLS:
                    raise HTTPException(503, f"This server watches at most {MOST_TILLS} cameras at once.")
            if token not in self._tills or self._tills[token].view < view:
                self._tills[token] = Till(*self._shared, view)
            if self._tills[token].view > view:
                raise HTTPException(409, "A later frame has overtaken this one.")
            return self._tills[token]

    def crop(self, token: str, key: str) -> bytes:
        if not (crop := (till := self._tills.get(token)) and till.crop(key)):
            raise HTTPException(404, "That item left too long ago. Show it to the camera again.")
        return crop

    def drop_idle(self, seconds: float = _GONE_SECONDS) -> None:
        with self._lock:
            self._tills = {token: till for token, till in self._tills.items() if time.monotonic() - till.used < seconds}
