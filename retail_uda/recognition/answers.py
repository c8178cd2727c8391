"""What the checkout gets back."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from retail_uda.recognition.decision import GREY_TRUST, Scores, Status, decide
from retail_uda.recognition.model_file import ModelInfo

CANDIDATES = 3
GREY_CAMERA = (
    "This photo has no colour, and the model learnt from colour photos, so it is never rung up. "
    "Use a colour camera, or train on this camera's crops."
)


@dataclass(frozen=True)
class Candidate:
    product: str
    confidence: float
    name: str


@dataclass(frozen=True)
class Result:
    product: str
    """Always the best guess, whatever the status."""
    confidence: float
    status: Status
    """`accepted`: safe to ring up. `unsure`: offer the candidates. `unknown`: not a product that is on sale."""
    candidates: list[Candidate]
    """The likeliest products on sale, best first."""
    name: str
    model: str
    details: dict[str, str] = field(default_factory=dict)
    """The product's other columns in `products.csv`."""
    note: str = ""
    """What is wrong with the photo, in words. Usually empty."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def name_of(product: str, info: ModelInfo) -> str:
    return info.details.get(product, {}).get("name") or product


def details_of(product: str, info: ModelInfo) -> dict[str, str]:
    return {column: value for column, value in info.details.get(product, {}).items() if column != "name"}


def answers(scores: Scores, info: ModelInfo, on_sale: np.ndarray) -> list[Result]:
    """Products that are not on sale still compete, so that they are not rung up as their look-alikes."""

    def candidate(column: int, confidences: np.ndarray) -> Candidate:
        return Candidate(info.products[column], float(confidences[column]), name_of(info.products[column], info))

    results = []
    rows = zip(
        scores.probabilities,
        scores.confidences,
        scores.trust,
        decide(scores, info.calibration, on_sale).tolist(),
        strict=True,
    )
    for probabilities, confidences, trust, status in rows:
        best = candidate(int(probabilities.argmax()), confidences)
        offered = [candidate(column, confidences) for column in _likeliest(probabilities, on_sale)]
        details, note = details_of(best.product, info), GREY_CAMERA if trust < 1.5 * GREY_TRUST else ""
        results.append(Result(best.product, best.confidence, status, offered, best.name, info.id, details, note))
    return results


def _likeliest(probabilities: np.ndarray, on_sale: np.ndarray) -> Iterator[int]:
    """Sorting a supermarket's range would take a tenth of an answer's time."""
    left = np.where(on_sale, probabilities, -1)
    for _ in range(min(CANDIDATES, int(np.count_nonzero(on_sale)))):
        yield (column := int(left.argmax()))
        left[column] = -1
