"""Barcodes, as a log spells them and as a crop shows them."""

import re
from collections.abc import Iterable

import zxingcpp

from retail_uda.photos.reading import Pixels
from retail_uda.shop.catalogue import Catalogue
from retail_uda.shop.product_table import detail


def barcode_key(code: str) -> str:
    """UPC-A, EAN-13 and GTIN-14 spell one number with more or fewer leading zeros, and a spreadsheet with none."""
    digits = re.sub(r"[ -]|\.0$", "", code)
    return digits.lstrip("0") or "0" if digits.isdecimal() else code


def barcodes_in(crops: Iterable[Pixels]) -> set[str]:
    """Only the kinds that name a product: a QR code on a pack is mostly an advertisement."""
    kinds = zxingcpp.BarcodeFormats(zxingcpp.BarcodeFormat.EANUPC)
    return {code.text for crop in crops for code in zxingcpp.read_barcodes(crop, kinds)}


def products_by_barcode(catalogue: Catalogue) -> dict[str, str]:
    """An id counts as a barcode too, as a PLU does. A barcode that two products share names neither."""
    by_id: dict[str, set[str]] = {}
    by_barcode: dict[str, set[str]] = {}
    for product in catalogue.products:
        by_id.setdefault(barcode_key(product), set()).add(product)
        for code in re.findall(r"[^,;|'\s][^,;|]*", detail(catalogue.details.get(product, {}), "barcode")):
            by_barcode.setdefault(barcode_key(code.strip()), set()).add(product)
    return {key: min(products) for key, products in (by_id | by_barcode).items() if len(products) == 1}
