"""Scoring a model file on labelled photos, comparing two, and setting a threshold from them."""

import logging
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from retail_uda.base.errors import PhotoError, UserError
from retail_uda.base.folders import PhotoSet, read_test_set
from retail_uda.base.metrics import Outcome, score
from retail_uda.base.photos import Photo
from retail_uda.base.scoring import lowest_safe_confidence
from retail_uda.inference.classifier import Classifier

Progress = Callable[[int, int], object]
"""Told how many photos are done, and how many there are."""

_LOWEST_ACCEPTED = 0.25
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    outcomes: list[Outcome]
    skipped: list[str]
    model: str
    simulate: Callable[[str, str], Photo] | None = None
    """Where the levels are simulated: makes a photo harder, given its path and a level."""

    @property
    def simulated(self) -> bool:
        return self.simulate is not None

    def photo_of(self, outcome: Outcome) -> Photo:
        """The photo as the model saw it."""
        path = outcome.path or ""
        return self.simulate(path, outcome.level or "") if self.simulate else path

    @property
    def scores(self) -> dict[str, Any]:
        return score(self.outcomes) | {"skipped": len(self.skipped), "model": self.model}


def evaluate(
    classifier: Classifier,
    folder: str | os.PathLike[str],
    progress: Progress | None = None,
    *,
    allow_missing: bool = False,
) -> Evaluation:
    """Score a folder of product folders, or of difficulty levels that hold those.

    A product that the model lacks is refused, unless `allow_missing` counts its photos as mistakes.

    >>> evaluate(Classifier("run/model.onnx"), "test").scores["accuracy"]  # doctest: +SKIP
    0.97
    """
    photos = read_test_set(Path(folder), classifier.info.products, allow_missing)
    return evaluate_photos(classifier, photos, photos.paths, progress)


def evaluate_photos(
    classifier: Classifier, photos: PhotoSet, contents: Iterable[Photo], progress: Progress | None = None
) -> Evaluation:
    outcomes, skipped = [], []
    for row, result in enumerate(classifier.stream(contents)):
        if isinstance(result, PhotoError):
            log.warning("Skipped. %s", result)
            skipped.append(str(result))
        else:
            level = photos.levels[row] if photos.levels else None
            truth, path = photos.products[row], photos.paths[row]
            outcomes.append(Outcome(truth, result.product, level, result.status, result.confidence, path))
        if progress:
            progress(row + 1, len(photos))
    if not outcomes:
        raise UserError("None of the photos can be read.")
    return Evaluation(outcomes, skipped, classifier.info.id)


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


def recalibrate(classifier: Classifier, evaluation: Evaluation, precision: float = 0.98) -> float:
    """Set and return the lowest threshold at which accepted answers reach `precision` on these labelled crops."""
    if not 0.5 <= precision < 1:
        raise UserError(f"The precision should lie from 0.5 to under 1, not {precision}.")
    answered = [outcome for outcome in evaluation.outcomes if outcome.status != "unknown"]
    confidences, right = np.array([o.confidence for o in answered]), np.array([o.right for o in answered])
    if (threshold := lowest_safe_confidence(confidences, right, precision)) is None:
        raise UserError(
            f"No threshold shows a precision of {precision:.1%} on these {len(evaluation.outcomes)} photos. That takes "
            f"at least {math.ceil(precision / (1 - precision))} right answers for each wrong one, and as many again."
        )
    # The crops show products alone, and say nothing of how low non-products score.
    threshold = max(threshold, _LOWEST_ACCEPTED)
    with classifier.shop.changing() as state:
        state.accept[evaluation.model] = threshold
    return threshold


def _chance(lost: int, gained: int) -> float:
    """The sign test: how often a fair coin would lose at least as many."""
    return (
        sum(math.comb(lost + gained, wins) for wins in range(gained + 1)) / 2 ** (lost + gained) if lost > gained else 1
    )
