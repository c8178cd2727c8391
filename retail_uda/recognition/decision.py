"""The one rule that turns scores into a status."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

Status = Literal["accepted", "unsure", "unknown"]

SURE = 0.9
"""The confidence at which training's thresholds lie."""
GUESS_TRUST, TWIN_TRUST, GREY_TRUST = 0.5, 0.2, 0.1
LOWEST_ACCEPTED = 0.25
"""Above what a twin can reach, so that no threshold rings one up."""


@dataclass(frozen=True)
class Curve:
    """From similarities to familiarity, for one encoder."""

    midpoint: float
    """The evidence at which familiarity is one half."""
    slope: float
    lead: float
    """How much the best guess's lead over the next product counts, beside its own similarity."""

    def evidence(self, similar: np.ndarray, guesses: np.ndarray) -> np.ndarray:
        is_guess = np.arange(similar.shape[1]) == guesses[:, None]
        own = similar[is_guess]
        return own + self.lead * (own - np.where(is_guess, 0, similar).max(axis=1))

    def familiarity(self, similar: np.ndarray, guesses: np.ndarray) -> np.ndarray:
        return (1 + np.tanh(self.slope / 2 * (self.evidence(similar, guesses) - self.midpoint))) / 2


@dataclass(frozen=True)
class Calibration:
    scale: float
    """Turns similarities into logits."""
    accept: float
    """The lowest confidence that is `accepted`."""
    known: float
    """The lowest familiarity that is not `unknown`."""
    student: Curve
    teacher: Curve | None = None
    teacher_share: float = 0.0
    """The teacher's part in the similarities of a second look."""
    floor: float = LOWEST_ACCEPTED
    """No threshold may lie below this, or things that are no products would be rung up."""
    unrelated: float = 0.0
    """The similarity that a crop has to nearly every product that it does not show, at most."""
    twins: list[list[int]] = field(default_factory=list)
    """Pairs of columns that cannot be told apart."""
    turns: bool = False
    """Whether a crop that the student does not recognise is also tried at each quarter turn."""


class Scores(NamedTuple):
    """What a model makes of some crops, a row each."""

    probabilities: np.ndarray
    familiarity: np.ndarray
    """Whether the crop resembles what the gallery holds."""
    trust: np.ndarray
    """1 where an independent witness vouches for the prototype that it resembles, and less where none does."""
    similar: np.ndarray
    """To each product's nearest prototype."""

    @property
    def confidences(self) -> np.ndarray:
        return self.probabilities * (self.familiarity * self.trust)[:, None]

    def pick(self, rows: np.ndarray) -> Scores:
        return Scores(*(values[rows] for values in self))

    def put(self, rows: np.ndarray, better: Scores) -> None:
        for values, new in zip(self, better, strict=True):
            values[rows] = new

    def fused(self) -> Scores:
        """One row for frames of one item. Clear frames count for more than blurred ones."""
        weights = self.familiarity[None] ** 3 + 1e-9
        weights /= weights.sum()
        return Scores(*(weights @ values for values in self))


def decide(scores: Scores, calibration: Calibration, on_sale: np.ndarray | None = None) -> np.ndarray:
    """Each row's status. `on_sale` has a flag for each column."""
    known = scores.familiarity >= calibration.known
    if on_sale is not None:
        known &= on_sale[scores.probabilities.argmax(axis=1)]
    sure = scores.confidences.max(axis=1) >= calibration.accept
    return np.where(known, np.where(sure, "accepted", "unsure"), "unknown")
