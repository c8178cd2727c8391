"""The one set of scores, for training, `evaluate` and the app."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a model said about one labelled photo."""

    truth: str
    product: str
    difficulty: str | None = None
    status: str | None = None
    confidence: float | None = None
    path: str | None = None

    @property
    def right(self) -> bool:
        return self.truth == self.product


def score(outcomes: Sequence[Outcome], off_sale: Sequence[Outcome] = ()) -> dict[str, Any]:
    """Figures from 0 to 1, overall and under `levels` where the photos have them.

    The photos of products that are `off_sale` count only against the precision, and have figures of their own.

    >>> score([Outcome("tea", "tea"), Outcome("tea", "tea"), Outcome("jam", "tea")])["mean_class_accuracy"]
    0.5
    """
    scores = _score_group(outcomes, off_sale)
    if off_sale:
        products = sorted({outcome.truth for outcome in off_sale})
        by_product = {name: _statuses([o for o in off_sale if o.truth == name]) for name in products}
        scores["off_sale"] = _statuses(off_sale) | {"products": by_product}
    if difficulties := dict.fromkeys(outcome.difficulty for outcome in outcomes if outcome.difficulty):
        scores["levels"] = {
            difficulty: _score_group(
                *([o for o in group if o.difficulty == difficulty] for group in (outcomes, off_sale))
            )
            for difficulty in difficulties
        }
    return scores


def confusions(outcomes: Sequence[Outcome], most: int = 10) -> list[tuple[str, str, int]]:
    """The commonest mistakes, as (true product, product answered, count)."""
    pairs = Counter((outcome.truth, outcome.product) for outcome in outcomes if not outcome.right)
    return [(truth, product, count) for (truth, product), count in pairs.most_common(most)]


def _statuses(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    counts = Counter(outcome.status for outcome in outcomes)
    return {"images": len(outcomes)} | {status: counts[status] for status in ("unknown", "unsure", "accepted")}


def _score_group(outcomes: Sequence[Outcome], off_sale: Sequence[Outcome]) -> dict[str, Any]:
    seen = Counter(outcome.truth for outcome in outcomes)
    right = Counter(outcome.truth for outcome in outcomes if outcome.right)
    products = {name: {"images": seen[name], "accuracy": right[name] / seen[name]} for name in sorted(seen)}
    scores: dict[str, Any] = {
        "images": len(outcomes),
        "accuracy": right.total() / len(outcomes),
        "mean_class_accuracy": sum(product["accuracy"] for product in products.values()) / len(products),
    }
    if outcomes[0].status:
        accepted = [outcome.right for outcome in outcomes if outcome.status == "accepted"]
        scores["coverage"] = len(accepted) / len(outcomes)
        accepted += [False for outcome in off_sale if outcome.status == "accepted"]
        scores["precision"] = sum(accepted) / len(accepted) if accepted else None
    return scores | {"products": products}
