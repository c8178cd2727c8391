"""Catalogue photos restaged as store crops: cut out, turned, relit and laid over the store's own background."""

from dataclasses import dataclass

import cv2
import numpy as np

from retail_uda.photos.reading import Pixels
from retail_uda.photos.synthesis.hands import blend

_POOR_LIGHT = 0.2
_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]], np.float32)


@dataclass(frozen=True)
class CutOut:
    pixels: Pixels
    """RGBA, cropped to the product."""
    aspect: float
    """The product's true width over its height."""
    lifted: bool = True
    """False where the background was busy, and the whole photo stands in for the product."""


def cut_out(square: Pixels, aspect: float) -> CutOut:
    """Lift a product off a plain background. A photo with a busy background is kept whole."""
    border = np.concatenate([square[1], square[-2], square[:, 1], square[:, -2]])
    background = np.median(border, axis=0)
    opacity = np.full(square.shape[:2], 255, np.uint8)
    if (np.abs(border - background).max(axis=1) < 14).mean() > 0.6:
        differs = cv2.bitwise_not(cv2.inRange(square, background - 14, background + 14))
        points = cv2.findNonZero(cv2.morphologyEx(differs, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)))
        # The hull keeps the white parts of a white pack.
        if points is not None and cv2.contourArea(hull := cv2.convexHull(points)) > 0.02 * opacity.size:
            opacity = cv2.fillConvexPoly(np.zeros_like(opacity), hull, 255)
    left, top, columns, rows = cv2.boundingRect(opacity)
    pixels = np.dstack([square, opacity])[top : top + rows, left : left + columns]
    return CutOut(np.ascontiguousarray(pixels), aspect * columns / rows, lifted=not opacity.all())


def stage(product: CutOut, store_crop: Pixels | None, side: int, tight: bool, rng: np.random.Generator) -> Pixels:
    """One scene. A `tight` one is cropped to the product, as by a detector; the others show it held up."""
    corners = _tight_corners(rng) if tight else _held_corners(product.aspect, rng)
    pixels = product.pixels
    # Shrinking first keeps fine print from aliasing in the warp.
    edges = np.linalg.norm(corners[[1, 3]] - corners[0], axis=1) * side * rng.uniform(0.6, 1.2)
    size = np.clip(edges, 8, np.maximum(pixels.shape[1::-1], 8)).astype(int)
    pixels = _relight(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), store_crop, rng)
    warp = cv2.getPerspectiveTransform(np.float32((_CORNERS + 0.5) * size), np.float32((corners + 0.5) * side))
    scene = backdrop(store_crop, side, rng)
    if not tight and rng.random() < 0.5:
        scene = _add_flank(scene, pixels, (corners + 0.5) * side, rng)
    scene = blend(scene, cv2.warpPerspective(pixels, warp, (side, side)))
    return in_poor_light(scene, rng) if rng.random() < _POOR_LIGHT / 2 else scene


def backdrop(store_crop: Pixels | None, side: int, rng: np.random.Generator) -> Pixels:
    """A background: mirrored corners of a store crop, where the product seldom is, or else drawn clutter."""
    if store_crop is None or rng.random() < 0.1:
        return clutter(side, rng)
    reach = int(len(store_crop) * rng.uniform(0.22, 0.36))
    tile = round(side * rng.uniform(0.5, 0.8))
    corners = [
        [cv2.resize(store_crop[rows, columns], (tile, tile)) for columns in (slice(reach), slice(-reach, None))]
        for rows in (slice(reach), slice(-reach, None))
    ]
    mosaic = cv2.vconcat([cv2.hconcat(row) for row in corners])
    top, left = rng.integers(max(2 * tile - side, 0) + 1, size=2)
    return cv2.resize(mosaic[top : top + side, left : left + side], (side, side))


def clutter(side: int, rng: np.random.Generator) -> Pixels:
    """Anything from a bare counter to a shelf out of focus."""
    base = rng.uniform(0, 240) + rng.normal(0, 14, 3)
    shades = (base + rng.normal(0, rng.uniform(0, 30), (3, 3, 1))).clip(0, 255).astype(np.uint8)
    scene = cv2.resize(shades, (side, side), interpolation=cv2.INTER_CUBIC)
    tilt = rng.uniform(-40, 40)
    for _ in range(rng.choice([0, 6, 40, 40])):
        box = cv2.boxPoints((rng.uniform(0, side, 2), rng.exponential(side / 7, 2), tilt + rng.normal(0, 6)))
        colour = rng.uniform(10, 220) + rng.normal(0, rng.choice([10, 50]), 3)
        cv2.fillConvexPoly(scene, box.astype(np.int32), colour.tolist())
    return cv2.GaussianBlur(scene, (0, 0), rng.uniform(0.4, 1.5))


def jiggle(store_crop: Pixels, side: int, rng: np.random.Generator) -> Pixels:
    """A real crop as another frame might have caught it: nearer or further, from another side, in other light."""
    corners = (_CORNERS + rng.normal(0, 0.06, (4, 2))) * np.exp(rng.normal(0, 0.1, 2))
    corners = _turn(corners, rng.normal(0, 0.2)) * np.exp(rng.uniform(-0.35, 0.35)) + rng.normal(0, 0.07, 2)
    warp = cv2.getPerspectiveTransform(np.float32((_CORNERS + 0.5) * side), np.float32((corners + 0.5) * side))
    moved = cv2.warpPerspective(resize(store_crop, side), warp, (side, side), borderMode=cv2.BORDER_REFLECT)
    graded = _grade(moved, np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.05, 3)), rng)
    return in_poor_light(graded, rng) if rng.random() < _POOR_LIGHT else graded


