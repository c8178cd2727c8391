"""Difficulty levels for a test set that has none, made with a drawn hand and blur."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from retail_uda.errors import PhotoError
from retail_uda.evaluation.evaluator import Evaluation, Progress, evaluate_photos
from retail_uda.photos.cache import SIDE
from retail_uda.photos.folders import DIFFICULTIES, PhotoSet
from retail_uda.photos.reading import Photo, read_square
from retail_uda.photos.synthesis.hands import drawn_hands
from retail_uda.photos.synthesis.levels import LEVEL_OF_DIFFICULTY, Degrader
from retail_uda.recognition.classifier import Classifier


def evaluate_simulated(classifier: Classifier, photos: PhotoSet, progress: Progress) -> Evaluation:
    degrade = Degrader(drawn_hands(), SIDE)

    def simulate(path: str, difficulty: str) -> Photo:
        try:
            square = read_square(path, SIDE)
        except PhotoError:
            return path  # It fails again where it is counted.
        seed = zlib.crc32(ascii((*Path(path).parts[-2:], difficulty)).encode())
        return degrade(square, LEVEL_OF_DIFFICULTY[difficulty], np.random.default_rng(seed))

    graded = sum(
        (PhotoSet(photos.paths, photos.products, [difficulty] * len(photos)) for difficulty in DIFFICULTIES), PhotoSet()
    )
    evaluation = evaluate_photos(
        classifier, graded, map(simulate, graded.paths, graded.difficulties, strict=True), progress
    )
    return replace(evaluation, simulate=simulate)
