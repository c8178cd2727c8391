"""Which scan belongs to which item, when the scanner's clock is not the camera's.

Items and scans come in the same irregular rhythm, so the clocks' offset is the one at which the two rhythms fit. An
item gets a barcode only if no offset that fits nearly as well gives it another. Scores are rough log-likelihoods.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

CLOCK_ERROR_SECONDS = 30
_BLOCK = 150
"""Items that share one offset. Over more, the clocks may drift apart."""
_HANDLING_SECONDS = 4.0
"""An item that stays for longer was scanned when it came."""
_SLACK_SECONDS = 0.6
_MATCH, _LEAST_MATCH, _STRAY_SCAN, _READ, _ALIKE, _AS_EXPECTED = 3.0, 0.5, -1.0, 5.0, 1.0, 6.0
_FAIR_FIT = 1.6
_CLEAR_LEAD = 2.5


@dataclass(frozen=True)
class Passing:
    start: float
    end: float
    colours: np.ndarray
    barcode: str | None = None
    """The one that was read in its crops."""


class Match(NamedTuple):
    barcodes: list[str | None]
    """One for each item, or None where it is in doubt."""
    offset: float | None
    """The log's time at the start of the recording. None if the log does not fit."""


class _Fit(NamedTuple):
    score: float
    offset: float
    barcodes: list[str | None]
    fair: bool


def match_scans(items: Sequence[Passing], times: np.ndarray, barcodes: Sequence[str], expected: float | None) -> Match:
    """`items` and `times` are in order. `expected` is the offset if the clocks agreed, where that is known."""
    if not items or not len(times):
        return Match([None] * len(items), None)
    blocks = np.array_split(np.arange(len(items)), -(-len(items) // _BLOCK))
    matches = [_Block([items[at] for at in block.tolist()], times, barcodes, expected).match() for block in blocks]
    offset = next((match.offset for match in matches if match.offset is not None), None)
    return Match([barcode for match in matches for barcode in match.barcodes], offset)


class _Block:
    def __init__(
        self, items: Sequence[Passing], times: np.ndarray, barcodes: Sequence[str], expected: float | None
    ) -> None:
        self.items, self.times, self.barcodes, self.expected = items, times, barcodes, expected
        self.half = np.array([min(item.end - item.start, _HANDLING_SECONDS) / 2 for item in items])
        self.middle = np.array([item.start for item in items]) + self.half
        self.spread = np.maximum(self.half / 2, 0.3)

    def match(self) -> Match:
        fits = [self._fit(offset) for offset in self._offsets()]
        best = max(fits, key=lambda fit: fit.score)
        if not best.fair:
            return Match([None] * len(self.items), None)
        # The longer the log, the likelier that some stretch of it fits by chance.
        by_chance = 0 if self._as_expected(best.offset) else 1.5 * np.log(max(len(self.times) / len(self.items), 1))
        margin = max(_CLEAR_LEAD, 0.5 * len(self.items) ** 0.5) + by_chance
        rivals = [fit.barcodes for fit in fits if fit.score > best.score - margin]
        agreed = [
            barcode if all(rival[at] in (barcode, None) for rival in rivals) else None
            for at, barcode in enumerate(best.barcodes)
        ]
        return Match(agreed, best.offset)

    def _offsets(self) -> np.ndarray:
        """Those worth a close look: the commonest gaps between a scan and an item, and all near the expected one."""
        gaps, counts = np.unique(np.round(self.times[:, None] - self.middle), return_counts=True)
        common = gaps[np.argsort(-np.convolve(counts, [1, 2, 1])[1:-1], kind="stable")[:100]]
        if self.expected is not None:
            common = np.append(common, self.expected + np.arange(-CLOCK_ERROR_SECONDS, CLOCK_ERROR_SECONDS + 1))
        return np.unique(common[:, None] + np.linspace(-0.4, 0.4, 5))

    def _as_expected(self, offset: float) -> bool:
        return self.expected is not None and abs(offset - self.expected) <= CLOCK_ERROR_SECONDS + 1

    def _fit(self, offset: float) -> _Fit:
        reach = self.half + _SLACK_SECONDS
        span = offset + np.array([(self.middle - reach).min(), (self.middle + reach).max()])
        first, last = np.searchsorted(self.times, span)
        distance = np.abs(self.times[first:last, None] - offset - self.middle)
        worth = np.where(distance <= reach, np.maximum(_MATCH - (distance / self.spread) ** 2 / 2, _LEAST_MATCH), 0)
        best = worth.max(axis=1, keepdims=True)
        claims = (worth > 0) & (worth > best - 1.5)
        claimed: dict[int, set[str]] = {}
        for scan, at in zip(*np.nonzero(claims), strict=True):
            claimed.setdefault(int(at), set()).add(self.barcodes[first + scan])
        contested = claims[claims.sum(axis=1) > 1].any(axis=0)
        barcodes = [
            min(claimed[at]) if len(claimed.get(at, ())) == 1 and not contested[at] else None
            for at in range(len(self.items))
        ]
        score = (worth * (worth == best)).max(axis=0, initial=0).sum() + _STRAY_SCAN * (best == 0).sum()
        logged = (self.times[0] - reach <= self.middle + offset) & (self.middle + offset <= self.times[-1] + reach)
        enough = len(claimed) >= (1 if self._as_expected(offset) else 3)
        fair = enough and score >= _FAIR_FIT * min(last - first, logged.sum())
        score += self._by_sight(barcodes) + _AS_EXPECTED * self._as_expected(offset)
        return _Fit(score, offset, barcodes, fair)

    def _by_sight(self, barcodes: list[str | None]) -> float:
        """Items of one barcode look alike, and a barcode that shows is the one that was scanned."""
        votes: Counter[str] = Counter()
        earlier: dict[str, Passing] = {}
        for item, barcode in zip(self.items, barcodes, strict=True):
            if barcode and item.barcode:
                votes["read"] += 1 if barcode == item.barcode else -1
            if barcode in earlier:
                votes["alike"] += 1 if np.abs(earlier[barcode].colours - item.colours).sum() < 0.5 else -1
            if barcode:
                earlier[barcode] = item
        return _READ * votes["read"] + _ALIKE * votes["alike"]
