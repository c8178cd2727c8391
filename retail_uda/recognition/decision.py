"""The one rule that turns scores into a status."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

Status = Literal["accepted", "unsure", "unknown"]


@dataclass(frozen=True)
class Calibration:
    """From an embedding's similarities to an answer."""

    scale: float
    """Turns similarities to the prototypes into logits."""
    midpoint: float
    """The evidence at which familiarity is one half."""
    slope: float
    accept: float
    """The lowest confidence that is `accepted`."""
    known: float
    """The lowest familiarity that is not `unknown`."""


class Scores(NamedTuple):
    """What a model makes of some crops, a row each."""

    probabilities: np.ndarray
    familiarity: np.ndarray

    @property
    def confidences(self) -> np.ndarray:
        return self.probabilities * self.familiarity[:, None]

    def fused(self) -> "Scores":
        """One row for frames of one item. Clear frames count for more than blurred ones."""
        weights = self.familiarity[None] ** 3 + 1e-9
        weights /= weights.sum()
        return Scores(weights @ self.probabilities, weights @ self.familiarity)


def decide(scores: Scores, calibration: Calibration, on_sale: np.ndarray | None = None) -> np.ndarray:
    """Each row's status. `on_sale` has a flag for each column."""
    known = scores.familiarity >= calibration.known
    if on_sale is not None:
        known &= on_sale[scores.probabilities.argmax(axis=1)]
    sure = scores.confidences.max(axis=1) >= calibration.accept
    return np.where(known, np.where(sure, "accepted", "unsure"), "unknown")
