"""Taking a catalogue's changes into the range, without training."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from retail_uda.config.columns import Columns
from retail_uda.errors import PhotoError, UserError, name_some
from retail_uda.photos.folders import PhotoSet
from retail_uda.progress import progress_bar
from retail_uda.recognition.editing import MOST_PHOTOS, RangeEdit, editing, kept_jpeg, prepare_photos
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.range import LiveRange, Range
from retail_uda.shop.catalogue import read_catalogue
from retail_uda.shop.decisions import ShopState, cell

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Updated:
    product: str
    column: str
    before: str
    after: str


@dataclass
class Synced:
    """What a sync did."""

    added: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    restored: list[str] = field(default_factory=list)
    """An earlier sync dropped them, and the catalogue has them again."""
    updated: list[Updated] = field(default_factory=list)
    without_photo: list[str] = field(default_factory=list)
    """New products that were left out, since no photo of theirs can be read."""
    change: int | None = None
    """Its number in the history. None where nothing changed."""

    @property
    def summary(self) -> str:
        updated = len({update.product for update in self.updated})
        return f"{len(self.added)} added, {len(self.dropped)} dropped, {len(self.restored)} restored, {updated} updated"


def sync(live: LiveRange, path: Path, columns: Columns, confirm: bool) -> Synced:
    current, synced = live.catch_up(), Synced()
    catalogue = read_catalogue(path, columns, {own: current.info.details.get(own, {}) for own in current.products})
    sold = dict.fromkeys(catalogue.products)
    dropped, on_sale = _dropped(current, live.runtime.info, sold), len(current.products) - len(current.removed)
    if not confirm and 2 * len(set(dropped) - current.removed) > on_sale:
        raise UserError(
            f"'{path}' lacks most of the products on sale: {name_some(dropped, 4)}. It may be another shop's, or only "
            "a part of the catalogue. Nothing was changed. To drop them all, repeat this with --confirm."
        )
    photos = _prepare_new(live, catalogue.photos, sold.keys() - current.products.keys())
    with editing(live) as edit:
        for product in sold:
            row = catalogue.details.get(product, {})
            if product in edit.range.products:
                _update(edit, product, row, synced)
            elif photos.get(product):
                _add(edit, product, row, photos[product])
                synced.added.append(product)
            else:
                synced.without_photo.append(product)
        for product in _dropped(edit.range, live.runtime.info, sold):
            if product not in edit.range.removed:
                edit.set_removed(product, True)
                edit.set("origin", product, "", "dropped")
                synced.dropped.append(product)
        edit.stored.summary = f"Synced with '{path.name}': {synced.summary}"
    synced.change = edit.stored.change.number if edit.stored.change else None
    return synced


def _dropped(current: Range, model: ModelInfo, sold: Collection[str]) -> list[str]:
    """What staff enrolled was never the catalogue's to drop."""
    decided = ShopState(current.info.decisions)
    unrecorded = {} if model.network else model.enrolled_photos  # A file of format 1 holds no decisions.
    return [
        product
        for product in current.products
        if product not in sold
        and decided.value("origin", product, default="staff" if product in unrecorded else "catalogue") == "catalogue"
    ]


def _prepare_new(live: LiveRange, photos: PhotoSet, new: Collection[str]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {product: [] for product in new}
    pairs = [pair for pair in zip(photos.products, photos.paths, strict=True) if pair[0] in names]
    with progress_bar(total=len(pairs), desc="Reading new products", unit="photo") as progress:
        for product, path in pairs:
            try:
                if len(names[product]) < MOST_PHOTOS:
                    names[product] += prepare_photos(live, [kept_jpeg(path)], "catalogue")
            except PhotoError as error:
                log.warning("Skipped. %s", error)
            progress.update()
    return names


def _add(edit: RangeEdit, product: str, row: dict[str, str], photos: list[str]) -> None:
    edit.set_removed(product, False)
    edit.set_photos(product, photos, "catalogue")
    edit.set("origin", product, "", "catalogue")
    for column, text in row.items():
        edit.set_detail(product, column, text)
    if row.get("name"):
        edit.set("listed name", product, "", row["name"])


def _update(edit: RangeEdit, product: str, row: dict[str, str], synced: Synced) -> None:
    origin = edit.decided.value("origin", product, default="catalogue")
    if origin != "catalogue":
        edit.set("origin", product, "", "catalogue")
    if origin == "dropped" and product in edit.range.removed:
        edit.set_removed(product, False)
        synced.restored.append(product)
    for column, text in row.items():
        before = cell(edit.range.info.details.get(product, {}), column) or ""
        # Staff's name stands until the catalogue changes its own, and a blank erases no name or barcode.
        listed = edit.decided.value("listed name", product, default=before) if column == "name" else before
        if text == listed or (not text and column.lower() in ("name", "barcode")):
            continue
        if text != before:
            edit.set_detail(product, column, text)
            synced.updated.append(Updated(product, column, before, text))
        if column == "name":
            edit.set("listed name", product, "", text)
