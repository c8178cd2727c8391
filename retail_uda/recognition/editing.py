"""Making a change to a range: each decision is stored with what staff saw before it, which an undo brings back."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from retail_uda.photos.reading import Photo, read_photo, to_jpeg
from retail_uda.recognition.enrolment import Shot
from retail_uda.recognition.range import LiveRange, Range
from retail_uda.shop.database import DamagedShop
from retail_uda.shop.decisions import Kind, ShopState, cell
from retail_uda.shop.folder import Edit

MOST_PHOTOS = 20
_KEPT_SIDE = 768


class RangeEdit:
    def __init__(self, stored: Edit, current: Range) -> None:
        self.stored, self.range, self.decided = stored, current, ShopState(current.info.decisions)

    def set(self, kind: Kind, subject: str, key: str, value: Any) -> None:
        self.stored.decide(kind, subject, key, value, before=self.decided.value(kind, subject, key))

    def set_removed(self, product: str, removed: bool) -> None:
        before = product in self.range.removed or product not in self.range.products
        self.stored.decide("removed", product, "", removed, before=before)

    def put_on_sale(self, product: str) -> None:
        self.set_removed(product, False)
        if "" in self.range.ranges:
            self.set_stocked("", product, True)

    def set_stocked(self, store: str, product: str, stocked: bool) -> None:
        before = product in self.range.ranges.get(store, ())
        self.stored.decide("range", store, product, stocked or None, before=before or None)

    def set_detail(self, product: str, column: str, text: str | None) -> None:
        before = cell(self.range.info.details.get(product, {}), column)
        if column == "name" and text != before and self.decided.value("listed name", product) is None:
            self.set("listed name", product, "", before or "")
        self.stored.decide("detail", product, column, text, before=before)

    def set_photos(self, product: str, names: Iterable[str], source: str | None) -> None:
        for name in names:
            self.set("photo", product, name, source)


@contextmanager
def editing(live: LiveRange, summary: str = "") -> Iterator[RangeEdit]:
    """One entry of the history, in force by the time that the block has ended."""
    _require_readable(live)
    with live.shop.changing(summary) as edit:
        yield RangeEdit(edit, live.catch_up())
    live.catch_up()


def kept_jpeg(photo: Photo, bgr: bool = False) -> bytes:
    return to_jpeg(read_photo(photo, at_least=_KEPT_SIDE, bgr=bgr), longest=_KEPT_SIDE)


def prepare_photos(live: LiveRange, jpegs: Sequence[bytes], source: str = "staff") -> list[str]:
    """Store photos and their embeddings before any decision names them, so that no till has to embed them."""
    _require_readable(live)
    names = live.shop.keep_photos(jpegs)
    for name, jpeg in zip(names, jpegs, strict=True):
        live.embeddings.load(shot := Shot.of(name, source, live.runtime.info))
        known = live.embeddings.known.get(shot)
        live.embeddings.keep(shot, live.embeddings.embed(shot, jpeg) if known is None else known)
    return names


def _require_readable(live: LiveRange) -> None:
    live.current()
    if live.unreadable:
        raise DamagedShop(live.unreadable)
