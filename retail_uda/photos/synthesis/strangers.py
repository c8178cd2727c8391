"""Things that are not in the range, to set the thresholds against."""

import cv2
import numpy as np

from retail_uda.photos.reading import Pixels
from retail_uda.photos.synthesis.scenes import CutOut, clutter, cut_out, stage


def non_product(side: int, rng: np.random.Generator) -> Pixels:
    """An empty counter or shelf, or some shapeless thing in front of one."""
    if rng.random() < 0.6:
        return clutter(side, rng)
    return stage(cut_out(clutter(side, rng), rng.uniform(0.5, 1.5)), None, side, False, rng)


def other_flavour(product: CutOut, rng: np.random.Generator) -> CutOut | None:
    """The same pack in other colours, as its maker might sell it. None for a pack with too little colour."""
    rgb = cv2.cvtColor(product.pixels, cv2.COLOR_RGBA2RGB)
    hsv = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL)
    hsv[..., 0] += np.uint8(rng.integers(40, 216))
    changed = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)
    if (cv2.absdiff(changed, rgb).max(axis=2) > 45).mean() < 0.2:
        return None
    return CutOut(np.dstack([changed, product.pixels[..., 3]]), product.aspect)
