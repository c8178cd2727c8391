"""Finding items in stills of one fixed camera, of which none need show the empty counter."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from retail_uda.errors import PhotoError, UserError
from retail_uda.photos.reading import Photo, Pixels
from retail_uda.recognition.items import masks
from retail_uda.recognition.items.counter import DETAIL, SMALLEST_ITEM, Counter
from retail_uda.recognition.items.sightings import Sighting, sightings_in

_SAMPLE = 32


class Still(NamedTuple):
    frame: Pixels
    sightings: list[Sighting]
    """From left to right."""


def sight_stills(photos: Iterable[Photo], bgr: bool = False) -> Iterator[Still | PhotoError]:
    """Frames of another size are taken to come from another camera."""
    if isinstance(photos, str | os.PathLike | bytes) or (isinstance(photos, np.ndarray) and photos.ndim < 4):
        raise UserError(f"Expected a list of frames, not one {type(photos).__name__}. Put it in a list: [frame].")
    # A camera's loop may fill one array again and again.
    frames = [photo.copy() if isinstance(photo, np.ndarray) else photo for photo in photos]
    samples: dict[tuple[int, ...], list[np.ndarray]] = {}
    for number in np.linspace(0, len(frames) - 1, min(len(frames), _SAMPLE)).round().astype(int):
        if not isinstance(frame := _read(frames[number], bgr), PhotoError):
            samples.setdefault(frame.shape, []).append(masks.shrink(frame))
    counters = {shape: guess_counter(smalls) for shape, smalls in samples.items()}
    for photo in frames:
        if isinstance(frame := _read(photo, bgr), PhotoError):
            yield frame
        elif frame.shape in counters:
            yield Still(frame, _sight(masks.shrink(frame), counters[frame.shape]))
        else:
            yield Still(frame, sight_alone(frame))


def sight_alone(frame: Pixels) -> list[Sighting]:
    """With one frame to go by, whatever stands out from its surroundings is an item."""
    small = masks.shrink(frame)
    return _sight(small, guess_counter([small]))


def _sight(small: np.ndarray, empty: np.ndarray) -> list[Sighting]:
    return sorted(sightings_in(Counter(empty).compare(small)), key=lambda sighting: sighting.box)


def guess_counter(smalls: Sequence[np.ndarray]) -> np.ndarray:
    """What most frames agree on; elsewhere what the frames with nothing there show; and the rest filled in."""
    standing = np.stack([masks.grown(_standing_out(small), 4) for small in smalls])
    levels = np.stack([np.median(small[::4, ::4].reshape(-1, 3), axis=0) + 1 for small in smalls])
    stack = np.stack(smalls) * (np.median(levels, axis=0) / levels)[:, None, None]
    usual = np.median(stack, axis=0)
    differs = np.stack([masks.opened(masks.strongest(small - usual) > 25, 1) for small in stack])
    if (differs & standing).mean(axis=(1, 2)).max() * masks.WORKING_PIXELS > SMALLEST_ITEM:
        # Things do come and go, so what stands out in the same way in most frames belongs to the counter.
        for number, mask in enumerate(standing):
            for piece in masks.pieces(mask, 0):
                if masks.share(differs.mean(axis=0) > 0.35, of=piece) < 0.2:
                    standing[number] &= ~piece | masks.grown(differs[number], 2)
    clear = (~standing).sum(axis=0)
    ranked = np.sort(np.where(standing[..., None], np.inf, stack), axis=0)
    empty = np.take_along_axis(ranked, (clear // 2)[None, ..., None], axis=0)[0]
    hidden = clear == 0
    if hidden.all():
        return usual
    empty = np.clip(empty, 0, 255).astype(np.uint8)
    return cv2.inpaint(empty, hidden.view(np.uint8), 3, cv2.INPAINT_NS).astype(np.float32)


def _standing_out(small: np.ndarray) -> np.ndarray:
    """What has far more detail than the frame at large."""
    detail = masks.strongest(masks.detail_of(small))
    busy = masks.closed(detail > DETAIL + 2 * np.quantile(detail, 0.3), 4)
    found = [masks.hull(piece) for piece in masks.pieces(busy, SMALLEST_ITEM / 2)]
    return np.any([np.zeros_like(busy), *found], axis=0)


def _read(photo: Photo, bgr: bool) -> Pixels | PhotoError:
    try:
        return masks.read_frame(photo, bgr)
    except PhotoError as error:
        return error
