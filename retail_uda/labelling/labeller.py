"""The labelling stage: before the first step, and between rounds of the loop."""

from collections.abc import Callable

import torch
from torch import Tensor

from retail_uda.labelling.propagation import choose_labels, growing_shares, neighbour_graph
from retail_uda.labelling.warm_start import warm_start
from retail_uda.photos.synthesis.painter import Painter
from retail_uda.training.trainer import Trainer


class Labeller:
    def __init__(self, trainer: Trainer) -> None:
        self.objective, self.data, self.settings = trainer.objective, trainer.data, trainer.settings
        self.context, self.plan = trainer.context, trainer.settings.self_training

    def begin(self) -> None:
        if self.settings.warm_start.enabled:
            warm_start(self.objective, self.data, self.settings, self.context)
        if "self_training" in self.objective.terms:
            self.objective.crop_labels.copy_(self.objective.sure_labels)

    def rounds(self, steps: int) -> dict[int, float]:
        """The steps before which crops are labelled anew, and the share that each round takes."""
        if "self_training" not in self.objective.terms:
            return {}
        plan = self.plan
        shares = enumerate(growing_shares(plan.rounds, plan.last_share))
        return {int(steps * (plan.start + (1 - plan.start) * number / plan.rounds)): share for number, share in shares}

    def label(self, share: float) -> Tensor:
        """What the model now takes each store crop for, or -1 where it is not among the confident `share`."""
        network, sure_labels = self.objective.network.eval(), self.objective.sure_labels.cpu()
        if not self.data.crop_count:
            return sure_labels
        descriptors = self.map_crops(network.descriptors, rows := self.examined_crops())
        with torch.no_grad():
            probabilities = network.logits_of(descriptors.to(self.context.device)).softmax(1).cpu()
        chosen = choose_labels(
            probabilities, neighbour_graph(descriptors), sure_labels[rows], share, self.plan.threshold
        )
        return sure_labels.index_put((rows,), chosen)

    def examined_crops(self) -> Tensor:
        """The rows of the crops to label. Where only calibration needs that, a large set is sampled."""
        count = self.data.crop_count
        return torch.arange(0, count, 1 if self.plan.weight else max(1, -(-count // self.plan.most_crops)))

    def map_crops(self, work: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        painter = Painter(self.data, self.settings.model.side)
        return self.context.map_images(work, lambda number: painter.crop(int(rows[number])), len(rows))
