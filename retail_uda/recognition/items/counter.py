"""The empty counter, and what has entered the scene in front of it."""

from dataclasses import dataclass

import cv2
import numpy as np

from retail_uda.recognition.items import masks

SMALLEST_ITEM = masks.WORKING_PIXELS // 200
DETAIL = 3.5
"""Grey levels of fine detail that neither noise nor the edge of a shadow reaches."""
_LEARNING_SECONDS = 1.0
_DARK = 8.0  # Keeps ratios steady where a pixel is nearly black.
_GRID = 6
_SUM = np.ones((1, 3), np.float32)
_WITHOUT_GREY = np.eye(3, dtype=np.float32) - 1 / 3


@dataclass(frozen=True)
class Scene:
    """One small frame, compared with the counter."""

    small: np.ndarray
    """The frame as it would be in the light in which the counter was learnt."""
    detail: np.ndarray
    changed: np.ndarray
    things: list[np.ndarray]
    """A mask for each thing that is not the counter: an item, a hand, or several that touch."""


class Counter:
    def __init__(self, empty: np.ndarray) -> None:
        self._empty = empty.copy()
        self._last = empty
        self._light = np.ones_like(empty)
        self._busy = np.zeros(empty.shape[:2], bool)
        self.products = np.zeros_like(self._busy)
        """Where the first frame showed products, which stay items when they are nudged."""
        down, across = np.meshgrid(*(np.linspace(-1, 1, n // _GRID) for n in empty.shape[:2]), indexing="ij")
        terms = [np.ones_like(down), down, across, down * across, down**2, across**2]
        self._terms = np.stack(terms, axis=-1).astype(np.float32)

    def compare(self, small: np.ndarray) -> Scene:
        pattern = masks.detail_of(small)
        detail, known = masks.strongest(pattern), _most_nearby(masks.detail_of(self._empty)) * self._light[..., 1]
        self._fit_light(small, covered=self._busy | masks.closed(detail > DETAIL + 2 * known, 4))
        expected, relit = (self._empty + _DARK) * self._light - _DARK, (small + _DARK) / self._light - _DARK
        shade = cv2.blur(small + _DARK, (7, 7)) / cv2.blur(np.maximum(expected, 0) + _DARK, (7, 7))
        expected_pattern = masks.detail_of(expected)
        # The counter's own pattern may fade in a shadow, and shift a little as the camera shakes.
        strength = _most_nearby(expected_pattern)
        leeway = DETAIL + 0.6 * strength
        redrawn = masks.strongest(pattern - expected_pattern * np.clip(shade, 0.4, 1.1)) > leeway
        redrawn |= _most_nearby(pattern) < 0.35 * strength - DETAIL  # Something plain hides the pattern.
        changed = masks.opened(masks.closed(_recoloured(small, expected) | redrawn, 2), 2)
        drawn, tinted = _without_specks(redrawn), masks.opened(_tinted(small, expected), 2)
        moving = masks.strongest(small - self._last) > 25
        things, self._busy = [], np.zeros_like(changed)
        for region in masks.pieces(changed, SMALLEST_ITEM):
            if masks.area(drawn & region) < 1.5 * masks.area(region) ** 0.5:
                continue
            # Glare and coloured shadows spill far past a thing's outline, and its detail by two pixels.
            thing = masks.shrunk(region & masks.hull((drawn | tinted) & region), 2)
            gone, still = _was_taken_away(thing, small, expected), masks.share(moving, of=thing) < 0.02
            if still and (gone or (not (region & self.products).any() and _was_nudged(region, small, expected))):
                self.adopt(relit, masks.grown(region, 3))
                continue
            if gone and masks.share(detail > leeway, of=thing) < 0.03:
                continue
            self._busy |= thing
            things += [thing] if masks.area(thing) >= SMALLEST_ITEM else []
        self._last = small
        return Scene(relit, detail, changed, _joined(things))

    def learn(self, scene: Scene, seconds: float) -> None:
        """Follow slow changes, but never where a thing is, however long it stays."""
        near = masks.grown(np.any([self._busy, *map(masks.hull, scene.things)], axis=0), 5)
        cv2.accumulateWeighted(scene.small, self._empty, min(seconds / _LEARNING_SECONDS, 0.2), (~near).view(np.uint8))

    def adopt(self, small: np.ndarray, region: np.ndarray) -> None:
        self._empty[region] = small[region]

    def _fit_light(self, small: np.ndarray, covered: np.ndarray) -> None:
        """Exposure, white balance and the room's light, as a smooth gain for each channel."""
        size = self._terms.shape[1::-1]
        free = cv2.resize(masks.grown(covered, 3).view(np.uint8), size, interpolation=cv2.INTER_NEAREST) == 0
        if free.mean() < 0.1:
            return
        now, then = (cv2.resize(image, size, interpolation=cv2.INTER_LINEAR) for image in (small, self._empty))
        ratios, terms = np.log((now[free] + _DARK) / (np.maximum(then[free], 0) + _DARK)), self._terms[free]
        level = np.median(ratios, axis=0)
        slopes = np.zeros((terms.shape[1], 3))
        for _ in range(3):  # Reweighted, so that shadows and plain items do not bend the fit.
            errors = np.abs(ratios - level - terms @ slopes).max(axis=1, keepdims=True)
            weighted = terms / (1 + (errors / 0.08) ** 2) ** 2
            slopes = np.linalg.solve(weighted.T @ terms + np.eye(len(slopes)), weighted.T @ (ratios - level))
        self._light = cv2.resize(np.exp(level + self._terms @ slopes).astype(np.float32), small.shape[1::-1])


def _recoloured(small: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """A shadow darkens the counter and keeps its hue (Horprasert, Harwood and Davis, 1999). An item does not."""
    expected = np.clip(expected, 1, 255)
    level = cv2.transform(expected, _SUM) / 3
    gain = cv2.transform(small * expected, _SUM) / cv2.transform(expected * expected, _SUM)
    off_hue = masks.strongest(small - expected * cv2.merge([gain] * 3))
    brighter, darker = (gain - 1.15) * level > 18, (0.45 - gain) * level > 10
    return (off_hue > 9 + 0.03 * level) | brighter | darker


def _tinted(small: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Of a colour that no shadow or white glare could give the counter."""
    own, usual = (cv2.transform(image, _WITHOUT_GREY) for image in (small, expected))
    amount = cv2.transform(own * usual, _SUM) / (cv2.transform(usual * usual, _SUM) + 1)
    return masks.strongest(own - usual * cv2.merge([np.clip(amount, 0, 1.5)] * 3)) > 11


def _without_specks(redrawn: np.ndarray) -> np.ndarray:
    """Grain makes specks, and a camera that is nudged makes slivers along the frame's edge."""
    count, labels = cv2.connectedComponents(masks.closed(redrawn, 1).view(np.uint8))
    return redrawn & (np.bincount(labels[6:-6, 6:-6].ravel(), minlength=count) >= 25)[labels]


def _most_nearby(pattern: np.ndarray) -> np.ndarray:
    return cv2.dilate(masks.strongest(pattern), masks.disc(2))


def _was_taken_away(thing: np.ndarray, small: np.ndarray, expected: np.ndarray) -> bool:
    """The outline of a thing that has come is in the frame. That of a thing that has gone is in the counter."""
    rim = masks.grown(thing, 2) & ~masks.shrunk(thing, 3)
    if not rim.any():
        return False
    box = masks.Box.around(masks.grown(rim, 3))

    def slopes(image: np.ndarray) -> list[np.ndarray]:
        return [slope[box.cut(rim)] for slope in (cv2.Sobel(image, -1, 1, 0), cv2.Sobel(image, -1, 0, 1))]

    direction = np.arctan2(*slopes(cv2.blur(box.cut(thing).astype(np.float32), (11, 11)))[::-1])[:, None]

    def outlined(image: np.ndarray) -> float:
        """Edges along the outline count for it, and those across it against, so that a pattern counts for nothing."""
        x, y = slopes(box.cut(image))
        along, across = x * np.cos(direction) + y * np.sin(direction), y * np.cos(direction) - x * np.sin(direction)
        return float(np.mean(np.sqrt(np.abs(along)) - np.sqrt(np.abs(across))))

    return outlined(expected) > 1.5 * max(outlined(small), 0) + 0.5


def _was_nudged(region: np.ndarray, small: np.ndarray, expected: np.ndarray) -> bool:
    """The camera or a keyboard has moved a little: the frame shows what the counter has close by."""
    box, reach = masks.Box.around(region), 8
    padded = cv2.copyMakeBorder(expected, *[reach] * 4, cv2.BORDER_REPLICATE)
    around = padded[box.top : box.bottom + 2 * reach, box.left : box.right + 2 * reach]
    now = box.cut(small)
    left, top = cv2.minMaxLoc(cv2.matchTemplate(around[..., 1], now[..., 1], cv2.TM_SQDIFF))[2]
    inside = box.cut(region)
    stayed, shifted = (
        masks.strongest(cv2.blur(now - then, (3, 3)))[inside].mean()
        for then in (box.cut(expected), around[top : top + len(now), left : left + now.shape[1]])
    )
    return bool(shifted < min(0.4 * stayed, 12))


def _joined(things: list[np.ndarray]) -> list[np.ndarray]:
    """An item falls into pieces where it has the counter's colour. Those lie within its reach, or are crumbs."""
    whole: list[np.ndarray] = []
    for thing in sorted(things, key=masks.area, reverse=True):
        for number, larger in enumerate(whole):
            reach = masks.hull(larger)
            is_crumb = masks.area(thing) < 0.12 * masks.area(larger) and (masks.grown(reach, 6) & thing).any()
            if is_crumb or masks.share(reach, of=thing) > 0.5:
                whole[number] = larger | thing
                break
        else:
            whole.append(thing)
    return whole
