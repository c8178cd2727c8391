"""The one loop: start or resume a run, step, log and checkpoint."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import torch
from accelerate.utils import reduce
from timm.models import VisionTransformer
from torch import Tensor

from retail_uda.errors import UserError
from retail_uda.models.network import Network
from retail_uda.models.pretrained import load_pretrained
from retail_uda.models.readout import Readout
from retail_uda.photos.training_data import TrainingData
from retail_uda.progress import progress_bar
from retail_uda.runs.checkpoint import Checkpoint
from retail_uda.runs.folder import Record, RunFolder, blank_network
from retail_uda.runs.journal import Journal
from retail_uda.training.distributed import DistributedContext
from retail_uda.training.length import Allowance, other_seconds, time_steps
from retail_uda.training.trainer import Trainer

log = logging.getLogger(__name__)


class Loop:
    def __init__(
        self, record: Record, run: RunFolder, data: TrainingData, context: DistributedContext, started: float
    ) -> None:
        self.record, self.run, self.data, self.context, self.settings = record, run, data, context, record.settings
        self.started, self.saved_at, self.saved_step = started, time.monotonic(), 0
        self.journal: Journal | None = None
        self.allowance = Allowance(self.settings.minutes, len(data.products), context.on_gpu, self.settings.steps)
        checkpoint = run.read_checkpoint()
        self.resumed, self.step = checkpoint is not None, checkpoint.step if checkpoint else 0
        self._announce(checkpoint)
        torch.manual_seed(self.settings.seed)
        network = blank_network(record) if checkpoint else self._starting_network()
        self.trainer = Trainer(network, data, self.settings, context)
        if checkpoint:
            self.trainer.restore(checkpoint)
            self.started, self.saved_step = started - checkpoint.seconds, checkpoint.step

    @cached_property
    def step_seconds(self) -> float:
        return time_steps(self.trainer)

    def begin(self, other_images: float) -> int:
        """Fix the run's length, and return it. The other stages will pass `other_images` through the network."""
        record = self.record
        if not self.resumed:
            self.trainer.objective.begin()
            if record.steps is None:
                record.steps = self.settings.steps
                if record.steps is None:
                    record.steps = self._steps_that_fit(other_images)
                record.machine = {
                    "device": self.context.device.type,
                    "processes": self.context.ranks,
                    "precision": self.context.precision,
                    "recompute": self.trainer.network.encoder.checkpointing,
                }
                self.context.on_main(lambda: self.run.write_record(record))
            self._save(0)
        self.journal = Journal(self.run, self.step) if self.context.is_main else None
        assert record.steps is not None
        return record.steps

    def fit(self, stop: int, scores_at: Mapping[int, Callable[[], dict[str, Any]]]) -> None:
        """Take the steps up to `stop` on the crops' present labels. What `scores_at` returns is only logged."""
        trainer, steps = self.trainer, self.record.steps or 0
        with progress_bar(
            total=steps, initial=self.step, unit="step", smoothing=0, disable=not self.context.is_main
        ) as bar:
            for batch in self.context.load(trainer.batches(), range(self.step, stop)):
                figures = trainer.step(self.step, steps, batch)
                self.step += 1
                bar.update()
                if self.step in scores_at:
                    self.log(scores_at[self.step]())
                if self.step % self.settings.machine.log_every == 0 or self.step == steps:
                    bar.set_postfix(loss=self._check_in(self.step, figures), refresh=False)

    def finish(self, readout: Readout) -> None:
        """Replace the checkpoint with the finished one, which has no optimizer state."""
        state = self.trainer.state()
        weights = {name: tensor for name, tensor in state.items() if name.startswith("objective.network.")}
        self.run.write_checkpoint(Checkpoint(self.step, self._seconds(), weights, readout))

    def log(self, figures: dict[str, Any]) -> None:
        if self.journal and figures:
            self.journal.add(self.step, self._seconds(), figures)

    def _steps_that_fit(self, other_images: float) -> int:
        step_seconds = self.step_seconds
        left = self.allowance.seconds - other_seconds(self.trainer, other_images, step_seconds) - self._seconds()
        return self.context.on_main(lambda: self.allowance.steps(step_seconds, left))

    def _announce(self, checkpoint: Checkpoint | None) -> None:
        settings, context, products = self.settings, self.context, len(self.data.products)
        classes, crops = ("classes", "target photos") if settings.benchmark else ("products", "store crops")
        log.info(
            "Training %s with %s on %s (%d photos) and %s, on %s in %s: %s.",
            settings.from_run or settings.backbone,
            settings.method or "the default recipe",
            f"{products} {classes}",
            len(self.data.source),
            f"{self.data.crop_count} {crops}",
            f"{context.ranks} x {context.device.type}" if context.ranks > 1 else context.device.type,
            context.precision,
            self.allowance,
        )
        if checkpoint:
            log.info(
                "Resuming at step %d of %d, on the photos that the run began with.", checkpoint.step, self.record.steps
            )

    def _starting_network(self) -> Network:
        settings, side = self.settings, self.settings.model.side
        if settings.from_run:
            backbone = RunFolder(settings.from_run).read_finished().network.encoder.backbone
            if isinstance(backbone, VisionTransformer):
                backbone.set_input_size((side, side))
        else:
            if self.context.ranks > 1:  # One process downloads, and the others find it done.
                self.context.on_main(lambda: bool(load_pretrained(settings.backbone, side)))
            backbone = load_pretrained(settings.backbone, side)
        torch.manual_seed(settings.seed)
        return Network(backbone, self.record.architecture, settings.model, len(self.data.products))

    def _check_in(self, step: int, figures: dict[str, Tensor]) -> float:
        """The only time that the loop waits for the device: log, look for NaN, and save when it is due."""
        weights = torch.nn.utils.get_total_norm(self.trainer.objective.parameters(), foreach=True)
        due = weights.new_tensor(time.monotonic() - self.saved_at >= self.settings.machine.checkpoint_seconds)
        *values, norm, any_due = reduce(torch.stack([*figures.values(), weights, due]).detach(), "mean").tolist()
        if not all(map(math.isfinite, [*values, norm])):
            raise UserError(
                f"The loss became NaN or infinite by step {step}. The last good checkpoint, of step {self.saved_step}, "
                f"is '{self.run.checkpoint}'. Try a lower --optimizer.lr with a new --out."
            )
        logged = dict(zip(figures, values, strict=True))
        self.log(logged | {"lr": self.trainer.updater.optimizer.param_groups[-1]["lr"]})
        if any_due:
            self._save(step)
        return sum(value for name, value in logged.items() if name.startswith("loss/"))

    def _save(self, step: int) -> None:
        self.context.on_main(lambda: self.run.write_checkpoint(Checkpoint(step, self._seconds(), self.trainer.state())))
        self.saved_at, self.saved_step = time.monotonic(), step

    def _seconds(self) -> float:
        return time.monotonic() - self.started
