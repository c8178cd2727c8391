"""Whether a new model is worse than an old one."""

import math
from statistics import fmean
from typing import Any

from retail_uda.errors import UserError
from retail_uda.evaluation.evaluator import Evaluation


def compare(new: Evaluation, old: Evaluation) -> dict[str, Any]:
    """Two models on the same photos. `worse` is true when the new one loses by more than chance would explain.

    Only the products that both sell are compared.
    """
    before = {outcome.path: outcome.right for outcome in old.outcomes if outcome.truth not in old.missing}
    changes: dict[str, list[int]] = {}
    for outcome in new.outcomes:
        if outcome.path in before and outcome.truth not in new.missing:
            changes.setdefault(outcome.truth, []).append(outcome.right - before[outcome.path])
    if not changes:
        raise UserError("The two models have none of these photos' products in common.")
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
        "accuracy": fmean(
            before[outcome.path] for outcome in new.outcomes if outcome.truth in changes and outcome.path in before
        ),
        "added": sorted({outcome.truth for outcome in new.outcomes}.difference(changes)),
        "dropped": sorted({o.truth for o in old.outcomes}.difference(changes, old.missing)),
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
