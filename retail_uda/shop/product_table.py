"""A product table: a plain `products.csv`, or a web shop's export."""

import csv
import io
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from retail_uda.config.columns import Columns
from retail_uda.errors import UserError, name_some
from retail_uda.ids import checked_id
from retail_uda.shop.csv_rows import checked_cell, read_rows
from retail_uda.shop.web_shops import Row, one_row_a_product

ProductTable = dict[str, dict[str, str]]

_USUAL_NAMES = {
    "id": ("id", "product", "product id", "sku", "variant sku", "handle", "url handle"),
    "name": ("name", "title", "product name"),
    "barcode": ("barcode", "variant barcode", "gtin", "ean", "upc", "gtin, upc, ean, or isbn"),
    "price": ("price", "regular price", "variant price"),
    "photos": ("images", "image src", "product image url", "photos", "image", "photo"),
}
_MOST_TITLE_ROWS = 10
log = logging.getLogger(__name__)


def detail(details: Mapping[str, str], column: str) -> str:
    """A product's `barcode` or `price`, which stand under the table's own case, such as `Price`."""
    return details.get(_spelt_in(details, column), "")


def with_detail(details: Mapping[str, str], column: str, value: str) -> dict[str, str]:
    return {**details, _spelt_in(details, column): value}


def find_product_table(catalogue: Path) -> Path | None:
    """The table in the catalogue's folder, or else next to it."""
    places = (catalogue / "products.csv", catalogue.parent / "products.csv")
    return next((place for place in places if place.is_file()), None)


@dataclass(frozen=True)
class Sheet:
    """A table whose id column is still to be chosen."""

    path: Path
    rows: list[Row]
    id_columns: list[str]
    """Those that could hold the ids, the likeliest first."""
    kept: dict[str, str]
    """The column of each detail that leaves the table."""
    photo_column: str | None

    def ids(self, key: str) -> set[str]:
        return {_id_in(row, key) for row in self.rows}

    def id_column(self, known: Mapping[str, Mapping[str, str]]) -> str:
        """The column that fits the ids in use. Their details, where there are any, settle a tie."""
        joins = {
            key: {product: row for row in self.rows if (product := _id_in(row, key)) in known}
            for key in self.id_columns
        }

        def fit(key: str) -> tuple[int, int]:
            named = ((known[product].get("name"), row) for product, row in joins[key].items())
            return sum(name == row.cells.get(self.kept.get("name", ""), "") for name, row in named), len(joins[key])

        best = max(self.id_columns, key=fit)
        for key in self.id_columns:
            disagrees = any(joins[best].get(product, row) is not row for product, row in joins[key].items())
            if disagrees and all(2 * own >= other for own, other in zip(fit(key), fit(best), strict=True)):
                raise UserError(
                    f"In '{self.path}', the columns '{best}' and '{key}' both fit the products' ids, and give them "
                    f"different rows. Which holds the ids? Say --columns.id '{best}' or --columns.id '{key}'."
                )
        ids = self.ids(best)
        for product in known:
            if product not in ids and (short := product.lstrip("0") or "0") in ids and short not in known:
                raise UserError(
                    f"'{self.path}' has the id '{short}' where the catalogue has '{product}': a spreadsheet may have "
                    "dropped the leading zeros. Format the column as text and enter them again."
                )
        return best

    def by_product(self, key: str) -> dict[str, Row]:
        found: dict[str, Row] = {}
        for row in self.rows:
            where = f"Line {row.line} of '{self.path}'"
            if not (product := checked_cell(_id_in(row, key), where)):
                raise UserError(f"{where} has no id in the column '{key}'.")
            earlier = found.setdefault(checked_id(product, where.replace("L", "l", 1)), row)
            if earlier is not row and self.details(earlier) != self.details(row):
                raise UserError(f"{where} gives the id '{product}' a second time, with other values.")
            if earlier is not row and self.photo_column:
                earlier.cells[self.photo_column] += "\n" + row.cells[self.photo_column]
        return found

    def details(self, row: Row) -> dict[str, str]:
        where = f"Line {row.line} of '{self.path}'"
        return {name: checked_cell(row.cells[column], where) for name, column in self.kept.items()}


