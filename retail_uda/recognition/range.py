"""A model's range with the shop's changes laid over it, kept current without holding up an answer."""

import logging
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np

from retail_uda.errors import UserError
from retail_uda.ids import product_id
from retail_uda.photos.folders import require_known
from retail_uda.recognition.embeddings import Embeddings
from retail_uda.recognition.gallery import NOBODY, Gallery
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.overlay import Enrolled, Overlay, Photos
from retail_uda.recognition.runtime import Runtime
from retail_uda.shop.database import Bookmark, DamagedShop
from retail_uda.shop.decisions import topic
from retail_uda.shop.folder import Shop

# What an answer may wait for. More is left to a thread.
_DECISIONS_AT_ONCE = 1000
_PHOTOS_AT_ONCE = 200
_PRODUCTS_AT_ONCE = 100
_NEVER = 2.0
"""A threshold that no confidence reaches."""
log = logging.getLogger(__name__)


class StoreRange(frozenset[str]):
    """A stored list. Unlike ids that a caller gives, it may name products that the model has dropped since."""


@dataclass(frozen=True)
class Range:
    info: ModelInfo
    ranges: dict[str, frozenset[str]] = field(default_factory=dict)
    """Each store's list. The one without a name holds for every answer."""
    behind: bool = False
    """Some of the shop's changes are still missing. A crop might show one of those, so nothing is `accepted`."""

    def on_sale(self, only: Collection[str] | None = None) -> np.ndarray:
        """A flag for each column."""
        if only is None:
            return self._on_sale
        if isinstance(only, str):
            raise UserError(f"`only` takes a list of product ids, not the text {only!r}.")
        if not isinstance(only, StoreRange):
            only = frozenset(product_id(str(product)) for product in only)
            require_known(only, self.products, "only")
        return self._on_sale & [product in only for product in self.info.products]

    def photos_of(self, product: str) -> list[str]:
        """Its enrolled photos, but for those that were deleted after the model file took them in."""
        names = self.info.enrolled_photos.get(product, ())
        decisions = (self.info.decisions.get(topic("photo", product, name)) for name in names)
        return [name for name, decision in zip(names, decisions, strict=True) if not decision or decision.value]

    @cached_property
    def products(self) -> dict[str, None]:
        """The columns, and then the enrolled products that have none yet."""
        return dict.fromkeys([*self.info.products, *self.info.enrolled_photos])

    @cached_property
    def removed(self) -> frozenset[str]:
        return frozenset(self.info.removed)

    @cached_property
    def _on_sale(self) -> np.ndarray:
        own = self.ranges.get("", self.products)
        return np.array([product in own and product not in self.removed for product in self.info.products])


