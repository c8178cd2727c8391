"""Scoring labelled photos during a run. The figures are logged, and nothing else reads them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from retail_uda.config.settings import Settings
from retail_uda.evaluation.metrics import Outcome, score
from retail_uda.labelling.teacher import Teacher
from retail_uda.models.network import Network
from retail_uda.models.readout import Readout
from retail_uda.photos.cache import PhotoCache
from retail_uda.photos.reading import Pixels
from retail_uda.photos.synthesis.scenes import resize
from retail_uda.recognition.scoring import score_embeddings
from retail_uda.training import views
from retail_uda.training.distributed import DistributedContext

Predict = Callable[[Tensor, Callable[[int], Pixels] | None], Tensor]
"""Probabilities from test views and, unless those are shuffled, a way to get each one's own pixels."""

_NEGATIVE_TILE = 32


def by_head(network: Network) -> Predict:
    return lambda images, _: network.eval()(images).logits.softmax(1)


def by_readout(network: Network, readout: Readout, teacher: Teacher | None) -> Predict:
    """As the exported model answers upright photos. Shuffled ones probe the student, and skip the teacher."""

    def predict(images: Tensor, pixels_of: Callable[[int], Pixels] | None) -> Tensor:
        descriptors = network.eval().descriptors(images)
        if readout.head_scale:
            return (network.logits_of(descriptors) * readout.head_scale).softmax(1)

        def ask_teacher(rows: np.ndarray) -> np.ndarray:
            assert teacher and readout.teacher and pixels_of
            return readout.teacher(teacher.glance([resize(pixels_of(row), teacher.side) for row in rows]))

        embeddings = readout.student(descriptors.cpu().numpy())
        ask = ask_teacher if teacher and pixels_of else None
        return torch.from_numpy(score_embeddings(readout.gallery, readout.calibration, embeddings, ask).probabilities)

    return predict


def score_photos(
    predict: Predict,
    photos: PhotoCache,
    products: Sequence[str],
    settings: Settings,
    context: DistributedContext,
    negatives: bool,
) -> dict[str, Any]:
    """Accuracy and, if asked, the accuracy and the true class's mean probability on P-Shuffled photos."""
    truths = photos.photos.products
    difficulties = photos.photos.difficulties or [""] * len(photos)
    columns = {product: column for column, product in enumerate(products)}

    def answer(shuffled: bool) -> tuple[dict[str, Any], np.ndarray]:
        def work(images: Tensor, rows: range) -> Tensor:
            if shuffled:
                probabilities = predict(negative_views(images, rows.start), None).cpu()
            else:
                probabilities = predict(images, lambda number: photos.read([rows[number]])[0]).cpu()
            # A class that the source lacks gets a last column of zeros.
            of_truth = functional.pad(probabilities, (0, 1))[
                range(len(rows)), [columns.get(truths[r], -1) for r in rows]
            ]
            return torch.stack([probabilities.argmax(1), of_truth], dim=1)

        answers, of_truth = map_test_views(work, photos, settings, context).T
        rows = zip(truths, answers.long().tolist(), difficulties, strict=True)
        return score(
            [Outcome(truth, products[column], difficulty) for truth, column, difficulty in rows]
        ), of_truth.numpy()

    scores = _by_group(answer(False)[0])
    if negatives:
        shuffled, of_truth = answer(True)
        for difficulty, group in _by_group(shuffled).items():
            scores[difficulty]["negative_accuracy"] = group["accuracy"]
            scores[difficulty]["negative_confidence"] = float(
                of_truth[np.array(difficulties) == difficulty if difficulty else ...].mean()
            )
    overall = scores.pop("")
    return overall | ({"levels": scores} if scores else {})


def map_test_views(
    work: Callable[[Tensor, range], Tensor], photos: PhotoCache, settings: Settings, context: DistributedContext
) -> Tensor:
    """`work` on the photos as the exported model would see them."""
    side = settings.model.side
    if settings.centre_crops:
        return context.map_rows(
            lambda images, rows: work(views.centre_crop(images, side), rows),
            lambda row: photos.read([row])[0],
            len(photos),
        )
    return context.map_rows(work, lambda row: resize(photos.read([row])[0], side), len(photos))


def negative_views(images: Tensor, seed: int) -> Tensor:
    side = images.shape[-1]
    tile = max(size for size in range(1, min(_NEGATIVE_TILE, side // 2) + 1) if side % size == 0)
    return views.shuffle_tiles(images, tile, np.random.default_rng(seed))


def _by_group(scores: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The headline figures of each difficulty, and of the whole under the empty name."""
    groups = {"": scores} | scores.get("levels", {})
    return {
        name: {key: group[key] for key in ("images", "accuracy", "mean_class_accuracy")}
        for name, group in groups.items()
    }
