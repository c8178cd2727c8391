"""Composed films of drawn packs, and a stand-in for a model that goes by a pack's colours."""

from functools import cache

import cv2
import numpy as np

from benchmarks.composer import Actor, Film, opaque
from retail_uda import Candidate, Result
from retail_uda.demo.packs import draw_pack
from retail_uda.photos.synthesis.hands import drawn_hands

PACKS = {"juice": 0, "look-alike": 1, "yoghurt": 8, "stranger": 28}


@cache
def face(product):
    return np.asarray(draw_pack(PACKS[product]).face)


def counter(keyboard=False):
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 25, (180, 320, 1)), (0, 0), 8, sigmaY=1)
    pixels = np.clip(grain[..., None] + (150, 150, 155), 0, 255).astype(np.uint8)
    if keyboard:
        pixels[50:130, 70:260] = 25
        for top in range(54, 120, 15):
            for left in range(74 + top % 4, 245, 15):
                pixels[top : top + 11, left : left + 11] = 95
    return pixels


def pack(product, *path, size=0.36):
    """`path` has seconds, x and y."""
    return Actor(opaque(face(product)), size, [(*step, 0) for step in path], product)


def crossing(product, start, y=0.5, seconds=1.2, size=0.36):
    return pack(product, (start, -0.15, y), (start + seconds, 1.15, y), size=size)


def lying(product, start, end, x=0.5, y=0.5):
    return pack(product, (start, x, y), (end, x, y))


def hand(number, *path):
    """Its wrist points down."""
    return Actor(drawn_hands()[number], 0.4, [(*step, 0) for step in path], arm=1.5)


def film(seconds, *actors, keyboard=False):
    return Film(counter(keyboard), seconds, list(actors))


def colours(pixels):
    pixels = cv2.resize(pixels, (48, 48), interpolation=cv2.INTER_NEAREST)
    counts = cv2.calcHist([cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB)], [1, 2], None, [24, 24], [32, 224] * 2)
    return cv2.GaussianBlur(counts, (3, 3), 0.8) / counts.sum()


class ByColour:
    """Answers as `Classifier` does, and counts the crops that it was shown."""

    def __init__(self):
        self.known = {product: colours(face(product)) for product in PACKS if product != "stranger"}
        self.shown = 0

    def predict(self, crops, only=None, quick=False):
        self.shown += len(crops)
        return [self.answer(colours(crop)) for crop in crops]

    def answer(self, seen):
        shared = {product: float(np.minimum(seen, own).sum()) for product, own in self.known.items()}
        (best, first), (_, second), *_ = sorted(shared.items(), key=lambda pair: -pair[1])
        status = "unknown" if first < 0.5 else "accepted" if first > second + 0.05 else "unsure"
        confidence = 0.9 if status == "accepted" else 0.3
        return Result(best, confidence, status, [Candidate(best, confidence, best)], best, "by-colour")
