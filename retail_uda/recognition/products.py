"""Changing the range without training. Every change goes to the shop's history, and never to the model file."""

import base64
import builtins
import logging
import os
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from retail_uda.config.columns import Columns
from retail_uda.errors import PhotoError, UserError, name_some
from retail_uda.ids import checked_id, product_id
from retail_uda.photos.reading import Photo, read_photo, to_jpeg, to_picture
from retail_uda.recognition import enrol_checks, health
from retail_uda.recognition.answers import details_of, name_of
from retail_uda.recognition.editing import MOST_PHOTOS, editing, kept_jpeg, prepare_photos
from retail_uda.recognition.range import LiveRange, Range, StoreRange
from retail_uda.recognition.sync import Synced, sync
from retail_uda.shop.decisions import Change
from retail_uda.shop.folder import photo_name

_LONGEST_TEXT = 200
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Product:
    product: str
    name: str
    enrolled_photos: int
    removed: bool
    details: dict[str, str]


@dataclass(frozen=True)
class KeptPhoto:
    name: str
    kind: Literal["enrolled", "labelled"]
    """`labelled` is a correction by staff, which counts from the next training on."""


class Products:
    """The range of a classifier.

    >>> classifier.products.rename("0042", "Oat drink, 1 litre")  # doctest: +SKIP
    >>> classifier.products.undo().summary  # doctest: +SKIP
    "Undid 7: Renamed '0042' to 'Oat drink, 1 litre'"
    """

    def __init__(self, live: LiveRange) -> None:
        self._live, self._shop = live, live.shop

    def enrol(
        self,
        product: str,
        photos: Iterable[Photo],
        *,
        name: str | None = None,
        barcode: str | None = None,
        price: str | None = None,
        bgr: bool = False,
        confirm: bool = False,
    ) -> None:
        """Raises `DoubtfulEnrolment` for what looks like a mistake, unless you `confirm`."""
        product, photos = checked_id(product), [*photos]
        given = {"name": name, "barcode": barcode, "price": price}
        details = {column: _checked_text(text, column) for column, text in given.items() if text}
        if not 1 <= len(photos) <= MOST_PHOTOS:
            raise UserError(f"Enrol a product from 1 to {MOST_PHOTOS} photos, not {len(photos)}.")
        jpegs = [kept_jpeg(photo, bgr) for photo in photos]
        names = [photo_name(jpeg) for jpeg in jpegs]

        if not confirm:
            enrol_checks.check_entry(current := self._live.catch_up(), product, details, names)
            enrol_checks.check_photos(self._live.runtime, current, product, jpegs)
        prepare_photos(self._live, jpegs)
        with editing(self._live, f"Enrolled {len(jpegs)} photo{'s' * (len(jpegs) > 1)} of '{product}'") as edit:
            if not confirm:
                # Somebody else may have been quicker.
                enrol_checks.check_entry(edit.range, product, details, names)
            for other, shared in enrol_checks.enrolled_as_others(edit.range, product, names):
                edit.set_photos(other, [shared], None)
            if product not in edit.range.products:
                edit.set("origin", product, "", "staff")
            edit.put_on_sale(product)
            edit.set_photos(product, names, "staff")
            for column, text in details.items():
                edit.set_detail(product, column, text)

    def rename(self, product: str, name: str) -> None:
        """Change the name that is shown. The id stays."""
        product, name = self._known(product), _checked_text(name, "name")
        with editing(self._live, f"Renamed '{product}' to '{name}'") as edit:
            edit.set_detail(product, "name", name)

    def remove(self, *products: str) -> None:
        """From now on they are `unknown`. Their photos are kept, so that they are not taken for look-alikes."""
        self._set_removed(products, True, "Removed")

    def restore(self, *products: str) -> None:
        self._set_removed(products, False, "Restored")

    def get(self, product: str) -> Product:
        return _described(self._known(product), self._live.current())

    def picture(self, product: str) -> bytes | None:
        """A small JPEG. For an enrolled product it is made when it is asked for."""
        info, product = self._live.current().info, product_id(product)
        if product in info.pictures:
            return base64.b64decode(info.pictures[product])
        for name in info.enrolled_photos.get(product, ()):
            try:
                return to_picture(read_photo(self._shop.photo_path(name), at_least=224))
            except PhotoError:
                continue
        return None

    def photos(self, product: str) -> builtins.list[KeptPhoto]:
        """The product's photos in this shop."""
        product, state = self._known(product), self._shop.read()
        enrolled = [KeptPhoto(name, "enrolled") for name in state.grouped("photo").get(product, ())]
        return enrolled + [KeptPhoto(name, "labelled") for name in self._shop.corrected(state).get(product, ())]

    def photo(self, product: str, name: str) -> bytes:
        """One of `photos`, as a JPEG."""
        enrolled = self._kept(product, name).kind == "enrolled"
        path = self._shop.photo_path(name) if enrolled else self._shop.correction_path(product_id(product), name)
        return to_jpeg(read_photo(path))

    def delete_photo(self, product: str, name: str) -> None:
        """It no longer counts. Its file stays, so that this can be undone."""
        product = self._known(product)
        if self._kept(product, name).kind == "labelled":
            return self._shop.withdraw_correction(product, name)
        with editing(self._live, f"Deleted the photo {name} of '{product}'") as edit:
            edit.set_photos(product, [name], None)

    def history(self, most: int | None = None) -> builtins.list[Change]:
        """The latest first."""
        return self._shop.history()[:most]

    def undo(self, number: int | None = None) -> Change:
        """Take back a change, by default the latest that stands. Undoing an undo makes the change again."""
        change = self._shop.undo(number)
        self._live.catch_up()
        return change

    def sync(self, catalogue: str | os.PathLike[str], columns: Columns = Columns(), *, confirm: bool = False) -> Synced:
        """Take in a catalogue's new, dropped and repriced products, as one change."""
        return sync(self._live, Path(catalogue), columns, confirm)

    def set_range(self, products: Iterable[str], store: str = "") -> None:
        """Store the list of what a store sells. An empty one ends the limit.

        The list without a name holds for every answer. A named one is for `only=products.range_of(store)`.
        """
        if isinstance(products, str):
            raise UserError(f"A range is a list of product ids, not the text {products!r}.")
        chosen = {product_id(product) for product in products}
        if unknown := sorted(chosen.difference(self._live.current().products)):
            if len(unknown) == len(chosen):
                raise UserError(f"The model has none of these products: {name_some(unknown)}.")
            log.warning("The model lacks %s. They are on the list for when it has them.", name_some(unknown))
        whose = f"the store '{_checked_text(store, 'store')}'" if store else "this shop"
        with editing(self._live, f"Set the range of {whose} to {len(chosen) or 'all'} products") as edit:
            for product in sorted(chosen.symmetric_difference(edit.range.ranges.get(store, ()))):
                edit.set_stocked(store, product, product in chosen)

    def range_of(self, store: str = "") -> StoreRange:
        current = self._live.current()
        if store and store not in current.ranges:
            raise UserError(
                f"There is no range for the store '{store}'. There are: {name_some(self.stores()) or 'none'}."
            )
        return StoreRange(current.ranges.get(store, current.products))

    def stores(self) -> builtins.list[str]:
        return sorted(filter(None, self._live.current().ranges))

    def set_threshold(self, accept: float) -> None:
        """The lowest confidence that is `accepted`, for every file of this network."""
        with editing(self._live, f"Set the threshold for `accepted` to {accept:.3f}") as edit:
            edit.stored.decide("accept", edit.range.info.network_id, "", accept, before=self._live.accept)

    def label_crops(self, labels: Mapping[str, str], summary: str) -> Change | None:
        """`Shop.label_crops`, in force by the time that it returns."""
        change = self._shop.label_crops(labels, summary)
        self._live.catch_up()
        return change

    def problems(self) -> builtins.list[str]:
        """What is wrong with the shop, in words. Empty when all is well."""
        return health.problems(self._live)

    def repair(self) -> builtins.list[str]:
        """Mend what `problems` names, and say what was done."""
        return health.repair(self._live)

    def list(self, *, removed: bool = False) -> builtins.list[Product]:
        """The products on sale, and with `removed` the others too."""
        current = self._live.current()
        return [_described(own, current) for own in current.products if removed or own not in current.removed]

    def _set_removed(self, given: Iterable[str], removed: bool, verb: str) -> None:
        products = [self._known(product) for product in given]
        with editing(self._live, f"{verb} {name_some(products)}") as edit:
            for product in products:
                edit.set_removed(product, removed)

    def _known(self, product: str) -> str:
        if (product := product_id(product)) not in self._live.current().products:
            raise UserError(f"There is no product '{product}'.")
        return product

    def _kept(self, product: str, name: str) -> KeptPhoto:
        if not (found := [photo for photo in self.photos(product) if photo.name == name]):
            raise UserError(f"'{product}' has no photo '{name}' in this shop.")
        return found[0]


def _described(product: str, current: Range) -> Product:
    info = current.info
    photos = len(current.photos_of(product))
    return Product(product, name_of(product, info), photos, product in current.removed, details_of(product, info))


def _checked_text(text: str, what: str) -> str:
    text = product_id(" ".join(str(text).split()))
    if not 1 <= len(text) <= _LONGEST_TEXT or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text):
        raise UserError(f"A {what} has 1 to {_LONGEST_TEXT} characters of plain text, not {text[:60]!r}.")
    return text
