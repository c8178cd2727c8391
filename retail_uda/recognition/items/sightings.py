"""One item in one frame."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise

import cv2
import numpy as np

from retail_uda.photos.reading import Pixels
from retail_uda.recognition.items import masks
from retail_uda.recognition.items.counter import SMALLEST_ITEM, Scene
from retail_uda.recognition.items.hands import may_be_a_hand, without_hand
from retail_uda.recognition.items.masks import Box

_THUMBNAIL = 24
_MOST_CORNERS = 28


@dataclass(frozen=True, eq=False)
class View:
    """An item's crop from one frame."""

    crop: Pixels
    box: Box
    time: float
    quality: float
    """Higher for a sharper crop that shows more of the item. It ranks the views of one item, and no others."""
    touching: bool
    """The crop may show a second item."""
    whole: bool
    """The frame's edge does not cut the item."""

    @cached_property
    def thumbnail(self) -> np.ndarray:
        return cv2.resize(self.crop, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA).astype(np.float32)

    def resembles(self, other: View) -> bool:
        mine, theirs = (view.thumbnail / (view.thumbnail.mean() + 1) for view in (self, other))
        return bool(np.abs(mine - theirs).mean() < 0.07)


@dataclass(frozen=True, eq=False)
class Sighting:
    mask: np.ndarray
    hand: np.ndarray
    scene: Scene
    beside_another: bool = False

    @cached_property
    def box(self) -> Box:
        return Box.around(self.mask)

    @cached_property
    def area(self) -> int:
        return masks.area(self.mask)

    @cached_property
    def centre(self) -> np.ndarray:
        moments = cv2.moments(self.mask.view(np.uint8))
        return np.array([moments["m10"], moments["m01"]]) / moments["m00"]

    @cached_property
    def whole(self) -> bool:
        return not masks.reaches_edge(self.mask)

    @cached_property
    def touching(self) -> bool:
        return self.beside_another or _is_two_shapes(self.mask | (self.hand & masks.hull(self.mask)))

    @cached_property
    def may_be_a_hand(self) -> bool:
        """It then counts as an item only if a model accepts it."""
        return may_be_a_hand(self.mask, self.scene)

    @cached_property
    def colours(self) -> np.ndarray:
        """The share of the item in each colour. It changes little as the item moves, turns or blurs."""
        lab = cv2.cvtColor(np.clip(self.box.cut(self.scene.small), 0, 255).astype(np.uint8), cv2.COLOR_RGB2LAB)
        inside = self.box.cut(self.mask).astype(np.uint8)
        counts = cv2.calcHist([lab], [1, 2], inside, [20, 20], [48, 208, 48, 208])
        return cv2.GaussianBlur(counts, (3, 3), 0.8) / max(counts.sum(), 1)

    def colour_distance(self, other: Sighting) -> float:
        """The share of the item that would have to change its colour."""
        return float(np.abs(self.colours - other.colours).sum() / 2)

    def box_in(self, frame: Pixels) -> Box:
        return masks.enlarged(self.box, self.mask, frame)

    def view(self, frame: Pixels, time: float = 0.0) -> View:
        # Summed and not averaged, so that a view loses by each part that is hidden or out of the frame.
        quality = float(np.square(self.scene.detail[self.mask]).sum()) * (1 if self.whole else 0.5)
        box = self.box_in(frame)
        return View(box.cut(frame).copy(), box, time, quality, self.touching, self.whole)


def sightings_in(scene: Scene) -> list[Sighting]:
    items = ((without_hand(thing, scene), thing) for thing in scene.things)
    return [Sighting(item, thing & ~item, scene) for item, thing in items if masks.area(item) >= SMALLEST_ITEM]


def _is_two_shapes(mask: np.ndarray) -> bool:
    """Most items are convex. Two that touch make an outline that a cut from a notch turns into two convex parts."""
    outline = cv2.approxPolyDP(max(masks.outlines(mask), key=cv2.contourArea), 1.5, closed=True)
    size, whole = cv2.contourArea(outline), _hull_area(outline)
    if size >= 0.88 * whole or len(outline) > _MOST_CORNERS:
        return False
    # A gentle bend may be one banana. Beside a deep notch, the parts may be rough, as with a spout or a shadow.
    roughness = 1.2 if _has_deep_notch(outline) else 1.07
    for start, end in combinations(range(len(outline)), 2):
        parts = [
            _hull_area(part) for part in (outline[start : end + 1], np.vstack([outline[end:], outline[: start + 1]]))
        ]
        if min(parts) > 0.22 * size and sum(parts) < min(0.89 * whole, roughness * size):
            return True
    return False


def _has_deep_notch(outline: np.ndarray) -> bool:
    """Whether it leaves a long side of its hull by more than 40% of that side's length."""
    corners = np.sort(cv2.convexHull(outline, returnPoints=False).ravel())
    points, shortest_squared = np.tile(outline.reshape(-1, 2).astype(float), (2, 1)), cv2.contourArea(outline) / 4
    for start, end in pairwise([*corners, corners[0] + len(outline)]):
        side, inside = points[end] - points[start], points[start:end] - points[start]
        depth_times_length = np.abs(inside @ [side[1], -side[0]]).max()
        if depth_times_length > 0.4 * max(side @ side, shortest_squared):
            return True
    return False


def _hull_area(points: np.ndarray) -> float:
    return cv2.contourArea(cv2.convexHull(points))
