"""Recordings in, a store folder out."""

import logging
import shutil
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from uuid import uuid4

from retail_uda.errors import UserError, name_some
from retail_uda.files import PARTIAL_SUFFIX
from retail_uda.ids import folder_names
from retail_uda.photos.reading import to_jpeg
from retail_uda.recognition.items.video import Video
from retail_uda.recordings.barcodes import barcodes_in
from retail_uda.recordings.cutting import Cut, cut_recording, cut_stills, sort_sources
from retail_uda.recordings.labels import Entry, Labeller
from retail_uda.shop.product_table import to_spreadsheet

_TEST_SHARE = 0.2
_LONGEST_SIDE = 640
log = logging.getLogger(__name__)


def write_crops(sources: Sequence[Path], out: Path, labeller: Labeller | None = None) -> Path:
    """Write a few crops of each item in recordings and whole frames. `out` appears whole, or not at all.

    With a `labeller`, they are sorted into `labelled/PRODUCT`, `test/PRODUCT` and `unlabelled`.
    """
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"'{out}' is in use. Give a new or empty folder; `train --target` takes several.")
    videos, cameras = sort_sources(sources)
    if labeller:
        labeller.check(videos)
    for video in videos:
        Video(video.absolute())  # A bad file is refused now, and not after hours of others.
    partial = out.resolve().with_name(f".{uuid4().hex}{PARTIAL_SUFFIX}")
    partial.mkdir(parents=True)
    try:
        entries = _save(chain(*map(cut_recording, videos), *map(cut_stills, cameras)), partial)
        if not (count := sum(len(entry.files) for entry in entries)):
            raise UserError(
                f"No item was found in {name_some(sources, 3)}. The camera must be fixed, and see items whole."
            )
        log.info("Wrote %d crops of %d items.", count, sum(bool(entry.files) for entry in entries))
        if labeller:
            labeller.label(entries)
            _sort(entries, partial)
        (partial / "items.csv").write_bytes(_listing(entries, partial))
        if out.exists():
            for path in partial.iterdir():  # The folder may be a mount or the working directory.
                shutil.move(path, out)
        else:
            partial.rename(out)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return out


def _save(cuts: Iterable[Cut], folder: Path) -> list[Entry]:
    entries = []
    for number, cut in enumerate(cuts, 1):
        files = [folder / f"{number:06}-{view}.jpg" for view in range(1, len(cut.crops) + 1)]
        for file, crop in zip(files, cut.crops, strict=True):
            file.write_bytes(to_jpeg(crop, longest=_LONGEST_SIDE, quality=95))
        entries.append(Entry(cut.source, cut.seconds, cut.colours, files, barcodes_in(cut.crops)))
    return entries


def _sort(entries: Sequence[Entry], folder: Path) -> None:
    """An item's crops stay together, or the test set would hold near copies of training photos."""
    groups: dict[str | None, list[Entry]] = {None: []}
    for entry in entries:
        groups.setdefault(entry.product, []).extend([entry] * bool(entry.files))
    names, tested = folder_names(product for product in groups if product), 0
    for product, own in groups.items():
        held_out = max(round(_TEST_SHARE * len(own)), 1) if product and len(own) > 1 else 0
        tested += held_out
        for number, entry in enumerate(own):
            part = "test" if number >= len(own) - held_out else "labelled"
            place = folder / part / names[product] if product else folder / "unlabelled"
            place.mkdir(parents=True, exist_ok=True)
            entry.files = [file.rename(place / file.name) for file in entry.files]
    labelled = sum(bool(entry.product) for entry in entries) - tested
    log.info("Items in labelled: %d, in test: %d, in unlabelled: %d.", labelled, tested, len(groups[None]))


def _listing(entries: Sequence[Entry], folder: Path) -> bytes:
    rows: list[Sequence[object]] = [("crop", "source", "start", "end", "product", "scanned", "shown")]
    for entry in entries:
        seconds = [round(moment, 2) for moment in entry.seconds] if entry.seconds else ["", ""]
        source = str(entry.source).encode(errors="replace").decode()
        about = source, *seconds, entry.product, entry.scanned, " ".join(sorted(entry.shown))
        rows += [(file.relative_to(folder).as_posix(), *about) for file in entry.files]
    return to_spreadsheet(rows)