class LiveRange:
    def __init__(self, runtime: Runtime, shop: Shop, *, wait: bool = True, replaces: LiveRange | None = None) -> None:
        """Unless it may `wait`, enrolled photos that are new to this network are embedded in the background.

        The range that it `replaces` serves until then, without the products that this one has taken off sale.
        """
        self.runtime, self.shop, self.embeddings = runtime, shop, Embeddings(runtime, shop)
        model = runtime.info
        shop.not_before = max([model.listed_at, *(decision.time for decision in model.decisions.values())])
        self._lock, self._working = threading.RLock(), False
        self._overlay = Overlay(model, model)
        self._enrolled = self._none_enrolled = Enrolled({}, model.products, model.gallery)
        self._answered: tuple[Enrolled | None, object, Gallery] = None, None, model.gallery
        self._bookmark: Bookmark | None = None
        self._version: object = None
        self._more_to_read = True
        self._withheld: frozenset[str] = frozenset()
        self.unreadable: str | None = None
        """Why the shop cannot be read. The last good range serves meanwhile."""
        while self._step():
            _give_way()
        if replaces:
            replaces._withhold(self._range.removed | (replaces._range.products.keys() - self._range.products.keys()))
        self.catch_up(embed=wait)
        if problem := self.unreadable or shop.storage.damage:
            log.warning("%s", problem)

    @property
    def photos(self) -> Photos:
        """The enrolled photos that the model file does not hold."""
        return self._overlay.photos

    @property
    def accept(self) -> float:
        """The threshold, also while it is not in force."""
        return self._overlay.info.calibration.accept

    def current(self) -> Range:
        if self._version != self.shop.version():
            self._step()
            self._work_in_background()
        return self._range

    def catch_up(self, *, embed: bool = False) -> Range:
        """Take in every change, on this thread. Without `embed`, photos that the cache lacks go to the background."""
        while True:
            while self._step():
                _give_way()
            if (photos := self._overlay.photos) == self._enrolled.photos:
                return self._range
            missing = [shot for shots in photos.values() for shot in shots if not self.embeddings.load(shot)]
            if missing and not embed:
                self._work_in_background()
                return self._range
            if missing:
                log.info("Embedding %d enrolled photos for model %s.", len(missing), self.runtime.info.id)
            for shot in missing:
                if self._working and not threading.main_thread().is_alive():  # The program is ending.
                    return self._range
                if not self.embeddings.load(shot):  # Another process may have got there first.
                    self.embeddings.make(shot)
            enrolled, lacking = self._plan(photos)
            remaining = iter(lacking.items())
            while some := dict(islice(remaining, _PRODUCTS_AT_ONCE)):
                enrolled = enrolled.with_products(some, self.embeddings.known)
                _give_way()
            with self._lock:
                self._enrolled = enrolled
                self._publish()

    def try_again(self) -> Range:
        """Whatever could not be read."""
        with self._lock:
            self.embeddings.unreadable.clear()
            self._enrolled, self._more_to_read = self._none_enrolled, True
            self._step()
        self._work_in_background()
        return self._range

    def _step(self) -> bool:
        """Take in as much as is quick. Says whether there is more to read."""
        with self._lock:
            version = self.shop.version()
            if version == self._version and not self._more_to_read:
                return False
            try:
                self._read_on(version)
            except UserError as error:
                if not isinstance(error, DamagedShop) and not self._bookmark:
                    raise
                self.unreadable, self._more_to_read = str(error), False
            if self._overlay.photos != self._enrolled.photos:
                start, lacking = self._plan(self._overlay.photos)
                shots = [shot for own in lacking.values() for shot in own]
                if len(shots) <= _PHOTOS_AT_ONCE and all(map(self.embeddings.load, shots)):
                    self._enrolled = start.with_products(lacking, self.embeddings.known)
            self._publish()
            self._version = version
            return self._more_to_read

    def _read_on(self, version: object) -> None:
        if self._bookmark and not version:
            raise DamagedShop(f"The shop folder '{self.shop.folder}' has gone. Put it back.")
        page = self.shop.read_on(self._bookmark, _DECISIONS_AT_ONCE)
        overlay = Overlay(self.runtime.info, self.runtime.info) if page.from_start else self._overlay
        self._overlay = overlay.after(page.decisions) if page.decisions else overlay
        self._bookmark, self.unreadable = page.bookmark, None
        self._more_to_read = len(page.decisions) == _DECISIONS_AT_ONCE

    def _plan(self, photos: Photos) -> tuple[Enrolled, Photos]:
        """The gallery to build on, and the photos that it lacks."""
        start = self._enrolled
        if not start.photos.items() <= photos.items():
            start = self._none_enrolled
        return start, {product: shots for product, shots in photos.items() if product not in start.photos}

    def _publish(self) -> None:
        info, enrolled = self._overlay.info, self._enrolled
        behind = self._more_to_read or self._overlay.photos != enrolled.photos
        info = replace(info, products=enrolled.products, gallery=self._with_answers(enrolled, info.crop_labels))
        if self._withheld:
            info = replace(info, removed=sorted(self._withheld.union(info.removed)))
        if behind or (self.unreadable and not self._bookmark):
            info = replace(info, calibration=replace(info.calibration, accept=_NEVER))
        self._range = Range(info, self._overlay.ranges, behind)

    def _with_answers(self, enrolled: Enrolled, labels: dict[str, str]) -> Gallery:
        """Made again only when the gallery or the labels have changed."""
        if self._answered[0] is not enrolled or self._answered[1] is not labels:
            columns = {product: column for column, product in enumerate(enrolled.products)}
            answers = {
                group: columns.get(labels[group], NOBODY) for group in enrolled.gallery.groups if group in labels
            }
            undone = self.runtime.info.crop_labels.keys() - labels.keys()
            self._answered = enrolled, labels, enrolled.gallery.with_answers(answers, undone)
        return self._answered[2]

    def _withhold(self, products: Collection[str]) -> None:
        with self._lock:
            self._withheld = frozenset(products)
            self._publish()

    def _work_in_background(self) -> None:
        with self._lock:
            if self._range.behind and not self._working and threading.main_thread().is_alive():
                self._working = True
                threading.Thread(target=self._work, name="range").start()

    def _work(self) -> None:
        try:
            self.catch_up(embed=True)
        finally:
            self._working = False
        self._work_in_background()


def _give_way() -> None:
    """Let the threads that answer have the interpreter, which a busy thread can keep from them for long."""
    time.sleep(0.002)
