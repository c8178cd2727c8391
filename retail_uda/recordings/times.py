"""Times as tills log them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

import numpy as np
from dateutil import parser

from retail_uda.errors import UserError

_DAY = 86_400
_SERIAL_OF_1970, _SERIAL_OF_2010 = 25_569, 40_179
_SOME_DAY = datetime(2000, 1, 1)
_SECONDS = re.compile(r"(?:(\d+):)?(\d+(?:[.,]\d+)?(?:[eE][+-]?0\d)?)(?: ?s)?")
_TO_THE_SECOND = re.compile(r"\d:\d\d:\d\d|\dT\d{6}")
_STAMP = re.compile(r"(?<!\d)(20\d\d)\D?(\d\d)\D?(\d\d)\D{0,4}(\d\d)\D?(\d\d)\D?(\d\d)")


@dataclass(frozen=True)
class Times:
    seconds: np.ndarray
    zone: tzinfo | None = None
    from_start: bool = False
    """They count from the start of a recording."""

    def of(self, moment: datetime) -> float:
        """A moment on the log's own clock. A log of one day may lack its date, so the time of day decides there."""
        seconds = moment.replace(tzinfo=(moment.tzinfo or self.zone) if self.zone else UTC).timestamp()
        if np.ptp(self.seconds) > 0.9 * _DAY:
            return seconds
        return seconds + _DAY * round(((self.seconds.min() + self.seconds.max()) / 2 - seconds) / _DAY)


def read_times(cells: Sequence[tuple[str, str]]) -> Times:
    """`cells` has each time with its place in the file."""
    numbers = [_number(text) for text, _ in cells]
    if numbers[0] is not None:
        for number, (text, where) in zip(numbers, cells, strict=True):
            if number is None:
                raise UserError(f"{where} has the time '{text}', but the lines before it count seconds.")
        seconds = np.array(numbers, float)
        if _SERIAL_OF_2010 < seconds[0] < _DAY and (np.diff(np.unique(seconds)) < 0.001).any():
            return Times((seconds - _SERIAL_OF_1970) * _DAY)  # A spreadsheet's dates, which count days.
        # Unix time, in milliseconds or in seconds.
        return Times(seconds / 1000 if seconds[0] > 1e11 else seconds, UTC, from_start=bool(seconds[0] < 1e8))
    # Only the gaps between scans matter, so 01/02 is read in the way that keeps the log's days together.
    orders = (False,) if re.match(r"\d{4}|\d\d?:", cells[0][0]) else (False, True)
    return min((_moments(cells, day_first) for day_first in orders), key=lambda times: float(np.ptp(times.seconds)))


def read_moment(text: str, where: str, day_first: bool = False) -> datetime:
    try:
        if _TO_THE_SECOND.search(text):
            return parser.parse(text, default=_SOME_DAY, dayfirst=day_first, tzinfos=lambda _, offset: offset)
    except ValueError, OverflowError:
        pass
    raise UserError(
        f"{where} has {text[:60]!r}, which is not a time to the second, such as 2026-03-01 14:05:09 or 14:05:09."
    )


def moment_in_name(name: str) -> datetime | None:
    """Recorders name a file after its start, as in `lane1_2026-03-01_14-05-09.mp4`."""
    try:
        return datetime.strptime("".join(found.groups()), "%Y%m%d%H%M%S") if (found := _STAMP.search(name)) else None
    except ValueError:
        return None


def _number(text: str) -> float | None:
    """Seconds, or minutes and seconds."""
    found = _SECONDS.fullmatch(text)
    return 60 * float(found[1] or 0) + float(found[2].replace(",", ".")) if found else None


def _moments(cells: Sequence[tuple[str, str]], day_first: bool) -> Times:
    moments = [read_moment(text, where, day_first) for text, where in cells]
    zone = next((moment.tzinfo for moment in moments if moment.tzinfo), None)
    seconds = np.array([moment.replace(tzinfo=moment.tzinfo or zone or UTC).timestamp() for moment in moments])
    undated = all(moment.date() == _SOME_DAY.date() for moment in moments)
    return Times(np.unwrap(seconds, period=_DAY) if undated else seconds, zone)
