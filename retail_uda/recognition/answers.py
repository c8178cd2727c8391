"""What the checkout gets back."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any, Literal

import numpy as np

from retail_uda.recognition.model_file import ModelInfo

Status = Literal["accepted", "unsure", "unknown"]

CANDIDATES = 3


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

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def name_of(product: str, info: ModelInfo) -> str:
    return info.details.get(product, {}).get("name") or product


def answer(probabilities: np.ndarray, familiarity: float, info: ModelInfo, on_sale: Collection[str]) -> Result:
    """Products that are not on sale still compete, so that they are not rung up as their look-alikes."""
    order = np.argsort(-probabilities, kind="stable")
    product, confidences = info.products[order[0]], probabilities * familiarity
    status: Status = "accepted" if confidences[order[0]] >= info.calibration.accept else "unsure"
    if product not in on_sale or familiarity < info.calibration.known:
        status = "unknown"
    offered = islice((column for column in order if info.products[column] in on_sale), CANDIDATES)
    return Result(
        product,
        float(confidences[order[0]]),
        status,
        [Candidate(info.products[at], float(confidences[at]), name_of(info.products[at], info)) for at in offered],
        name_of(product, info),
        info.id,
        {column: value for column, value in info.details.get(product, {}).items() if column != "name"},
    )
