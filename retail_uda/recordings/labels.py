"""What the scanner and the packs' own barcodes say that each item is."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np

from retail_uda.errors import UserError, name_some
from retail_uda.ids import checked_id
from retail_uda.recordings.barcodes import barcode_key
from retail_uda.recordings.matching import Passing, match_scans
from retail_uda.recordings.scan_log import ScanLog
from retail_uda.recordings.times import moment_in_name

log = logging.getLogger(__name__)


@dataclass
class Entry:
    """An item whose crops are on disk."""

    source: Path
    seconds: tuple[float, float] | None
    colours: np.ndarray
    files: list[Path]
    shown: set[str]
    """The barcodes that its crops show."""
    scanned: str | None = None
    product: str | None = None


@dataclass(frozen=True)
class Labeller:
    scans: ScanLog | None = None
    products: Mapping[str, str] | None = None
    """Each barcode's product. Without them, a product's id is its barcode."""
    starts: Mapping[Path, datetime] | None = None
    """When recordings began."""

    def check(self, videos: Sequence[Path]) -> None:
        """Refuse what cannot work, before hours of video are read."""
        if self.scans and not videos:
            raise UserError("A scan log needs recordings, since photos have no times.")
        if self.scans and self.scans.times.from_start and len(videos) > 1 and not self.scans.recordings:
            raise UserError(
                "The log counts seconds into a recording, and there are several. "
                "Give it a column 'video' with each scan's file name, or take one recording at a time."
            )

    def label(self, entries: Sequence[Entry]) -> None:
        recordings: dict[Path, list[Entry]] = {}
        for entry in sorted((entry for entry in entries if entry.seconds), key=lambda entry: entry.seconds or ()):
            recordings.setdefault(entry.source, []).append(entry)
        for recording, own in recordings.items():
            self._match(recording, own)
        codes = [*(code for entry in entries for code in entry.shown), *(self.scans.barcodes if self.scans else ())]
        spelling = {barcode_key(code): code for code in codes}
        lacking = set()
        for entry in entries:
            keys = {barcode_key(code) for code in (*entry.shown, entry.scanned) if code}
            if len(keys) == 1 and entry.files:
                [key] = keys
                entry.product = checked_id(spelling[key]) if self.products is None else self.products.get(key)
                lacking |= set() if entry.product else {spelling[key]}
            entry.scanned = entry.scanned and spelling[barcode_key(entry.scanned)]
        if lacking:
            log.warning("These barcodes name no single product in the catalogue: %s.", name_some(sorted(lacking)))

    def _match(self, recording: Path, entries: list[Entry]) -> None:
        if not self.scans:
            return
        start = (self.starts or {}).get(recording) or moment_in_name(recording.name)
        expected = 0.0 if self.scans.times.from_start else self.scans.times.of(start) if start else None
        times, barcodes = self.scans.scans_for(recording)
        items = [
            Passing(*entry.seconds, entry.colours, barcode_key(min(entry.shown)) if entry.shown else None)
            for entry in entries
            if entry.seconds
        ]
        match = match_scans(items, times, [barcode_key(code) for code in barcodes], expected)
        for entry, barcode in zip(entries, match.barcodes, strict=True):
            entry.scanned = barcode
        if match.offset is None or not any(match.barcodes):
            hint = ", and say when it began with --start" * (expected is None)
            log.warning("No stretch of the log clearly fits '%s'. Check that it is this lane's%s.", recording, hint)
        elif expected is not None:
            log.info("The log's clock is %+.1f s from that of '%s'.", match.offset - expected, recording)
