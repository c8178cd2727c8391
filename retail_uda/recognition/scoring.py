"""From embeddings to probabilities and familiarity.

Written once for NumPy and torch, named by `xp`, so that the graph and the library cannot drift apart.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from retail_uda.photos.reading import Pixels
from retail_uda.recognition.decision import Calibration, Scores
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.runtime import Runtime


def score_crops(runtime: Runtime, info: ModelInfo, squares: Sequence[Pixels]) -> Scores:
    """Score crops against `info`, which is the model's range with the shop's changes."""
    probabilities, embeddings, familiarities = runtime.run(np.stack(squares))
    if info.gallery is runtime.info.gallery:
        return Scores(probabilities, familiarities)
    similar = info.gallery.similarities(embeddings)
    probabilities = softmax(np, similar * info.calibration.scale)
    return Scores(probabilities, familiarity(np, similar, probabilities, info.calibration))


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
