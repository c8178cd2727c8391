"""A shop's own changes to its range, apart from any run, so that they outlive every model."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from retail_uda.errors import UserError
from retail_uda.files import write_bytes
from retail_uda.photos.folders import PhotoSet
from retail_uda.shop.corrections import Corrections
from retail_uda.shop.database import Bookmark, DamagedShop, Database, Page, Step
from retail_uda.shop.decisions import BOOKKEEPING, Change, Decision, Decisions, Kind, ShopState, Topic
from retail_uda.shop.finding import link_runs, shop_of_model
from retail_uda.shop.storage import Storage

_PAGE = 200


class Edit:
    """One change in the making."""

    def __init__(self, state: ShopState, summary: str) -> None:
        self.state, self.summary = state, summary
        self.steps: dict[Topic, Step] = {}
        self.undoes: int | None = None
        self.change: Change | None = None
        """Its entry in the history, once it is stored."""

    def decide(self, kind: Kind, subject: str, key: str, value: Any, *, before: Any) -> None:
        """`before` is what an undo brings back. It is spelt out, since a model file may take the decision in."""
        if value != before:
            decision = Decision(kind, subject, key, value)
            self.steps[decision.topic] = decision, before


class Shop:
    def __init__(self, folder: Path) -> None:
        self.folder, self.storage = folder, Storage(folder)
        self.labelled, self.collected, self.cache = folder / "labelled", folder / "collected", folder / "cache"
        self._corrections = Corrections(self.labelled, folder / "withdrawn")
        self._last_read: tuple[Bookmark | None, Decisions] = None, {}
        self.not_before = 0.0
        """New decisions come after this time, even by a slow clock: they overrule those of the model in use."""

    @classmethod
    def of_model(cls, model: Path, given: str | os.PathLike[str] | None = None, identity: str = "") -> Shop:
        """`identity` is that of the shop that the model file names."""
        return cls(shop_of_model(model, None if given is None else Path(given).absolute(), identity))

    def version(self) -> tuple[int, ...] | None:
        """Differs after every change."""
        return self.storage.version()

    def read(self) -> ShopState:
        """It goes on from the last read, a page at a time, so that it never holds up the threads that answer."""
        bookmark, decisions = self._last_read
        decisions = dict(decisions)
        while True:
            page = self.read_on(bookmark, _PAGE)
            if page.from_start:
                decisions.clear()
            decisions.update((decision.topic, decision) for decision in page.decisions)
            bookmark = page.bookmark
            if len(page.decisions) < _PAGE:
                self._last_read = bookmark, decisions
                return ShopState(decisions)

    def read_on(self, bookmark: Bookmark | None, most: int = -1) -> Page:
        return self.storage.read(lambda database: database.read_on(bookmark, most))

    def history(self) -> list[Change]:
        """The latest first."""
        return self.storage.read(Database.history)

    @contextmanager
    def changing(self, summary: str = "") -> Iterator[Edit]:
        """One entry of the history. It is stored whole or not at all, and other writers wait meanwhile."""
        with self.storage.locked():
            if damage := self.storage.check():
                raise DamagedShop(damage)
            yield (edit := Edit(self.read(), summary))
            if not edit.steps:
                return
            now = edit.state.now(self.not_before)
            steps = [(decision._replace(time=now), before) for decision, before in edit.steps.values()]
            with self.storage.writing() as database:
                edit.change, identity = database.add(edit.summary, steps, edit.undoes), database.identity()
            link_runs(self.folder, identity)
            self._corrections.file(decision for decision, _ in steps)

    def undo(self, number: int | None = None) -> Change:
        """Take back a change, by default the latest that stands. What later changes decided stays."""
        with self.changing() as edit:
            change = _to_undo(self.history(), number)
            edit.summary, edit.undoes = f"Undid {change.number}: {change.summary}", change.number
            for decision, before in self.storage.read(lambda database: database.steps_of(change.number)):
                if edit.state.decisions[decision.topic].value == decision.value:
                    edit.steps[decision.topic] = decision._replace(value=before), decision.value
            if all(kind in BOOKKEEPING for kind, _, _ in edit.steps):
                raise UserError(f"Later changes have replaced all of change {change.number}. Undo one of those.")
        assert edit.change
        return edit.change

    def label_crops(self, labels: Mapping[str, str], summary: str) -> Change | None:
        """Say which product each store crop shows, by its content's digest. An empty id means none of ours."""
        with self.changing(summary) as edit:
            for digest, product in labels.items():
                edit.decide("crop", digest, "", product, before=edit.state.value("crop", digest))
        return edit.change

    def correct(self, product: str, jpeg: bytes) -> str:
        """Keep a crop that staff have labelled, for the next training. Returns its name."""
        name = photo_name(jpeg)
        with self.changing(f"Labelled a photo as '{product}'") as edit:
            if not (path := self.correction_path(product, name)).exists():
                write_bytes(path, jpeg)
            edit.decide("correction", product, name, True, before=edit.state.value("correction", product, name))
        return name

    def withdraw_correction(self, product: str, name: str) -> None:
        with self.changing(f"Deleted the labelled photo {name} of '{product}'") as edit:
            if name in self.corrected(edit.state).get(product, ()):
                edit.decide("correction", product, name, None, before=True)

    def corrected(self, state: ShopState) -> dict[str, list[str]]:
        """The names of each product's corrections."""
        return self._corrections.names(state)

    def corrections(self, names: Mapping[str, Iterable[str]] | None = None) -> PhotoSet:
        """These corrections, or by default all that stand."""
        pairs = _pairs(self.corrected(self.read()) if names is None else names)
        return PhotoSet([str(self.correction_path(*pair)) for pair in pairs], [product for product, _ in pairs])

    def correction_path(self, product: str, name: str) -> Path:
        return self._corrections.path(product, name)

    def keep_photos(self, jpegs: Sequence[bytes]) -> list[str]:
        """A photo counts only once a decision names it."""
        names = [photo_name(jpeg) for jpeg in jpegs]
        for name, jpeg in zip(names, jpegs, strict=True):
            write_bytes(self.photo_path(name), jpeg)
        return names

    def photo_path(self, name: str) -> Path:
        return self.folder / "enrolled" / name

    def enrolled(self, names: Mapping[str, Iterable[str]]) -> PhotoSet:
        pairs = _pairs(names)
        return PhotoSet([str(self.photo_path(name)) for _, name in pairs], [product for product, _ in pairs])


def photo_name(jpeg: bytes) -> str:
    return hashlib.sha256(jpeg).hexdigest()[:24] + ".jpg"


def _pairs(names: Mapping[str, Iterable[str]]) -> list[tuple[str, str]]:
    return [(product, name) for product, own in names.items() for name in own]


def _to_undo(history: list[Change], number: int | None) -> Change:
    for change in history:
        if change.number == number and change.undone:
            raise UserError(f"Change {number} has been undone already.")
        if change.number == number or (number is None and not change.undone and not change.undoes):
            return change
    raise UserError("There is no change to undo." if number is None else f"The history has no change {number}.")
