"""`products.csv`: names, barcodes, prices and whatever else a shop keeps about its products."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from retail_uda.errors import UserError
from retail_uda.ids import product_id

ProductTable = dict[str, dict[str, str]]

MAX_TABLE_BYTES = 50_000_000
_ID_COLUMNS = ("id", "product", "product_id", "product id")
_MANGLED_NUMBER = re.compile(r"\d([.,]\d+)?E\+(0?[6-9]|[1-9]\d)", re.IGNORECASE)


def find_product_table(catalogue: Path) -> Path | None:
    """The table in the catalogue's folder, or else next to it."""
    places = (catalogue / "products.csv", catalogue.parent / "products.csv")
    return next((place for place in places if place.is_file()), None)


def read_product_table(path: Path, products: Collection[str] = ()) -> ProductTable:
    """Each id's other columns, as text. `products` are the ids in use, to notice leading zeros that were lost."""
    (_, header), *rows = _read_rows(path)
    header = [name.lower() if name.lower() in (*_ID_COLUMNS, "name") else name for name in header]
    if not (key := next((name for name in _ID_COLUMNS if name in header), None)):
        raise UserError(f"The first row of '{path}' needs a column called 'id'. It has {header}.")
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise UserError(f"'{path}' has two columns called '{twice[0]}'.")
    table: ProductTable = {}
    for line, row in rows:
        where = f"Line {line} of '{path}'"
        if any(row[len(header) :]):
            raise UserError(f"{where} has more cells than the first row. Put quotes around a cell with a comma.")
        if mangled := next(filter(_MANGLED_NUMBER.fullmatch, row), None):
            raise UserError(
                f"{where} has '{mangled}': a spreadsheet has turned a long number into this and lost its digits. "
                "Format the column as text and enter the numbers again."
            )
        cells = {name: cell for name, cell in zip(header, row + [""] * len(header), strict=False) if name}
        if not (product := cells.pop(key)):
            raise UserError(f"{where} has no id.")
        if table.setdefault(product, cells) != cells:
            raise UserError(f"{where} gives the id '{product}' a second time, with other values.")
    for product in products:
        if product not in table and (short := product.lstrip("0") or "0") in table and short not in products:
            raise UserError(
                f"'{path}' has the id '{short}' where the catalogue has '{product}': a spreadsheet may have dropped "
                "the leading zeros. Format the column as text and enter them again."
            )
    return table


def to_spreadsheet(rows: Iterable[Sequence[object]]) -> bytes:
    """CSV in which text stays text: a spreadsheet runs no formula from it, and keeps `007` and long barcodes."""
    text = io.StringIO()
    risky = re.compile(r"\s*[=+\-@]|[\t\r]|0\d+$|\d{12,}$|\d+[eE]\d+$")
    csv.writer(text).writerows(
        [f"'{cell}" if isinstance(cell, str) and risky.match(cell) else cell for cell in row] for row in rows
    )
    return text.getvalue().encode("utf-8-sig")


def _read_rows(path: Path) -> list[tuple[int, list[str]]]:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise UserError(f"'{path}' is larger than the limit of {MAX_TABLE_BYTES // 1_000_000} MB.")
    try:
        text = path.read_text(encoding="utf-8-sig").lstrip()
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise UserError(f"'{path}' is not UTF-8 text. In the spreadsheet, save it as 'CSV UTF-8'.")
    # Spreadsheets write semicolons where the decimal mark is a comma, and some announce that in a first line.
    text = re.sub(r"\Asep=.\n", "\n", text)
    delimiter = max(",;\t", key=text.lstrip("\n").partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [product_id(cell.replace("\xa0", " ").strip()) for cell in row]) for row in reader]
    except csv.Error as error:
        raise UserError(f"Line {reader.line_num} of '{path}' is not valid CSV: {error}.") from None
    if not (rows := [(line, row) for line, row in rows if any(row)]):
        raise UserError(f"'{path}' is empty.")
    return rows
