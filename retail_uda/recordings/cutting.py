"""Cutting each item's few best crops out of recordings and whole frames."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from retail_uda.errors import PhotoError, UserError
from retail_uda.files import is_visible
from retail_uda.photos.folders import SUFFIXES, walk_photos
from retail_uda.photos.reading import Pixels
from retail_uda.progress import progress_bar
from retail_uda.recognition.items.following import Follower
from retail_uda.recognition.items.stills import sight_stills
from retail_uda.recognition.items.tracks import Track
from retail_uda.recognition.items.video import Video, is_video

CROPS_AN_ITEM = 3
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cut:
    """One item."""

    source: Path
    crops: list[Pixels]
    """Empty for two items that touch: such a crop would teach neither."""
    colours: np.ndarray
    seconds: tuple[float, float] | None = None
    """When it came and left, in a recording."""


def sort_sources(sources: Sequence[Path]) -> tuple[list[Path], list[list[Path]]]:
    """The recordings, and the stills of each camera. A file that is named twice counts once."""
    seen: set[str] = set()
    videos, loose, folders = list[Path](), list[Path](), []
    for source in sources:
        if not source.exists():
            raise UserError(f"'{source}' does not exist.")
        paths = [*map(Path, walk_photos(source)), *_videos_in(source)] if source.is_dir() else [source]
        if not paths:
            raise UserError(f"There are no recordings or photos in '{source}'.")
        stills = [] if source.is_dir() else loose
        for path in paths:
            if (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                (stills if path.name.lower().endswith(SUFFIXES) else videos).append(path)
        folders += [stills] * source.is_dir()
    return videos, [stills for stills in (*folders, loose) if stills]


def _videos_in(folder: Path) -> list[Path]:
    videos = filter(is_video, folder.rglob("*"))
    return sorted(path for path in videos if path.is_file() and all(map(is_visible, path.relative_to(folder).parts)))


def cut_recording(path: Path) -> Iterator[Cut]:
    video, follower = Video(path.absolute()), Follower()

    def cut(tracks: list[Track]) -> Iterator[Cut]:
        for track in tracks:
            if not track.may_be_a_hand:
                crops = [view.crop for view in track.best_views(CROPS_AN_ITEM) if not view.touching]
                yield Cut(path, crops, track.fullest.colours, (track.start, track.end))

    for frame, seconds in progress_bar(video, total=video.frames or None, desc=path.name, unit="frame"):
        yield from cut(follower.push(frame, seconds))
    yield from cut(follower.finish())


def cut_stills(paths: Sequence[Path]) -> Iterator[Cut]:
    for path, still in zip(progress_bar(paths, unit="frame"), sight_stills(paths), strict=True):
        if isinstance(still, PhotoError):
            log.warning("%s", still)
            continue
        for sighting in still.sightings:
            if not (sighting.touching or sighting.may_be_a_hand):
                yield Cut(path, [sighting.view(still.frame).crop], sighting.colours)
