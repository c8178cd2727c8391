"""The threshold that reaches a precision on labelled crops. No torch."""

import math

import numpy as np

from retail_uda.errors import UserError
from retail_uda.evaluation.evaluator import Evaluation
from retail_uda.recognition.classifier import Classifier

_LOWEST_ACCEPTED = 0.25


def recalibrate(classifier: Classifier, evaluation: Evaluation, precision: float = 0.98) -> float:
    """Set and return the lowest threshold at which accepted answers reach `precision` on these labelled crops."""
    if not 0.5 <= precision < 1:
        raise UserError(f"The precision should lie from 0.5 to under 1, not {precision}.")
    answered = [outcome for outcome in evaluation.outcomes + evaluation.off_sale if outcome.status != "unknown"]
    confidences, right = np.array([o.confidence for o in answered]), np.array([o.right for o in answered])
    if (threshold := lowest_safe_confidence(confidences, right, precision)) is None:
        raise UserError(
            f"No threshold shows a precision of {precision:.1%} on these {len(evaluation.outcomes)} photos. That takes "
            f"at least {math.ceil(precision / (1 - precision))} right answers for each wrong one, and as many again."
        )
    # The crops show products alone, and say nothing of how low non-products score.
    threshold = max(threshold, _LOWEST_ACCEPTED)
    classifier.products.set_threshold(threshold)
    return threshold


def lowest_safe_confidence(confidences: np.ndarray, right: np.ndarray, precision: float) -> float | None:
    """The lowest threshold above which answers reach `precision`, counting one unseen mistake against them."""
    order = np.argsort(-confidences, kind="stable")
    ranked, answers = confidences[order], np.arange(1, len(order) + 1)
    reached = np.cumsum(right[order]) >= precision * (answers + 1)
    # A threshold cannot part equal confidences.
    reached[:-1] &= ranked[:-1] > ranked[1:]
    return float(ranked[reached][-1]) if reached.any() else None
