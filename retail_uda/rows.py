"""Taking many rows a piece at a time, or only an even sample of them."""

import math

import numpy as np

_ROWS_AT_ONCE = 1024


def in_pieces(rows: np.ndarray, size: int = _ROWS_AT_ONCE) -> list[np.ndarray]:
    """Views, which may be written to."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def stride_for(count: int, most: int) -> int:
    """The shortest stride that takes at most so many of `count` rows."""
    return max(1, math.ceil(count / most))
