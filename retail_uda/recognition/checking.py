"""Whether a crop shows the product that was scanned. A false alarm accuses a customer, so doubt is `unsure`."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from retail_uda.recognition.answers import Result
from retail_uda.recognition.decision import Calibration, Scores

Verdict = Literal["match", "mismatch", "unsure"]

_MISMATCH_GAP = 0.3
_MATCH_PROBABILITY = 0.9


@dataclass(frozen=True)
class Check:
    verdict: Verdict
    product: str
    """The one that was scanned."""
    seen: Result
    """What the model takes the crops for."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def verdict(scores: Scores, scanned: int, calibration: Calibration) -> Verdict:
    """`scores` has one row. A mismatch needs a crop that resembles another product, and not the scanned one at all."""
    [similar], [probabilities], [familiarity] = scores.similar, scores.probabilities, scores.familiarity
    alike = [
        scanned,
        *(column for pair in calibration.twins if scanned in pair for column in pair if column != scanned),
    ]
    if familiarity < calibration.known:
        return "unsure"
    if probabilities[alike].sum() >= _MATCH_PROBABILITY:
        return "match" if familiarity >= 0.5 else "unsure"
    own = similar[alike].max()
    return "mismatch" if own <= calibration.unrelated and similar.max() - own >= _MISMATCH_GAP else "unsure"
