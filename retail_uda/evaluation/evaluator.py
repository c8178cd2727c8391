"""Scoring a model file on labelled photos."""

import logging
import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from retail_uda.errors import PhotoError, UserError
from retail_uda.evaluation.metrics import Outcome, score
from retail_uda.photos.folders import PhotoSet, read_test_set
from retail_uda.photos.reading import Photo
from retail_uda.recognition.classifier import Classifier

Progress = Callable[[int, int], object]
"""Told how many photos are done, and how many there are."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    outcomes: list[Outcome]
    skipped: list[str]
    model: str
    simulate: Callable[[str, str], Photo] | None = None
    """Where the difficulties are simulated: makes a photo harder, given its path and a difficulty."""
    off_sale: list[Outcome] = field(default_factory=list)
    """The photos of removed and dropped products, for which the one right answer is a refusal."""
    missing: frozenset[str] = frozenset()
    """Products that the model lacks, whose photos count as mistakes."""

    @property
    def simulated(self) -> bool:
        return self.simulate is not None

    def photo_of(self, outcome: Outcome) -> Photo:
        """The photo as the model saw it."""
        path = outcome.path or ""
        return self.simulate(path, outcome.difficulty or "") if self.simulate else path

    @property
    def scores(self) -> dict[str, Any]:
        return score(self.outcomes, self.off_sale) | {"skipped": len(self.skipped), "model": self.model}


def evaluate(
    classifier: Classifier,
    folder: str | os.PathLike[str],
    progress: Progress | None = None,
    *,
    allow_missing: bool = False,
    dropped: Collection[str] = (),
) -> Evaluation:
    """Score a folder of product folders, or of difficulty levels that hold those.

    A product that the model lacks is refused, unless `allow_missing` counts its photos as mistakes. Removed products,
    and those that you name as `dropped`, are scored apart, by whether they are refused.

    >>> evaluate(Classifier("run/model.onnx"), "test").scores["accuracy"]  # doctest: +SKIP
    0.97
    """
    photos = read_test_set(Path(folder), [*classifier.info.products, *dropped], allow_missing)
    return evaluate_photos(classifier, photos, photos.paths, progress, dropped)


def evaluate_photos(
    classifier: Classifier,
    photos: PhotoSet,
    contents: Iterable[Photo],
    progress: Progress | None = None,
    dropped: Collection[str] = (),
) -> Evaluation:
    known = set(classifier.info.products)
    on_sale = classifier.products.range_of().difference(classifier.info.removed) & known
    off_sale = known.union(dropped) - on_sale
    outcomes, refusable, skipped = list[Outcome](), list[Outcome](), []
    for row, result in enumerate(classifier.stream(contents)):
        if isinstance(result, PhotoError):
            log.warning("Skipped. %s", result)
            skipped.append(str(result))
        else:
            difficulty = photos.difficulties[row] if photos.difficulties else None
            truth, path = photos.products[row], photos.paths[row]
            outcome = Outcome(truth, result.product, difficulty, result.status, result.confidence, path)
            (refusable if truth in off_sale else outcomes).append(outcome)
        if progress:
            progress(row + 1, len(photos))
    if not outcomes:
        raise UserError(
            "None of the photos shows a product on sale." if refusable else "None of the photos can be read."
        )
    missing = frozenset(photos.products) - known - off_sale
    return Evaluation(outcomes, skipped, classifier.info.id, off_sale=refusable, missing=missing)
