"""The threshold that reaches a precision on labelled crops. No torch."""

import math

import numpy as np

from retail_uda.errors import UserError
from retail_uda.evaluation.evaluator import Evaluation
from retail_uda.recognition.classifier import Classifier

_ODDS = 20
"""A threshold that does not reach the precision passes once in this many times, at most."""
_HOPED_FOR_ERRORS = 0.2


def recalibrate(classifier: Classifier, evaluation: Evaluation, precision: float = 0.98) -> float:
    """Set and return the lowest threshold at which accepted answers reach `precision` on these labelled crops."""
    if not 0.5 <= precision < 1:
        raise UserError(f"The precision should lie from 0.5 to under 1, not {precision}.")
    answered = [outcome for outcome in evaluation.outcomes + evaluation.off_sale if outcome.status != "unknown"]
    confidences, right = np.array([o.confidence for o in answered]), np.array([o.right for o in answered])
    if (threshold := lowest_safe_confidence(confidences, right, precision)) is None:
        for_right, for_wrong = _evidence(precision)
        raise UserError(
            f"No threshold shows a precision of {precision:.1%} on these {len(evaluation.outcomes)} photos. That takes "
            f"{math.ceil(math.log(_ODDS) / for_right)} right answers, and {math.ceil(-for_wrong / for_right)} more "
            "for each wrong one."
        )
    # The crops show products alone, and say nothing of how low non-products score.
    threshold = max(threshold, classifier.info.calibration.floor)
    classifier.products.set_threshold(threshold)
    return threshold


def lowest_safe_confidence(confidences: np.ndarray, right: np.ndarray, precision: float) -> float | None:
    """The lowest threshold above which answers reach `precision`, at 95% confidence.

    It is a likelihood ratio, whose bound holds for all thresholds at once (Ville's inequality). A binomial bound
    holds for one threshold only, and not for the best of many.
    """
    order = np.argsort(-confidences, kind="stable")
    ranked = confidences[order]
    reached = np.cumsum(np.where(right[order], *_evidence(precision))) >= math.log(_ODDS)
    # A threshold cannot part equal confidences.
    reached[:-1] &= ranked[:-1] > ranked[1:]
    return float(ranked[reached][-1]) if reached.any() else None


def _evidence(precision: float) -> tuple[float, float]:
    """What a right answer and a wrong one add to the log odds that errors are rarer than `precision` allows."""
    return math.log((1 - _HOPED_FOR_ERRORS * (1 - precision)) / precision), math.log(_HOPED_FOR_ERRORS)
