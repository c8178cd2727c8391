"""Before the first step: find the crops that label themselves, and fit the head on frozen features."""

import logging

import numpy as np
import torch
from accelerate.utils import broadcast

from retail_uda.config.settings import Settings
from retail_uda.labelling.artwork import match_artwork
from retail_uda.labelling.propagation import self_train
from retail_uda.photos.reading import Pixels
from retail_uda.photos.synthesis.painter import Painter
from retail_uda.photos.training_data import TrainingData
from retail_uda.seeds import seeded
from retail_uda.training.distributed import DistributedContext
from retail_uda.training.objective import Objective

log = logging.getLogger(__name__)


def warm_start(objective: Objective, data: TrainingData, settings: Settings, context: DistributedContext) -> None:
    network, painter = objective.network.eval(), Painter(data, settings.model.side)
    sure_labels = torch.from_numpy(data.staff_labels)
    if data.crop_count and settings.warm_start.match_artwork:
        matched = torch.from_numpy(
            context.on_main(lambda: match_artwork(data, max(context.workers, torch.get_num_threads())))
        )
        log.info("Found a catalogue photo's artwork in %d of the %d store crops.", (matched >= 0).sum(), len(matched))
        sure_labels = sure_labels.where(sure_labels >= 0, matched)
        objective.sure_labels.copy_(sure_labels)
    labels = torch.arange(len(data.products)).repeat(int(np.clip(500 // len(data.products), 4, 16)))

    def paint(row: int) -> Pixels:
        return painter.product(int(labels[row]), seeded(settings.seed, "warm start", row))

    features = context.map_images(network.features, paint, len(labels))
    if data.crop_count:
        crops = context.map_images(network.features, painter.crop, data.crop_count)
        guesses = self_train(features, labels, crops, sure_labels, settings.warm_start.rounds)
        features, labels = torch.cat([features, crops[guesses >= 0]]), torch.cat([labels, guesses[guesses >= 0]])
    network.head.fit(features.to(context.device), labels.to(context.device))
    broadcast(list(network.head.state_dict().values()))  # GPUs do not round alike.
