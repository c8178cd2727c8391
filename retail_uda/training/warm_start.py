"""Before the first step: find the crops that label themselves, and fit the head on frozen features."""

import logging

import numpy as np
import torch
from accelerate.utils import broadcast

from retail_uda.base.photos import Pixels
from retail_uda.base.settings import Settings
from retail_uda.training.batches import Painter, seeded
from retail_uda.training.cluster import Cluster
from retail_uda.training.data import TrainingData
from retail_uda.training.matching import match_artwork
from retail_uda.training.objective import Objective
from retail_uda.training.pseudo_labels import self_train

log = logging.getLogger(__name__)


def warm_start(objective: Objective, data: TrainingData, settings: Settings, cluster: Cluster) -> None:
    network, painter = objective.network.eval(), Painter(data, settings.model.side)
    sure_labels = torch.from_numpy(data.staff_labels)
    if data.crop_count and settings.warm_start.match_artwork:
        matched = torch.from_numpy(
            cluster.on_main(lambda: match_artwork(data, max(cluster.workers, torch.get_num_threads())))
        )
        log.info("Found a catalogue photo's artwork in %d of the %d store crops.", (matched >= 0).sum(), len(matched))
        sure_labels = sure_labels.where(sure_labels >= 0, matched)
        objective.sure_labels.copy_(sure_labels)
    labels = torch.arange(len(data.products)).repeat(int(np.clip(500 // len(data.products), 4, 16)))

    def paint(row: int) -> Pixels:
        return painter.product(int(labels[row]), seeded(settings.seed, "warm start", row))

    features = cluster.map_images(network.features, paint, len(labels))
    if data.crop_count:
        crops = cluster.map_images(network.features, painter.crop, data.crop_count)
        guesses = self_train(features, labels, crops, sure_labels, settings.warm_start.rounds)
        features, labels = torch.cat([features, crops[guesses >= 0]]), torch.cat([labels, guesses[guesses >= 0]])
    network.head.fit(features.to(cluster.device), labels.to(cluster.device))
    broadcast(list(network.head.state_dict().values()))  # GPUs do not round alike.
