"""After the last step: prototypes, confidence and thresholds, from synthetic views and the model's own labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional

from retail_uda.calibration.precision import lowest_safe_confidence
from retail_uda.config.settings import Settings
from retail_uda.models.heads import class_directions
from retail_uda.models.network import Network
from retail_uda.models.recogniser import Readout
from retail_uda.photos.reading import Pixels
from retail_uda.photos.synthesis import Level
from retail_uda.photos.synthesis.painter import Painter
from retail_uda.photos.synthesis.strangers import non_product, other_flavour
from retail_uda.photos.training_data import TrainingData
from retail_uda.recognition import scoring
from retail_uda.recognition.decision import Calibration
from retail_uda.seeds import seeded
from retail_uda.training.distributed import DistributedContext

_LEVELS: tuple[Level, ...] = ("O", "O", "O", "E", "M", "H")
_MOST_CROPS = 1500
_STRANGERS = 192
_PRECISION = 0.99
# Synthetic views are easier than real crops, and drawn strangers less varied than real ones.
_LOWEST_ACCEPTED = 0.9


@dataclass(frozen=True)
class Views:
    descriptors: Tensor
    labels: Tensor

    def __add__(self, other: "Views") -> "Views":
        return Views(torch.cat([self.descriptors, other.descriptors]), torch.cat([self.labels, other.labels]))


class Calibrator:
    def __init__(self, network: Network, data: TrainingData, settings: Settings, context: DistributedContext) -> None:
        self.network, self.data, self.settings, self.context = network.eval(), data, settings, context
        self.painter = Painter(data, settings.model.side)

    @staticmethod
    def image_count(data: TrainingData) -> int:
        """About how many images a calibration passes through the network."""
        scenes = len(data.products) * _scenes_per_product(data) * 3 // 2
        return scenes + min(data.crop_count, _MOST_CROPS) + 2 * _STRANGERS

    def calibrate(self, crop_labels: Tensor) -> tuple[Readout, Tensor]:
        """The readout, and how often fresh scenes of each product (rows) were taken for each product (columns)."""
        classes, each = len(self.data.products), _scenes_per_product(self.data)
        rows = seeded(self.settings.seed, "calibration").permutation(np.flatnonzero(crop_labels >= 0))[:_MOST_CROPS]
        held_out = len(rows) // 5
        fitted = self._scenes("fit", each) + self._crops(rows[held_out:], crop_labels)
        scenes = self._scenes("check", each // 2)
        # Thresholds need views that the prototypes were not fitted to.
        checked = scenes + self._crops(rows[:held_out], crop_labels)
        centre, whitening = _whiten(fitted, classes)
        prototypes = class_directions((fitted.descriptors - centre) @ whitening, fitted.labels, classes)

        def similarities(descriptors: Tensor) -> Tensor:
            return functional.normalize((descriptors - centre) @ whitening) @ prototypes.T

        similar = similarities(checked.descriptors)
        scale, head_scale = _best_scale(similar, checked.labels, 4, 64), None
        logits = similar * scale
        if self.settings.model.head != "cosine":
            with torch.no_grad():
                logits = self.network.logits_of(checked.descriptors.to(self.context.device)).cpu()
            head_scale = _best_scale(logits, checked.labels, 0.25, 4)
            logits *= head_scale
        flavours, non_products = (similarities(self._strangers(flavours)) for flavours in (True, False))
        calibration = _thresholds(scale, similar, logits.softmax(1), checked.labels, flavours, non_products)
        answers = scenes.labels * classes + logits[: len(scenes.labels)].argmax(1)
        confusion = answers.bincount(minlength=classes**2).view(classes, classes) / (each // 2)
        return Readout(centre, whitening, prototypes, list(range(classes)), calibration, head_scale), confusion

    def _scenes(self, purpose: str, each: int) -> Views:
        labels = torch.arange(len(self.data.products)).repeat(each)
        return Views(
            self._descriptors(purpose, len(labels), lambda n, rng: self.painter.product(int(labels[n]), rng)), labels
        )

    def _crops(self, rows: np.ndarray, crop_labels: Tensor) -> Views:
        return Views(
            self._descriptors("crops", len(rows), lambda n, rng: self.painter.crop(rows[n], rng)), crop_labels[rows]
        )

    def _strangers(self, flavours: bool) -> Tensor:
        def paint(_: int, rng: np.random.Generator) -> Pixels:
            pack = flavours and other_flavour(self.data.cut_out(int(rng.integers(len(self.data.source)))), rng)
            return self.painter.scene(pack, rng) if pack else non_product(self.painter.side, rng)

        return self._descriptors(f"strangers {flavours}", _STRANGERS, paint)

    def _descriptors(self, purpose: str, count: int, paint: Callable[[int, np.random.Generator], Pixels]) -> Tensor:
        def degraded(number: int) -> Pixels:
            rng = seeded(self.settings.seed, purpose, number)
            return self.painter.degrade(paint(number, rng), _LEVELS, rng)

        return self.context.map_images(self.network.descriptors, degraded, count)


def _scenes_per_product(data: TrainingData) -> int:
    return int(np.clip(1200 // len(data.products), 12, 32))


def _whiten(views: Views, classes: int) -> tuple[Tensor, Tensor]:
    """The centre and the map under which one product's views spread alike in every direction."""
    count, width = views.descriptors.shape
    # The description's four parts come from different depths, and differ in size.
    units = views.descriptors.std(0).view(4, -1).mean(1).clamp_min(1e-6).repeat_interleave(width // 4)
    scaled = views.descriptors / units
    means = scaled.new_zeros(classes, width).index_add(0, views.labels, scaled) / views.labels.bincount()[:, None]
    residuals = scaled - means[views.labels]
    spreads, directions = torch.linalg.eigh((residuals.T @ residuals / count).double())
    # The fewer views there are for each dimension, the less their smallest spreads can be trusted.
    floor = (0.02 + 0.05 * (width / count) ** 2) * spreads.mean() + 1e-9
    return means.mean(0) * units, (directions / (spreads + floor).sqrt()).float() / units[:, None]


def _best_scale(scores: Tensor, labels: Tensor, lowest: float, highest: float) -> float:
    scales = np.geomspace(lowest, highest, 25).tolist()
    return min(scales, key=lambda scale: float(functional.cross_entropy(scores * scale, labels)))


def _thresholds(
    scale: float, similar: Tensor, probabilities: Tensor, labels: Tensor, flavours: Tensor, non_products: Tensor
) -> Calibration:
    right = probabilities.argmax(1) == labels
    known = scoring.evidence(torch, similar, probabilities)
    flavour, nothing = (scoring.evidence(torch, stranger, stranger) for stranger in (flavours, non_products))
    is_known = torch.arange(len(known) + len(flavour) + len(nothing)) < len(known)
    fit = LogisticRegression(C=10, class_weight="balanced").fit(torch.cat([known, flavour, nothing])[:, None], is_known)
    slope = max(float(fit.coef_[0, 0]), 1.0)
    curve = Calibration(scale, -float(fit.intercept_[0]) / slope, slope, accept=1.0, known=0.0)
    confidences = probabilities.amax(1) * scoring.familiarity(torch, similar, probabilities, curve)
    # A small range has too few views to show the whole precision, even with every one right.
    precise = lowest_safe_confidence(confidences.numpy(), right.numpy(), min(_PRECISION, 1 - 3 / len(right)))
    unfamiliar = scoring.familiarity(torch, non_products, non_products, curve)
    accept = max(_LOWEST_ACCEPTED, 1.0 if precise is None else precise, float(unfamiliar.max()))
    return replace(curve, accept=accept, known=min(float(unfamiliar.quantile(0.99)), 0.5))