def read_sheet(path: Path, columns: Columns = Columns()) -> Sheet:
    lines = read_rows(path)
    id_names = [_plain(columns.id)] if columns.id else _USUAL_NAMES["id"]
    headers = (at for at, (_, cells) in enumerate(lines[:_MOST_TITLE_ROWS]) if set(map(_plain, cells)) & {*id_names})
    (_, header), *body = lines[next(headers, 0) :]

    def named(name: str, flag: str) -> str:
        if not (found := _matching(header, [_plain(name)])):
            raise UserError(f"'{path}' has no column '{name}' for --columns.{flag}. It has {name_some(header, 50)}.")
        return name if name in header else found[0]

    def meaning(role: str) -> list[str]:
        return [named(name, role)] if (name := getattr(columns, role)) else _matching(header, _USUAL_NAMES[role])

    if not (id_columns := meaning("id")):
        raise UserError(
            f"The first row of '{path}' needs a column called 'id' or 'SKU', or name one with --columns.id. "
            f"It has {name_some(header, 50)}."
        )
    kept = {}
    for role in ("name", "barcode", "price"):
        for column in meaning(role)[:1]:
            kept[column if role != "name" and column.lower() == role else role] = column
    kept |= {column: column for name in columns.keep if (column := named(name, "keep")) not in kept.values()}
    photo_column = next(iter(meaning("photos")), None)
    used = [*id_columns, *kept.values(), photo_column]
    if twice := [name for name in header if name in used and header.count(name) > 1]:
        raise UserError(f"'{path}' has two columns called '{twice[0]}'.")
    _check_widths(path, header, body, kept.get(_spelt_in(kept, "price")))
    rows = [Row(line, dict(zip(header, cells + [""] * len(header), strict=False))) for line, cells in body]
    rows, sku = one_row_a_product(rows, header, kept.get("name"), photo_column)
    if left_out := [name for name in header if name and name not in used]:
        log.info("Left out these columns of '%s': %s. --columns.keep takes them in.", path, name_some(left_out))
    return Sheet(path, rows, sorted(id_columns, key=lambda column: column != sku), kept, photo_column)


def to_spreadsheet(rows: Iterable[Sequence[object]]) -> bytes:
    """CSV in which text stays text: a spreadsheet runs no formula from it, and keeps `007` and long barcodes."""
    text = io.StringIO()
    risky = re.compile(r"\s*[=+\-@]|[\t\r]|0\d+$|\d{12,}$|\d+[eE]\d+$")
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and risky.match(cell) else cell for cell in row] for row in rows
    )
    return text.getvalue().encode("utf-8-sig")


def _check_widths(path: Path, header: list[str], body: list[tuple[int, list[str]]], price: str | None) -> None:
    """An unquoted comma shifts a row's cells, and what is pushed past the last column may well be empty."""
    width = max(at for at, name in enumerate(header, 1) if name)
    widest = max(len(header), min((len(cells) for _, cells in body), default=0))
    price_at = header.index(price) if price else len(header)
    for line, cells in body:
        split_price = len(cells) > len(header) and re.fullmatch(r"\d+,\d\d?", ",".join(cells[price_at : price_at + 2]))
        if any(cells[width:]) or len(cells) > widest or split_price:
            raise UserError(
                f"Line {line} of '{path}' has more cells than there are named columns. "
                "Put quotes around a cell with a comma, and give every column a name."
            )


def _id_in(row: Row, key: str) -> str:
    return row.cells[key] or row.spare_id


def _matching(header: Sequence[str], names: Iterable[str]) -> list[str]:
    return [column for name in names for column in header if _plain(column) == name]


def _plain(column: str) -> str:
    return " ".join(column.replace("_", " ").lower().split())


def _spelt_in(details: Mapping[str, str], column: str) -> str:
    return next((name for name in details if name.lower() == column), column)
