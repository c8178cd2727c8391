"""Enrolments that are probably mistakes. Each is refused with its cause, until somebody confirms it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import numpy as np
from PIL import ImageFilter

from retail_uda.errors import UserError
from retail_uda.photos.reading import read_photo, squash
from retail_uda.recognition.answers import answers, name_of
from retail_uda.recognition.crop import Crop, read_crop
from retail_uda.recognition.gallery import NOBODY
from retail_uda.recognition.range import Range
from retail_uda.recognition.runtime import Runtime
from retail_uda.recognition.scoring import score_crops
from retail_uda.shop.decisions import cell

Offer = Literal["restore", "add"]

_TWIN_PHOTOS = 3
"""A new pack is often accepted as its look-alike, so fewer photos than this are no sign of a twin."""
_FAINTEST_PRODUCT = 7.5
"""In grey levels. A real empty counter reaches 7, and dark, blurred crops of products begin at 8."""
_STUDENTS_LEAD, _LIKE_A_BACKDROP, _UNLIKE_A_PRODUCT = 0.13, 0.33, 0.15
"""In cosines. To the teacher, sharp photos of products are up to 0.26 like a backdrop."""


class DoubtfulEnrolment(UserError):
    """`existing` is the product that this seems to be, if any, and `offer` what to do with that one instead."""

    def __init__(self, message: str, existing: str | None = None, offer: Offer | None = None) -> None:
        super().__init__(message)
        self.existing, self.offer = existing, offer


def check_entry(current: Range, product: str, details: Mapping[str, str], photos: Collection[str]) -> None:
    if product in current.removed:
        raise _already(current, product, f"'{product}' is the id of")
    name, barcode = details.get("name", "").casefold(), _digits(details.get("barcode"))
    as_barcode = "" if product in current.products else _digits(product)
    for other in current.products:
        if other == product:
            continue
        row = current.info.details.get(other, {})
        if (theirs := _digits(cell(row, "barcode"))) and theirs in (barcode, as_barcode):
            raise _already(current, other, f"{cell(row, 'barcode')} is the barcode of")
        if barcode and barcode == _digits(other):
            raise _already(current, other, f"'{details['barcode']}' is the id of")
        if name == name_of(other, current.info).casefold() and name != name_of(product, current.info).casefold():
            raise _already(current, other, f"'{details['name']}' is the name of")
    for other, _ in enrolled_as_others(current, product, photos):
        raise _already(current, other, "One of these photos is enrolled as")


def enrolled_as_others(current: Range, product: str, photos: Collection[str]) -> list[tuple[str, str]]:
    """Each of these photos that another product has, after that product's id."""
    others = [other for other, own in current.info.enrolled_photos.items() if not set(own).isdisjoint(photos)]
    return [
        (other, name) for other in others if other != product for name in current.photos_of(other) if name in photos
    ]


def check_photos(runtime: Runtime, current: Range, product: str, jpegs: Sequence[bytes]) -> None:
    crops = [read_crop(jpeg, runtime.info) for jpeg in jpegs]
    for number, (jpeg, crop) in enumerate(zip(jpegs, crops, strict=True), 1):
        if _detail(jpeg) < _FAINTEST_PRODUCT or _is_a_backdrop(runtime, crop):
            raise DoubtfulEnrolment(f"Photo {number} shows no product, only an empty counter or a blur. Take it again.")
    on_sale = np.array([own not in current.removed for own in current.info.products])
    results = answers(score_crops(runtime, current.info, crops), current.info, on_sale)
    others = Counter(result.product for result in results if result.status == "accepted" and result.product != product)
    for other, count in others.most_common(1):
        if product in current.products or count == len(jpegs) >= _TWIN_PHOTOS:
            raise _already(current, other, f"In {count} of these {len(jpegs)} photos the till sees")


def _detail(jpeg: bytes) -> float:
    """How strong the edges are. Lighting is too smooth to count, and a sensor's noise or a counter's grain too fine."""
    grey = read_photo(jpeg).convert("L").resize((48, 48))
    fine, coarse = (np.asarray(grey.filter(ImageFilter.GaussianBlur(radius)), float) for radius in (0.7, 2))
    return float(np.quantile(np.abs(fine - coarse)[4:-4, 4:-4], 0.98))


def _is_a_backdrop(runtime: Runtime, crop: Crop) -> bool:
    """Wood, tiles or a keyboard: the student and the teacher both find it most like the gallery's non-products.

    Alone, the student says that of new catalogue photos too, and the teacher of blurred products.
    """
    info, gallery = runtime.info, runtime.info.gallery
    non_products = (gallery.owners == NOBODY) & ~gallery.is_group  # A group that is none of ours may be the new one.
    if not (info.teacher and non_products.any()):
        return False
    students = gallery.student_similarities(runtime.student([crop.square])[0][0])
    if students[non_products].max() < students[~non_products].max() + _STUDENTS_LEAD:
        return False
    embeddings = info.teacher(runtime.teacher([squash(crop.picture, info.side, info.resample)]))
    teachers = gallery.teacher_similarities(embeddings[0])
    return teachers[non_products].max() >= _LIKE_A_BACKDROP and teachers[~non_products].max() < _UNLIKE_A_PRODUCT


def _digits(barcode: str | None) -> str:
    """UPC, EAN and GTIN pad one number to different lengths."""
    return (barcode or "").replace(" ", "").lstrip("0")


def _already(current: Range, existing: str, cause: str) -> DoubtfulEnrolment:
    name = name_of(existing, current.info)
    shown = f"'{existing}'" + f" ({name})" * (name != existing)
    if existing in current.removed:
        return DoubtfulEnrolment(f"{cause} {shown}, which was removed. Restore it instead.", existing, "restore")
    return DoubtfulEnrolment(f"{cause} {shown}. Add the photos to that product instead.", existing, "add")
