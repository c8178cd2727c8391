"""What each page's camera sees. The library's `Tracker` says when an item is there, and what it is."""

import threading
import time
from dataclasses import dataclass, field, replace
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
_TURNING_SECONDS = 0.5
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
    taken_for: set[str] = field(default_factory=set)
    shown_at: float = -np.inf
    awaited_until: float = -np.inf
    """An item that comes by then may be this one, turned."""

    def show(self, seconds: float) -> None:
        self.shown_at, self.awaited_until = seconds, seconds + _TURNING_SECONDS


class Till:
    """One view of one camera."""

    def __init__(self, service: Service, corrections: Corrections, activity: Activity, view: int) -> None:
        self.view, self.used = view, time.monotonic()
        self._service, self._corrections, self._activity = service, corrections, activity
        self._tracker, self._time = Tracker(service.classifier), 0.0
        self._name: str | None = None
        self._shown: list[Shown] = []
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
            for own in self._shown:  # Time unseen does not count against a correction.
                self._items[own.key].show(seconds)
        self._time, self._name, self.used = seconds, name, time.monotonic()

    def _remember(self, item: Item) -> str:
        if item.id not in self._earlier_keys and (earlier := self._corrected_as(item)):
            self._earlier_keys = {number: key for number, key in self._earlier_keys.items() if key in self._items}
            self._earlier_keys[item.id] = earlier
            self._items[earlier].correction, self._items[earlier].interrupted = self._corrections.of(earlier), True
        key = self._earlier_keys.get(item.id, f"{self._prefix}-{item.id}")
        self._items[key] = replace(self._items.pop(key, _Remembered(item.crops[0])), crop=item.crops[0])
        if len(self._items) > _REMEMBERED_ITEMS:
            del self._items[next(iter(self._items))]
        return key

    def _corrected_as(self, item: Item) -> str | None:
        """The key of a corrected item that had the same answer, and went as this one came.

        To the tracker, a pause ends every item, and a turned one is new until all its views have been judged.
        """
        for key, earlier in self._items.items():
            if not (earlier.shown_at <= item.start <= earlier.awaited_until and self._corrections.of(key)):
                continue
            if not item.result:  # It may be turned again before the model has answered.
                earlier.awaited_until = self._time + _TURNING_SECONDS
            elif item.result.product in earlier.taken_for:
                return key
        return None

    def _to_show(self, item: Item, size: tuple[int, int]) -> Shown:
        key, products = self._remember(item), self._service.classifier.products
        remembered, correction = self._items[key], self._corrections.of(key)
        remembered.show(self._time)
        remembered.taken_for |= {item.result.product} if item.result else set()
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
