"""Hands to paste over products: RGBA cut-outs from a folder, or drawn here. The wrist is at the bottom."""

import logging
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from retail_uda.errors import PhotoError, UserError
from retail_uda.photos.folders import read_unlabelled
from retail_uda.photos.reading import Pixels, read_photo
from retail_uda.rows import stride_for

MOST_HANDS = 500
_DRAWN_HANDS = 64
_SIDE = 160
_SKIN_TONES = np.array(
    [(250, 222, 204), (236, 192, 165), (214, 163, 128), (184, 130, 98), (141, 94, 66), (96, 62, 44), (56, 38, 30)]
)
log = logging.getLogger(__name__)


def load_hands(folder: Path | None) -> list[Pixels]:
    """Up to `MOST_HANDS` cut-outs, taken evenly from a folder. Without a folder, drawn hands."""
    if folder is None:
        return drawn_hands()
    # Ego2Hands keeps energy maps and visualisations beside its hands.
    paths = [path for path in read_unlabelled(folder).paths if not _is_ego2hands_extra(Path(path).stem)]
    hands = []
    for path in paths[:: stride_for(len(paths), MOST_HANDS)]:
        try:
            image = read_photo(path, alpha=True)
        except PhotoError as error:
            log.warning("Skipped a hand. %s", error)
            continue
        opacity = image.getchannel("A")
        if opacity.getextrema()[0] == 0 and (box := opacity.getbbox()):
            hands.append(_wrist_down(image.crop(box)))
    if not hands:
        raise UserError(f"There are no hands in '{folder}'. A hand is a picture with a transparent background.")
    return hands


@cache
def drawn_hands(seed: int = 0) -> list[Pixels]:
    return [_draw_hand(np.random.default_rng([seed, n]), n / (_DRAWN_HANDS - 1)) for n in range(_DRAWN_HANDS)]


def paste_hand(image: Pixels, hand: Pixels, rng: np.random.Generator, width: float, reach: float) -> Pixels:
    """Let a hand reach in from a random side. Its width and how far it gets are shares of the image's side."""
    rows, columns = image.shape[:2]
    scale = width / hand.shape[1]
    angle = rng.uniform(0, 2 * np.pi)
    outward, across = np.array([np.cos(angle), np.sin(angle)]), np.array([np.sin(angle), -np.cos(angle)])
    # The arm must leave the frame, or the hand would float.
    reach = min(reach, scale * hand.shape[0] - 0.1)
    tip = 0.5 + outward * (0.5 - reach) + across * rng.uniform(-0.2, 0.2)
    axes = np.stack([across * rng.choice([-1, 1]), outward], axis=1) * scale
    placement = np.column_stack([axes, tip - axes[:, 0] * hand.shape[1] / 2]) * [[columns], [rows]]
    # A hand is lit by the lamps that light the scene.
    light = np.clip(image[::8, ::8].mean() / 130, 0.5, 1.0) * rng.uniform(0.8, 1.1)
    return blend(image, cv2.warpAffine(cv2.multiply(hand, (light, light, light, 1)), placement, (columns, rows)))


def blend(image: Pixels, layer: Pixels) -> Pixels:
    """Lay an RGBA layer over an image of the same size."""
    opacity = cv2.extractChannel(layer, 3).astype(np.float32) / 255
    return cv2.blendLinear(cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), image, opacity, 1 - opacity)


def _is_ego2hands_extra(stem: str) -> bool:
    return stem.endswith("_energy") or "vis" in stem


def _wrist_down(image: Image.Image) -> Pixels:
    image.thumbnail((_SIDE * 3 // 2,) * 2)
    turns = [np.rot90(np.asarray(image), quarter) for quarter in range(4)]
    # The arm is cut off by the edge that it covers most.
    return np.ascontiguousarray(max(turns, key=lambda turned: float(turned[-2:, :, 3].mean())))


def _draw_hand(rng: np.random.Generator, tone: float) -> Pixels:
    """Model the hand as rounded limbs, and shade the height of their surface."""
    y, x = (np.mgrid[: _SIDE * 3 // 2, :_SIDE] / _SIDE).astype(np.float32)
    height, nails = np.zeros_like(x), np.zeros_like(x)

    def limb(start: np.ndarray, end: np.ndarray, radius: float, end_radius: float) -> None:
        dx, dy = end - start
        along = np.clip(((x - start[0]) * dx + (y - start[1]) * dy) / (dx * dx + dy * dy), 0, 1)
        off_axis = (x - start[0] - along * dx) ** 2 + (y - start[1] - along * dy) ** 2
        np.maximum(height, np.sqrt(np.maximum((radius + along * (end_radius - radius)) ** 2 - off_axis, 0)), out=height)

    def finger(joint: np.ndarray, angle: float, length: float, radius: float, bend: float) -> None:
        for share in (0.45, 0.32, 0.23):
            tip = joint + length * share * np.array([np.sin(angle), -np.cos(angle)])
            limb(joint, tip, radius, radius * 0.9)
            joint, angle, radius = tip, angle + bend, radius * 0.94
        nails[(x - joint[0]) ** 2 + (y - joint[1]) ** 2 < (radius * 0.6) ** 2] = 1

    wrist, spread, fist = np.array([0.55, 0.95]), rng.uniform(0, 0.17), rng.random() < 0.3
    limb(wrist, np.array([rng.uniform(0.45, 0.65), 1.6]), 0.16, 0.21)
    for place, length in zip((-1.5, -0.5, 0.5, 1.5), (0.40, 0.45, 0.42, 0.33), strict=True):
        knuckle = np.array([0.55 + 0.115 * place, 0.5 + 0.025 * place**2])
        limb(wrist + np.array([0.05 * place, 0]), knuckle + np.array([0, 0.04]), 0.11, 0.088)
        curled = fist or rng.random() < 0.15
        finger(knuckle, spread * place, length * (0.4 if curled else 1), 0.066, rng.normal(0, 0.07))
    limb(wrist - 0.04, np.array([0.31, 0.76]), 0.13, 0.09)
    finger(np.array([0.31, 0.76]), -rng.uniform(0.2, 0.8), 0.3, 0.075, rng.uniform(0, 0.25))

    slope_y, slope_x = np.gradient(cv2.GaussianBlur(height, (0, 0), 2) * _SIDE)
    lamp = rng.normal(0, 0.45, 2)
    lit = np.clip((1 - slope_x * lamp[0] - slope_y * lamp[1]) / np.sqrt(1 + slope_x**2 + slope_y**2), 0, 1.1)
    mottle = cv2.resize(rng.normal(0, 0.025, (24, 16)), (_SIDE, len(x)), interpolation=cv2.INTER_CUBIC)
    skin = np.array([np.interp(tone, np.linspace(0, 1, len(_SKIN_TONES)), channel) for channel in _SKIN_TONES.T])
    # Shadows on skin are redder than its lit side.
    colour = skin * (0.5 + 0.5 * lit + mottle)[..., None] ** np.array([0.85, 1.1, 1.2])
    colour += cv2.GaussianBlur(nails, (0, 0), 1)[..., None] * 0.35 * (np.array([240, 205, 200]) - colour)
    opacity = cv2.GaussianBlur((height > 0).astype(np.float32), (0, 0), 0.8) * 255
    left, top, columns, _ = cv2.boundingRect((height > 0).astype(np.uint8))
    hand = np.dstack([colour, opacity]).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(hand[max(top - 2, 0) :, max(left - 2, 0) : left + columns + 2])
