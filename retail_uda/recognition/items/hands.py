"""Telling a hand from the item that it holds."""

import cv2
import numpy as np

from retail_uda.recognition.items import masks
from retail_uda.recognition.items.counter import SMALLEST_ITEM, Scene

_PRINT = 6.0
"""Grey levels of fine detail that print has, and skin and plain cloth have not."""


def without_hand(thing: np.ndarray, scene: Scene) -> np.ndarray:
    """What is left of a thing without hands and arms: nothing, for a hand alone.

    Colour is not enough, since potatoes and cardboard have the colour of skin. A hand also comes from outside the
    frame or out of a sleeve.
    """
    skin, hsv = _skin_in(thing, scene)
    printed, hand = scene.detail > _PRINT, np.zeros_like(thing)
    for patch in masks.pieces(masks.opened(masks.closed(skin, 1), 1), SMALLEST_ITEM / 2):
        if _is_a_hand(patch, thing, printed):
            hand |= _of_one_tone(patch & skin, hsv, printed)
        for sleeve in _sleeves(patch, thing, printed):
            hand |= sleeve | _of_one_tone(patch & skin, hsv, printed)
    if not hand.any():
        return thing
    rest = masks.pieces(masks.opened(thing & ~masks.closed(hand, 2), 3), SMALLEST_ITEM)
    held = [piece for piece in rest if masks.share(skin & ~printed, of=masks.shrunk(piece, 2)) < 0.7]
    # Print in the hand's colour, and the fingers on it, would otherwise leave the item in shreds.
    return thing & masks.hull(np.any([np.zeros_like(thing), *held], axis=0)) & ~masks.opened(hand, 4)


def may_be_a_hand(item: np.ndarray, scene: Scene) -> bool:
    """A fist whose sleeve has the counter's colour looks like this, and so does a piece of ginger."""
    skin, hsv = _skin_in(item, scene)
    inside, printed = masks.shrunk(item, 3), scene.detail > _PRINT
    if masks.share(skin, of=inside) < 0.85 or masks.share(printed, of=inside) > 0.5:
        return False
    darkest, lightest = np.quantile(hsv[inside, 2], (0.1, 0.9))
    outline = max(masks.outlines(masks.opened(skin, 1) | inside), key=cv2.contourArea)
    return bool(lightest < 1.8 * darkest and cv2.contourArea(outline) < 0.95 * cv2.contourArea(cv2.convexHull(outline)))


def _skin_in(thing: np.ndarray, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Skin from the palest to the darkest has one narrow range of hue. Also gives the thing in HSV."""
    box, hsv = masks.Box.around(thing), np.zeros_like(scene.small)
    box.cut(hsv)[:] = cv2.cvtColor(np.maximum(box.cut(scene.small), 0), cv2.COLOR_RGB2HSV)
    hsv[..., 0] -= 360 * (hsv[..., 0] > 180)
    return thing & (cv2.inRange(hsv, (-10, 0.12, 25), (44, 0.72, 400)) > 0), hsv


def _is_a_hand(patch: np.ndarray, thing: np.ndarray, printed: np.ndarray) -> bool:
    fingertips = masks.area(patch) < 5 * SMALLEST_ITEM and masks.share(patch, of=thing) > 0.5
    smooth = masks.share(printed, of=masks.shrunk(patch, 3)) < 0.5
    return masks.reaches_edge(patch) and (fingertips or smooth) and _in_the_open(patch, thing)


def _in_the_open(patch: np.ndarray, thing: np.ndarray) -> bool:
    """A patch of skin colour in a pack's design has the pack around it, and a hand has the counter."""
    return masks.share(~thing, of=masks.grown(patch, 4) & ~masks.grown(patch, 2)) > 0.3


def _sleeves(patch: np.ndarray, thing: np.ndarray, printed: np.ndarray) -> list[np.ndarray]:
    if not masks.reaches_edge(thing) or masks.area(patch) < 2 * SMALLEST_ITEM or not _in_the_open(patch, thing):
        return []
    return [
        piece
        for piece in masks.pieces(masks.opened(thing & ~patch, 3), SMALLEST_ITEM)
        if masks.reaches_edge(piece) and not masks.reaches_edge(patch)
        if masks.share(printed, of=masks.shrunk(piece, 4)) < 0.1 and (masks.grown(patch, 3) & piece).any()
    ]


def _of_one_tone(patch: np.ndarray, hsv: np.ndarray, printed: np.ndarray) -> np.ndarray:
    """A beige pack in a hand is seldom the very beige of the hand."""
    smooth = patch & ~printed
    hue, saturation, _ = np.median(hsv[smooth if smooth.any() else patch], axis=0)
    return patch & (np.abs(hsv[..., 0] - hue) < 14) & (np.abs(hsv[..., 1] - saturation) < 0.2)
