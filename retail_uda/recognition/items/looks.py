"""Noticing that an item's look has changed at a stroke, as when another takes its place."""

from enum import IntEnum

import cv2
import numpy as np

from retail_uda.recognition.items import masks
from retail_uda.recognition.items.sightings import Sighting

_LEVELS = 24


class Change(IntEnum):
    NONE = 0
    SLIGHT = 1
    """It may be a look-alike. Only a model can tell."""
    PLAIN = 2


class Look:
    """An item that is being turned changes in every frame, so a change counts only if it dwarfs those before it."""

    def __init__(self) -> None:
        self._last: Sighting | None = None
        self._usual = np.zeros(2)

    def change_to(self, sighting: Sighting) -> Change:
        last = self._last
        if last and last.whole and not sighting.whole and sighting.area < 0.9 * last.area:
            return Change.NONE  # On its way out. Whatever comes back is compared with the whole item.
        self._last = sighting
        if last is None or not (last.whole or 0.9 < sighting.area / last.area < 1.1):
            return Change.NONE
        coarse, fine = differences = _differences(last, sighting)
        usual, self._usual = self._usual, np.maximum(differences, 0.7 * self._usual)
        if coarse > 0.04 + 3 * usual[0] and sighting.colour_distance(last) > 0.12:
            return Change.PLAIN
        stayed = np.linalg.norm(sighting.centre - last.centre) < 2
        if coarse > 0.015 + 3 * usual[0] or (stayed and fine > 0.01 + 3 * usual[1]):
            return Change.SLIGHT
        return Change.NONE


def _differences(one: Sighting, other: Sighting) -> np.ndarray:
    """The share of the item that differs once both are lined up: with a pixel's leeway, and with none."""
    size = tuple(int(side) + 4 for side in np.subtract(other.box[2:], other.box[:2]))
    centre = np.add(other.box[2:], other.box[:2]) / 2

    # A mask's centre jumps when a part of the item is missed, so the print itself is lined up.
    middle = cv2.getRectSubPix(other.scene.small, (size[0] * 2 // 3, size[1] * 2 // 3), tuple(centre))
    reach = max(size) // 4
    guess = centre + np.round(one.centre - other.centre)
    around = cv2.getRectSubPix(one.scene.small, np.add(middle.shape[1::-1], 2 * reach), tuple(guess))
    misfit = cv2.matchTemplate(around, middle, cv2.TM_SQDIFF)
    centres = {one: guess + cv2.minMaxLoc(misfit)[2] - reach, other: centre}

    def patch(image: np.ndarray, sighting: Sighting) -> np.ndarray:
        return cv2.getRectSubPix(image, size, tuple(centres[sighting]))

    both = masks.shrunk((patch(one.mask.view(np.uint8), one) & patch(other.mask.view(np.uint8), other)) > 0, 2)
    if not both.any():
        return np.zeros(2)
    before, after = (cv2.GaussianBlur(patch(seen.scene.small, seen), (3, 3), 0) for seen in (one, other))
    before *= np.median((after[both] + 1) / (np.maximum(before[both], 0) + 1))
    # Blur brings no colour that was not there, so a true change shows in both directions.
    coarse = min(masks.share(_beyond(a, b) > _LEVELS, of=both) for a, b in ((before, after), (after, before)))
    return np.array([coarse, masks.share(masks.strongest(after - before) > _LEVELS, of=both)])


def _beyond(image: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How far each pixel lies outside the range of the other image's pixels around it."""
    return masks.strongest(image - np.clip(image, cv2.erode(other, masks.disc(2)), cv2.dilate(other, masks.disc(2))))
