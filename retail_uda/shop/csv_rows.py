"""CSV files as spreadsheets and web shops save them."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

from retail_uda.errors import UserError
from retail_uda.ids import product_id

MAX_TABLE_BYTES = 50_000_000
_MANGLED_NUMBER = re.compile(r"\d([.,]\d+)?E\+(0?[6-9]|[1-9]\d)", re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')

# A web shop's descriptions may hold whole pictures.
csv.field_size_limit(max(csv.field_size_limit(), MAX_TABLE_BYTES))


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """The line number and the cells of each row that is not empty."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise UserError(f"'{path}' is larger than the limit of {MAX_TABLE_BYTES // 1_000_000} MB.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise UserError(f"'{path}' is not UTF-8 text. In the spreadsheet, save it as 'CSV UTF-8'.")
    # Spreadsheets write semicolons where the decimal mark is a comma, and some announce that in a first line.
    text = re.sub(r"\Asep=.\n", "\n", text)
    reader = csv.reader(io.StringIO(text), delimiter=_delimiter(text), skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [product_id(cell.replace("\xa0", " ").strip()) for cell in row]) for row in reader]
    except csv.Error as error:
        raise UserError(f"Line {reader.line_num} of '{path}' is not valid CSV: {error}.") from None
    if not (rows := [(line, row) for line, row in rows if any(row)]):
        raise UserError(f"'{path}' is empty.")
    return rows


def checked_cell(cell: str, where: str) -> str:
    if _MANGLED_NUMBER.fullmatch(cell):
        raise UserError(
            f"{where} has '{cell}': a spreadsheet has turned a long number into this and lost its digits. "
            "Format the column as text and enter the numbers again."
        )
    return cell


def _delimiter(text: str) -> str:
    """The one that most of the first lines have, and have equally often. A title or decimal commas mislead less."""
    lines = _QUOTED.sub("", text[:1_000_000]).split("\n")[:50]

    def evidence(delimiter: str) -> tuple[int, int]:
        counts = Counter(line.count(delimiter) for line in lines if delimiter in line)
        return max(((times, count) for count, times in counts.items()), default=(0, 0))

    return max("\t;,", key=evidence)
