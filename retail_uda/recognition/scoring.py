"""From embeddings to probabilities and familiarity.

Written once for NumPy and torch, named by `xp`, so that the graph and the library cannot drift apart.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from retail_uda.recognition.model_file import Calibration


def prototype_table(prototype_products: Sequence[int]) -> np.ndarray:
    """Each product's rows among the prototypes, repeated to one length."""
    rows: list[list[int]] = [[] for _ in range(max(prototype_products) + 1)]
    for row, product in enumerate(prototype_products):
        rows[product].append(row)
    most = max(map(len, rows))
    return np.array([(own * most)[:most] for own in rows])


def similarities(xp: ModuleType, embeddings: Any, prototypes: Any, table: Any) -> Any:
    """The cosine to each product's nearest prototype."""
    return xp.amax((embeddings @ prototypes.T)[:, table], axis=2)


def softmax(xp: ModuleType, logits: Any) -> Any:
    powers = xp.exp(logits - xp.amax(logits, axis=1, keepdims=True))
    return powers / xp.sum(powers, axis=1, keepdims=True)


def evidence(xp: ModuleType, similar: Any, scores: Any) -> Any:
    """The best guess's similarity plus its lead over the next. A stranger resembles several products a little."""
    best = scores >= xp.amax(scores, axis=1, keepdims=True)
    own = xp.amax(xp.where(best, similar, -1.0), axis=1)
    return 2 * own - xp.amax(xp.where(best, 0.0, similar), axis=1)


def familiarity(xp: ModuleType, similar: Any, probabilities: Any, calibration: Calibration) -> Any:
    """How likely it is that the photo shows a known product at all."""
    return (1 + xp.tanh(calibration.slope / 2 * (evidence(xp, similar, probabilities) - calibration.midpoint))) / 2