def any_way_up(square: Pixels, rng: np.random.Generator) -> Pixels:
    """Half are only tilted: the till tries quarter turns itself, and a tilt is what they leave."""
    degrees = rng.choice([-1, 1]) * rng.uniform(20, 50 if rng.random() < 0.5 else 180)
    # The box around a tilted pack is larger than the pack.
    zoom = 1 - rng.uniform(0, 0.3) * abs(np.sin(np.radians(2 * degrees)))
    turn = cv2.getRotationMatrix2D(((len(square) - 1) / 2,) * 2, float(degrees), float(zoom))
    return cv2.warpAffine(square, turn, square.shape[:2], borderMode=cv2.BORDER_REFLECT)


def in_poor_light(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Dim, off-colour, and smeared by the long exposure that comes with that."""
    smear = np.maximum(rng.permutation([rng.uniform(0, 0.16), 0.015]) * len(image), 1).astype(int)
    gain = rng.uniform(0.2, 0.7) * np.exp(rng.normal(0, 0.12, 3))
    return cv2.transform(cv2.blur(image, smear.tolist()), np.diag(gain))


def resize(square: Pixels, side: int) -> Pixels:
    return cv2.resize(square, (side, side), interpolation=cv2.INTER_AREA)


def _held_corners(aspect: float, rng: np.random.Generator) -> np.ndarray:
    aspect *= np.exp(rng.normal(0, 0.15))
    corners = _CORNERS + rng.normal(0, 0.035, (4, 2))
    corners[:2, 0] *= rng.uniform(0.9, 1.3)  # Cameras look down, so the top is nearer.
    corners *= np.array([aspect, 1]) / max(aspect, 1) * rng.uniform(0.6, 1.15)
    angle = rng.uniform(-np.pi, np.pi) if rng.random() < 0.08 else rng.normal(0, 0.28)
    return _turn(corners, angle) + rng.normal(0, 0.06, 2)


def _tight_corners(rng: np.random.Generator) -> np.ndarray:
    zoom = rng.uniform(0.9, 1.25, 2)
    if rng.random() < 0.35:  # Cut off by a shelf or by the frame.
        zoom[rng.integers(2)] *= rng.uniform(1.1, 1.8)
    corners = _turn((_CORNERS + rng.normal(0, 0.025, (4, 2))) * zoom, rng.normal(0, 0.05))
    return corners + rng.uniform(-0.5, 0.5, 2) * (np.abs(zoom - 1) + 0.05)


def _turn(points: np.ndarray, angle: float) -> np.ndarray:
    return points @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _add_flank(scene: Pixels, pixels: Pixels, corners: np.ndarray, rng: np.random.Generator) -> Pixels:
    """A shaded copy behind the product stands in for the side of the pack that no catalogue shows."""
    size = np.array(pixels.shape[1::-1])
    shifted = corners + (corners[1] - corners[0]) * rng.uniform(-0.4, 0.4)
    warp = cv2.getPerspectiveTransform(np.float32((_CORNERS + 0.5) * size), np.float32(shifted))
    shade = rng.uniform(0.55, 1.0)
    return blend(scene, cv2.warpPerspective(cv2.multiply(pixels, (shade, shade, shade, 1)), warp, scene.shape[:2]))


def _relight(pixels: Pixels, store_crop: Pixels | None, rng: np.random.Generator) -> Pixels:
    lamp = rng.uniform(0.5, 1.05) * np.array([1, 0.95, 0.85]) ** rng.uniform(-0.7, 2)
    if store_crop is not None and rng.random() < 0.75:
        # The brightest parts of a real crop show how bright the store's lamps are, and something of their colour.
        brightest = np.percentile(store_crop[::12, ::12].reshape(-1, 3), 95, axis=0) / 245 + 0.02
        lamp = max(brightest.max(), 0.3) * (brightest / brightest.max()).clip(0.7) ** rng.uniform(0.4, 1.1)
    colour = _grade(cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), lamp * np.exp(rng.normal(0, 0.1)), rng)
    shading = cv2.resize(rng.uniform(0.75, 1.12, (3, 2, 1)).repeat(3, 2).astype(np.float32), pixels.shape[1::-1])
    return np.dstack([cv2.multiply(colour, shading, dtype=cv2.CV_8U), pixels[..., 3]])


def _grade(image: Pixels, gain: np.ndarray, rng: np.random.Generator) -> Pixels:
    """Gamma, haze and saturation. Hue stays, because it often is all that tells two flavours apart."""
    haze = rng.uniform(0, 0.1)
    curve = haze + (1 - haze) * np.linspace(0, 1, 256) ** np.exp(rng.normal(0.05, 0.2))
    graded = cv2.LUT(image, (curve[:, None] * gain * 255).clip(0, 255).astype(np.uint8)[None])
    saturation = rng.uniform(0.7, 1.15)
    return cv2.transform(graded, saturation * np.eye(3) + (1 - saturation) / 3)
