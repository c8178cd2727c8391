"""Difficulty levels for a test set that has none, made with a drawn hand and blur."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from retail_uda.base.cache import SIDE
from retail_uda.base.errors import PhotoError
from retail_uda.base.folders import LEVELS, PhotoSet
from retail_uda.base.photos import Photo, read_square
from retail_uda.inference import Classifier
from retail_uda.inference.evaluation import Evaluation, Progress, evaluate_photos
from retail_uda.synthesis.hands import drawn_hands
from retail_uda.synthesis.levels import LEVEL_OF_DIFFICULTY, Degrader


def evaluate_simulated(classifier: Classifier, photos: PhotoSet, progress: Progress) -> Evaluation:
    degrade = Degrader(drawn_hands(), SIDE)

    def simulate(path: str, level: str) -> Photo:
        try:
            square = read_square(path, SIDE)
        except PhotoError:
            return path  # It fails again where it is counted.
        seed = zlib.crc32(ascii((*Path(path).parts[-2:], level)).encode())
        return degrade(square, LEVEL_OF_DIFFICULTY[level], np.random.default_rng(seed))

    graded = sum((PhotoSet(photos.paths, photos.products, [level] * len(photos)) for level in LEVELS), PhotoSet())
    evaluation = evaluate_photos(classifier, graded, map(simulate, graded.paths, graded.levels), progress)
    return replace(evaluation, simulate=simulate)
