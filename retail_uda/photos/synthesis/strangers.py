"""Things that are not in the range, to set the thresholds against."""

import numpy as np

from retail_uda.photos.reading import Pixels
from retail_uda.photos.synthesis.scenes import clutter, cut_out, stage


def non_product(side: int, rng: np.random.Generator) -> Pixels:
    """An empty counter or shelf, or some shapeless thing in front of one."""
    if rng.random() < 0.6:
        return clutter(side, rng)
    return stage(cut_out(clutter(side, rng), rng.uniform(0.5, 1.5)), None, side, False, rng)
