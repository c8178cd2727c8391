"""Scoring a model file on labelled photos."""

import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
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

    @property
    def simulated(self) -> bool:
        return self.simulate is not None

    def photo_of(self, outcome: Outcome) -> Photo:
        """The photo as the model saw it."""
        path = outcome.path or ""
        return self.simulate(path, outcome.difficulty or "") if self.simulate else path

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
            difficulty = photos.difficulties[row] if photos.difficulties else None
            truth, path = photos.products[row], photos.paths[row]
            outcomes.append(Outcome(truth, result.product, difficulty, result.status, result.confidence, path))
        if progress:
            progress(row + 1, len(photos))
    if not outcomes:
        raise UserError("None of the photos can be read.")
    return Evaluation(outcomes, skipped, classifier.info.id)
