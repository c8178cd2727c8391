"""A scanner's log: a CSV of times and barcodes."""

import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from retail_uda.errors import UserError, name_some
from retail_uda.recordings.times import Times, read_times
from retail_uda.shop.csv_rows import checked_cell, read_rows

_USUAL_NAMES = {
    "time": ("timestamp", "datetime", "time", "scantime", "scannedat", "seconds", "times", "t", "when", "date"),
    "barcode": ("barcode", "ean", "ean13", "upc", "gtin", "code", "plu", "sku", "product", "productid"),
    "date": ("date",),
    "lane": ("lane", "till", "register", "terminal"),
    "recording": ("video", "recording", "file"),
}
_MOST_TITLE_ROWS = 10


@dataclass(frozen=True)
class LogColumns:
    time: str | None = None
    """The log's column of times, if it does not have a usual name."""
    barcode: str | None = None
    """Likewise, its column of barcodes."""
    lane: str | None = None
    """The camera's lane, in a log of several."""


@dataclass(frozen=True)
class ScanLog:
    times: Times
    barcodes: list[str]
    recordings: list[str]
    """Each scan's recording by its name without suffix, where the log says."""

    def scans_for(self, recording: Path) -> tuple[np.ndarray, list[str]]:
        """Times in order, and their barcodes."""
        rows = [row for row in np.argsort(self.times.seconds).tolist() if self._may_be_in(row, recording)]
        return self.times.seconds[rows], [self.barcodes[row] for row in rows]

    def _may_be_in(self, row: int, recording: Path) -> bool:
        return not self.recordings or self.recordings[row] in (recording.name, recording.stem)


def read_scan_log(path: Path, given: LogColumns = LogColumns()) -> ScanLog:
    columns, body = _columns(path, read_rows(path), given)
    rows = []
    for line, cells in body:
        row = {role: cells[at].removeprefix("'") if at < len(cells) else "" for role, at in columns.items()}
        if row["barcode"]:  # Payments and totals have none.
            rows.append((f"Line {line} of '{path}'", row))
    lanes = sorted({row["lane"] for _, row in rows if "lane" in row})
    if given.lane not in lanes and (given.lane or len(lanes) > 1):
        raise UserError(
            f"'{path}' has the lanes {name_some(lanes) or 'in no column'}. Name the camera's with --log.lane."
        )
    if not (rows := [(where, row) for where, row in rows if given.lane in (None, row.get("lane"))]):
        raise UserError(f"'{path}' has no scans.")
    return ScanLog(
        read_times([(f"{row.get('date', '')} {row['time']}".strip(), where) for where, row in rows]),
        [checked_cell(row["barcode"], where) for where, row in rows],
        [PureWindowsPath(row["recording"]).name for _, row in rows if "recording" in row],
    )


def _columns(
    path: Path, lines: list[tuple[int, list[str]]], given: LogColumns
) -> tuple[dict[str, int], list[tuple[int, list[str]]]]:
    """Where each kind of cell is, and the lines that hold scans."""
    wanted = _USUAL_NAMES | {role: (_plain(name),) for role in ("time", "barcode") if (name := getattr(given, role))}
    for at, (_, cells) in enumerate(lines[:_MOST_TITLE_ROWS]):
        header = [_plain(cell) for cell in cells]
        found = {role: [header.index(name) for name in names if name in header] for role, names in wanted.items()}
        columns = {role: places[0] for role, places in found.items() if places}
        if "time" in columns and "barcode" in columns:
            body = [(line, row) for line, row in lines[at + 1 :] if row != cells]
            if "date" in columns and header[columns["time"]] != "time":
                del columns["date"]
            _check_widths(path, body, len(cells))
            return columns, body
    first = lines[0][1]
    if len(first) == 2 and all(re.search(r"\d", cell) for cell in first) and not (given.time or given.barcode):
        _check_widths(path, lines, 2)
        barcode_first = all(cells[0].isdecimal() for _, cells in lines) and (
            not first[1].isdecimal() or len(first[1]) < 4
        )
        return {"time": int(barcode_first), "barcode": int(not barcode_first)}, lines
    raise UserError(
        f"'{path}' needs the columns 'time' and 'barcode', and it starts with {name_some(first, 20)}. "
        "Name other columns with --log.time and --log.barcode."
    )


def _check_widths(path: Path, lines: list[tuple[int, list[str]]], width: int) -> None:
    if line := next((line for line, cells in lines if any(cells[width:])), None):
        raise UserError(
            f"Line {line} of '{path}' has more cells than the first row. Put quotes around one with a comma."
        )


def _plain(name: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", name.lower())
