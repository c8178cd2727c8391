"""A photo as the till holds it while it is recognised."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from retail_uda.photos.reading import Photo, Pixels, read_photo, squash
from retail_uda.recognition.model_file import ModelInfo

_MOST_PIXELS_HELD = 1_000_000
# The box around a slanted pack is larger than the pack. A closer view also has less of the made-up corners.
_SLANT_ZOOM = 1.15


@dataclass(frozen=True)
class Crop:
    square: Pixels
    """What the student sees."""
    picture: Image.Image
    """The teacher's larger square is made from this, for the few crops that need one."""


def read_crop(photo: Photo, info: ModelInfo, bgr: bool = False) -> Crop:
    picture = read_photo(photo, at_least=2 * info.side, bgr=bgr)
    # A published method's head is scored on exactly its paper's view.
    square = squash(picture, info.student_side, info.resample, quick=not info.head)
    if picture.width * picture.height > _MOST_PIXELS_HELD:
        picture = Image.fromarray(squash(picture, info.side, info.resample))
    return Crop(square, picture)


def turned(square: Pixels, eighths: Sequence[int]) -> list[Pixels]:
    """The square after each of these numbers of eighths of a turn."""
    slanted = _slanted(square) if any(turn % 2 for turn in eighths) else square
    return [np.rot90(slanted if turn % 2 else square, turn // 2) for turn in eighths]


def _slanted(square: Pixels) -> Pixels:
    """Its corners are filled with a mirror image, since black ones would be unlike any crop."""
    turn = cv2.getRotationMatrix2D(((len(square) - 1) / 2,) * 2, 45, _SLANT_ZOOM)
    # Pillow's filters leave a faint ripple, which makes a pack less familiar to the teacher.
    return cv2.warpAffine(square, turn, square.shape[:2], flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
