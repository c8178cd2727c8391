"""Whether a new model is worse than an old one."""

import math
from typing import Any

from retail_uda.evaluation.evaluator import Evaluation


def compare(new: Evaluation, old: Evaluation) -> dict[str, Any]:
    """Two models on the same photos. `worse` is true when the new one loses by more than chance would explain."""
    before = {outcome.path: outcome.right for outcome in old.outcomes}
    changes: dict[str, list[int]] = {}
    for outcome in new.outcomes:
        if outcome.path in before:
            changes.setdefault(outcome.truth, []).append(outcome.right - before[outcome.path])
    products = {
        product: {"images": len(own), "gained": own.count(1), "lost": own.count(-1)} for product, own in changes.items()
    }
    gained, lost = (sum(product[key] for product in products.values()) for key in ("gained", "lost"))
    # Among many products, some lose by chance.
    worse_products = [
        name for name, own in products.items() if _chance(own["lost"], own["gained"]) < 0.05 / len(products)
    ]
    return {
        "model": old.model,
        "accuracy": old.scores["accuracy"],
        "gained": gained,
        "lost": lost,
        "worse": _chance(lost, gained) < 0.05 or bool(worse_products),
        "worse_products": worse_products,
        "products": products,
    }


def _chance(lost: int, gained: int) -> float:
    """The sign test: how often a fair coin would lose at least as many."""
    return (
        sum(math.comb(lost + gained, wins) for wins in range(gained + 1)) / 2 ** (lost + gained) if lost > gained else 1
    )
