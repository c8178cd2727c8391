"""Rule-based synthesis (Jang et al., section 4.3): a hand, motion blur, noise and padding, at graded strengths."""

import threading
from dataclasses import dataclass
from typing import Any

import albumentations
import cv2
import numpy as np

from retail_uda.photos.reading import Pixels
from retail_uda.photos.synthesis import Level
from retail_uda.photos.synthesis.hands import paste_hand


@dataclass(frozen=True)
class Strength:
    """Ranges to draw from. Lengths are shares of the image's side."""

    hand_width: tuple[float, float]
    hand_reach: tuple[float, float]
    blur: tuple[float, float]
    resolution: tuple[float, float]
    noise: tuple[float, float]
    padded: bool = False


_MEDIUM = ((0.45, 0.65), (0.4, 0.65), (0.03, 0.07), (0.5, 0.7), (0.005, 0.015))
STRENGTHS: dict[Level, Strength] = {
    "E": Strength((0.35, 0.5), (0.25, 0.5), (0.01, 0.03), (0.8, 1.0), (0.0, 0.01)),
    "M": Strength(*_MEDIUM),
    "MP": Strength(*_MEDIUM, padded=True),
    "H": Strength((0.55, 0.8), (0.5, 0.8), (0.07, 0.13), (0.35, 0.5), (0.005, 0.02)),
}
LEVEL_OF_DIFFICULTY: dict[str, Level] = {"easy": "E", "medium": "M", "hard": "H"}


class PasteHand(albumentations.ImageOnlyTransform):
    def __init__(self, hands: list[Pixels], strength: Strength) -> None:
        super().__init__(p=1)
        self.hands, self.strength = hands, strength

    def apply(self, img: Pixels, **params: Any) -> Pixels:
        rng, strength = self.random_generator, self.strength
        hand = self.hands[rng.integers(len(self.hands))]
        return paste_hand(img, hand, rng, rng.uniform(*strength.hand_width), rng.uniform(*strength.hand_reach))


class Degrader(threading.local):
    """Makes square photos of one size look as if a checkout camera had taken them.

    Each thread has pipelines of its own, since they hold the seed.
    """

    def __init__(self, hands: list[Pixels], side: int) -> None:
        self._pipelines = {level: _pipeline(strength, hands, side) for level, strength in STRENGTHS.items()}

    def __call__(self, image: Pixels, level: Level, rng: np.random.Generator) -> Pixels:
        if level == "O":
            return image
        pipeline = self._pipelines[level]
        # Seeded for every image, since forked loader processes would otherwise repeat each other.
        seed = int(rng.integers(2**31))
        pipeline.set_random_seed(seed)
        for place, transform in enumerate(pipeline.transforms):
            transform.set_random_seed(seed + place)
        cv2.setRNGSeed(seed)
        return pipeline(image=image)["image"]


def _pipeline(strength: Strength, hands: list[Pixels], side: int) -> albumentations.Compose:
    shortest, longest = (max(3, round(share * side) | 1) for share in strength.blur)
    transforms = [
        PasteHand(hands, strength),
        albumentations.MotionBlur((shortest, longest), allow_shifted=False, direction_range=(0, 0), p=1),
        albumentations.Downscale(strength.resolution, {"downscale": cv2.INTER_AREA, "upscale": cv2.INTER_LINEAR}, p=1),
        albumentations.GaussNoise(strength.noise, noise_scale_factor=0.5, p=1),
    ]
    if strength.padded:
        transforms.append(albumentations.Affine(scale=(0.7, 0.9), translate_percent=(-0.05, 0.05), fill=0, p=1))
    return albumentations.Compose(transforms)
