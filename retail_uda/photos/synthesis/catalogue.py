"""Rule-based synthesis of a whole catalogue, to disk."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from retail_uda.errors import PhotoError, UserError
from retail_uda.files import write_bytes
from retail_uda.ids import folder_names
from retail_uda.photos.cache import SIDE
from retail_uda.photos.folders import PhotoSet
from retail_uda.photos.reading import Pixels, read_square, to_jpeg
from retail_uda.photos.synthesis import Level
from retail_uda.photos.synthesis.hands import load_hands
from retail_uda.photos.synthesis.levels import Degrader
from retail_uda.progress import progress_bar

_SHEET_COLUMNS = 8
log = logging.getLogger(__name__)


def synthesize(
    photos: PhotoSet, out: Path, levels: Sequence[Level], hands: Path | None, copies: int, seed: int
) -> Path:
    """Write `out/photos`, a catalogue that mixes these levels. Returns the contact sheet, which has a row a level."""
    if copies < 1 or seed < 0 or not levels:
        raise UserError("Give at least one level and one copy, and a seed that is not negative.")
    degrade, levels = Degrader(load_hands(hands), SIDE), list(dict.fromkeys(levels))
    if out.exists() and any(out.iterdir()):
        raise UserError(f"--out should be a new or empty folder, not '{out}'.")
    columns: list[Pixels] = []
    folders = folder_names(photos.products)
    for row, (path, product) in enumerate(zip(progress_bar(photos.paths, unit="photo"), photos.products, strict=True)):
        try:
            square = read_square(path, SIDE)
        except PhotoError as error:
            log.warning("Skipped. %s", error)
            continue
        rng = np.random.default_rng([seed, row])
        for copy in range(copies):
            views = [degrade(square, level, rng) for level in levels]
            for level, view in zip(levels, views, strict=True):
                write_bytes(out / "photos" / folders[product] / f"{row}-{level}-{copy}.jpg", to_jpeg(view))
        if len(columns) < _SHEET_COLUMNS and row >= len(columns) * len(photos) // _SHEET_COLUMNS:
            columns.append(np.vstack(views))
    if not columns:
        raise UserError("None of the catalogue's photos can be read.")
    sheet = Image.fromarray(np.hstack(columns))
    for place, level in enumerate(levels):
        ImageDraw.Draw(sheet).text(
            (8, place * SIDE + 4), level, "white", font_size=32, stroke_width=3, stroke_fill="black"
        )
    write_bytes(out / "contact-sheet.jpg", to_jpeg(sheet))
    return out / "contact-sheet.jpg"
