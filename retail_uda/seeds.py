"""Where all of a run's randomness comes from."""

import numpy as np


def seeded(seed: int, purpose: str, *numbers: int) -> np.random.Generator:
    """An independent stream for each purpose and each tuple of numbers."""
    return np.random.default_rng([seed, int.from_bytes(purpose.encode()), *map(int, numbers)])
