"""One step of any method, and the state that steps change."""

import numpy as np
import torch
from accelerate.utils import broadcast
from torch import Tensor, nn

from retail_uda.config.settings import Settings
from retail_uda.models.fusing import fuse_norms
from retail_uda.models.network import Network
from retail_uda.photos.training_data import TrainingData
from retail_uda.runs.checkpoint import Checkpoint
from retail_uda.seeds import seeded
from retail_uda.training import views
from retail_uda.training.batches import Batch, Batches
from retail_uda.training.distributed import DistributedContext
from retail_uda.training.objective import Objective
from retail_uda.training.terms import SelfTrainingTerm
from retail_uda.training.terms.base import Step
from retail_uda.training.updates import Updater


class Trainer:
    def __init__(self, network: Network, data: TrainingData, settings: Settings, context: DistributedContext) -> None:
        self.network, self.data, self.settings, self.context = network, data, settings, context
        self.objective = Objective(network, settings, data.crop_count).to(context.device)
        network.precision, network.grey = context.precision, data.grey
        if not context.on_gpu:
            fuse_norms(network.encoder.backbone)
            if context.precision == "bf16":
                network.encoder.avoid_slow_bf16()
        machine = settings.machine
        network.encoder.checkpointing = machine.recompute == "on" or (machine.recompute == "auto" and not self._fits())
        if machine.compile == "on" or (machine.compile == "auto" and context.on_gpu):
            # A machine without a C compiler still trains.
            torch._dynamo.config.suppress_errors = machine.compile == "auto"
            network.encoder.compile_blocks()
        self.updater = Updater(
            self.objective, context.accelerator.prepare(self.objective), settings, context.accelerator
        )

    def use_labels(self, labels: np.ndarray) -> None:
        self.objective.crop_labels.copy_(torch.from_numpy(labels))

    def batches(self) -> Batches:
        """The batches under the present crop labels."""
        crop_labels = self.objective.crop_labels
        for term in self.objective.each_term():
            if isinstance(term, SelfTrainingTerm):
                term.use(crop_labels)
        return Batches(
            self.data, self.settings, crop_labels.cpu().numpy().copy(), self.context.rank, self.context.ranks
        )

    def step(self, number: int, steps: int, batch: Batch) -> dict[str, Tensor]:
        """Move the weights once. The losses and notes that come back are still on the device."""
        self.objective.train()
        step = self.draw(number, steps, batch)
        losses = self.updater(step)
        if self.context.ranks > 1:
            for norm in self.objective.modules():
                if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d) and norm.training:
                    broadcast(list(norm.buffers()))
        for term in self.objective.each_term():
            term.after_step(step, self.objective)
        return {f"loss/{name}": loss for name, loss in losses.items()} | step.notes

    def draw(self, number: int, steps: int, batch: Batch) -> Step:
        rng, side = seeded(self.settings.seed, "step", number, self.context.rank), self.settings.model.side
        torch.manual_seed(int(rng.integers(2**63)))
        pixels, labels, crop_labels = (
            torch.as_tensor(part).to(self.context.device, non_blocking=True) for part in batch
        )
        images = views.to_floats(pixels)
        if self.settings.views.kind == "random-crop":
            images = views.random_resized_crop(images, side, rng, flip=True)
        elif self.settings.views.kind == "centre-crop":
            images = views.random_flip(views.centre_crop(images, side), rng)
        step = Step(number, number / max(steps, 1), rng, {"source": images[: len(labels)]}, labels, crop_labels)
        if len(crop_labels):
            step.views["target"] = images[len(labels) :]
            for term in self.objective.each_term():
                term.draw(step, self.network)
        return step

    def state(self) -> dict[str, Tensor]:
        tensors = {f"objective.{name}": tensor for name, tensor in self.objective.state_dict().items()}
        for name, parameter in self.objective.named_parameters():
            tensors |= {
                f"optimizer.{name}/{key}": value for key, value in self.updater.optimizer.state[parameter].items()
            }
        # Empty, unless the run is in fp16.
        scaler = self.updater.scaler.state_dict()
        return tensors | {f"scaler.{name}": torch.tensor(value) for name, value in scaler.items()}

    def restore(self, checkpoint: Checkpoint) -> None:
        self.objective.load_state_dict(checkpoint.part("objective."))
        parameters, state = dict(self.objective.named_parameters()), self.updater.optimizer.state
        state.clear()
        for name, value in checkpoint.part("optimizer.").items():
            parameter, _, key = name.partition("/")
            state[parameters[parameter]][key] = value.to(self.context.device)
        if scaler := checkpoint.part("scaler."):
            self.updater.scaler.load_state_dict({name: value.item() for name, value in scaler.items()})

    def _fits(self) -> bool:
        batches = 2 + sum(term.extra_views for term in self.objective.each_term())
        images = batches * self.settings.batch_size // self.context.ranks
        values = images * self.network.encoder.activations()
        return values * (4 if self.context.precision == "fp32" else 2) < 0.6 * self.context.memory
