"""A catalogue as a shop hands it over: its products' photos and details."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

from retail_uda.config.columns import Columns
from retail_uda.errors import UserError, name_some
from retail_uda.photos.folders import PhotoSet, photos_directly_in, read_labelled, subfolders
from retail_uda.photos.named_photos import find_downloads, ids_in, photos_named_by_id, read_flat_folder
from retail_uda.shop.product_table import ProductTable, Sheet, find_product_table, read_sheet

# An address may hold a comma itself, so one parts two photos only after a file's ending or before the next address.
_BETWEEN_PHOTOS = re.compile(r"\s*(?:\n|\||(?:(?<=\.\w{3})|(?<=\.\w{4}))[,;]|[,;](?=\s*https?:))\s*")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Catalogue:
    products: list[str]
    """What it sells: a folder's photographed products, or a table's rows."""
    photos: PhotoSet
    details: ProductTable
    table: Path | None
    """The file that the details come from."""


def read_catalogue(path: Path, columns: Columns = Columns(), known: ProductTable | None = None) -> Catalogue:
    """Read product folders, a flat folder, a list file, or a table with its photos beside it.

    `known` are a model's products and their details. With them, a table needs no photos.
    """
    if path.suffix.lower() in (".csv", ".tsv") and not path.is_dir():
        if not path.exists():
            raise UserError(f"The table '{path}' does not exist.")
        return _from_table(read_sheet(path, columns), known)
    table = find_product_table(path)
    if not table and columns != Columns():
        raise UserError(f"--columns needs a table, and there is no products.csv in or next to '{path}'.")
    sheet = read_sheet(table, columns) if table else None
    if sheet and sheet.path.parent == path and _is_export(sheet):
        return _from_table(sheet, known)
    known = known or {}
    if path.is_file() or subfolders(path) or not photos_directly_in(path):
        photos = read_labelled(path, known)
    else:
        photos = read_flat_folder(path, set(known).union(*(map(sheet.ids, sheet.id_columns) if sheet else ())))
    products = list(dict.fromkeys(photos.products))
    if not sheet:
        return Catalogue(products, photos, {}, None)
    rows = sheet.by_product(sheet.id_column({product: known.get(product, {}) for product in products}))
    return Catalogue(products, photos, {product: sheet.details(row) for product, row in rows.items()}, table)


def _is_export(sheet: Sheet) -> bool:
    """Whether the table names its photos, and nothing beside it is named by an id."""
    beside = ids_in(sheet.path.parent)
    return bool(sheet.photo_column) and not any(beside & sheet.ids(key) for key in sheet.id_columns)


def _from_table(sheet: Sheet, known: ProductTable | None) -> Catalogue:
    if not sheet.rows:
        raise UserError(f"'{sheet.path}' lists no products.")
    folder, key = sheet.path.parent, sheet.id_column(known or {})
    rows = sheet.by_product(key)
    photos, missing = PhotoSet(), list[str]()
    if column := sheet.photo_column:
        named = {product: [*filter(None, _BETWEEN_PHOTOS.split(row.cells[column]))] for product, row in rows.items()}
        photos, missing = find_downloads(folder, named)
    if photos and missing:
        log.warning("These photos are not in '%s': %s.", folder, name_some(missing, 3))
    if not photos:
        if not known:
            rows = sheet.by_product(sheet.id_column({name: {} for name in ids_in(folder)}))
        photos = photos_named_by_id(folder, rows)
    if known is None and not photos:
        wanted = f"such as '{missing[0]}'" if missing else "named ID.jpg, or in a column called 'photos'"
        raise UserError(f"The photos of '{sheet.path}', {wanted}, are not beside it. Put them in '{folder}'.")
    if known is None and (bare := sorted(set(rows).difference(photos.products))):
        log.warning("Left out these products, which have no photo: %s.", name_some(bare))
    return Catalogue(list(rows), photos, {product: sheet.details(row) for product, row in rows.items()}, sheet.path)
