"""Scoring labelled photos during a run. The figures are logged, and nothing else reads them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from retail_uda.base.cache import PhotoCache
from retail_uda.base.metrics import Outcome, score
from retail_uda.base.settings import Settings
from retail_uda.synthesis.scenes import resize
from retail_uda.training import views
from retail_uda.training.cluster import Cluster

_NEGATIVE_TILE = 32


def score_photos(
    predict: Callable[[Tensor], Tensor],
    photos: PhotoCache,
    products: Sequence[str],
    settings: Settings,
    cluster: Cluster,
    negatives: bool,
) -> dict[str, Any]:
    """Accuracy and, if asked, the accuracy and the true class's mean probability on P-Shuffled photos."""
    truths = photos.photos.products
    levels = photos.photos.levels or [""] * len(photos)
    columns = {product: column for column, product in enumerate(products)}

    def answer(shuffled: bool) -> tuple[dict[str, Any], np.ndarray]:
        def work(images: Tensor, rows: range) -> Tensor:
            probabilities = predict(negative_views(images, rows.start) if shuffled else images).cpu()
            of_truth = probabilities[torch.arange(len(rows)), [columns[truths[row]] for row in rows]]
            return torch.stack([probabilities.argmax(1), of_truth], dim=1)

        answers, of_truth = map_test_views(work, photos, settings, cluster).T
        rows = zip(truths, answers.long().tolist(), levels, strict=True)
        return score([Outcome(truth, products[column], level) for truth, column, level in rows]), of_truth.numpy()

    scores = _by_group(answer(False)[0])
    if negatives:
        shuffled, of_truth = answer(True)
        for level, group in _by_group(shuffled).items():
            scores[level]["negative_accuracy"] = group["accuracy"]
            scores[level]["negative_confidence"] = float(of_truth[np.array(levels) == level if level else ...].mean())
    overall = scores.pop("")
    return overall | ({"levels": scores} if scores else {})


def map_test_views(
    work: Callable[[Tensor, range], Tensor], photos: PhotoCache, settings: Settings, cluster: Cluster
) -> Tensor:
    """`work` on the photos as the exported model would see them."""
    side = settings.model.side
    if settings.centre_crops:
        return cluster.map_rows(
            lambda images, rows: work(views.centre_crop(images, side), rows),
            lambda row: photos.read([row])[0],
            len(photos),
        )
    return cluster.map_rows(work, lambda row: resize(photos.read([row])[0], side), len(photos))


def negative_views(images: Tensor, seed: int) -> Tensor:
    side = images.shape[-1]
    tile = max(size for size in range(1, min(_NEGATIVE_TILE, side // 2) + 1) if side % size == 0)
    return views.shuffle_tiles(images, tile, np.random.default_rng(seed))


def _by_group(scores: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The headline figures of each level, and of the whole under the empty name."""
    groups = {"": scores} | scores.get("levels", {})
    return {
        name: {key: group[key] for key in ("images", "accuracy", "mean_class_accuracy")}
        for name, group in groups.items()
    }
