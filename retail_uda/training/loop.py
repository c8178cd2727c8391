"""The one loop: start or resume a run, step, log, checkpoint, and finish with a calibrated model."""

import logging
import math
import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from accelerate.utils import reduce
from torch import Tensor

from retail_uda.calibration.readout import Calibrator
from retail_uda.errors import UserError, name_some
from retail_uda.evaluation.run_scores import score_photos
from retail_uda.labelling.propagation import growing_shares
from retail_uda.labelling.warm_start import warm_start
from retail_uda.models.network import Network
from retail_uda.models.pretrained import load_pretrained
from retail_uda.models.recogniser import Recogniser
from retail_uda.progress import progress_bar
from retail_uda.recognition.decision import Scores, decide
from retail_uda.runs.folder import Checkpoint, Record, RunFolder, blank_network
from retail_uda.runs.inputs import open_photos
from retail_uda.runs.journal import Journal
from retail_uda.runs.report import keep_photos, twins, write_report
from retail_uda.training.distributed import DistributedContext
from retail_uda.training.length import default_minutes, steps_that_fit
from retail_uda.training.trainer import Trainer

log = logging.getLogger(__name__)


class Loop:
    def __init__(self, record: Record, run: RunFolder, context: DistributedContext, started: float) -> None:
        self.record, self.run, self.context, self.settings = record, run, context, record.settings
        self.data, self.scored = open_photos(record, run)
        self.started, self.saved_at, self.saved_step = started, time.monotonic(), 0
        self.journal: Journal | None = None

    def train(self, checkpoint: Checkpoint | None) -> None:
        self._announce(checkpoint)
        torch.manual_seed(self.settings.seed)
        network = blank_network(self.record) if checkpoint else self._starting_network()
        self.trainer = Trainer(network, self.data, self.settings, self.context)
        if checkpoint:
            self.trainer.restore(checkpoint)
            self.started, self.saved_step = self.started - checkpoint.seconds, checkpoint.step
        else:
            self._prepare()
        assert self.record.steps is not None
        self.journal = Journal(self.run, self.saved_step) if self.context.is_main else None
        self._take_steps(self.saved_step, self.record.steps)
        self._finish(self.record.steps)

    def _announce(self, checkpoint: Checkpoint | None) -> None:
        settings, context, products = self.settings, self.context, len(self.data.products)
        minutes = settings.minutes or default_minutes(products)
        log.info(
            "Training %s with %s on %d products (%d photos) and %d store crops, on %s in %s: %s.",
            settings.from_run or settings.backbone,
            settings.method or "the default recipe",
            products,
            len(self.data.source),
            self.data.crop_count,
            f"{context.ranks} x {context.device.type}" if context.ranks > 1 else context.device.type,
            "bf16" if context.bf16 else "fp32",
            f"about {minutes:.3g} minutes in all" if settings.steps is None else f"{settings.steps} steps",
        )
        if checkpoint:
            log.info(
                "Resuming at step %d of %d, on the photos that the run began with.", checkpoint.step, self.record.steps
            )

    def _starting_network(self) -> Network:
        settings, side = self.settings, self.settings.model.side
        if settings.from_run:
            vit = RunFolder(settings.from_run).read_finished()[1].network.backbone.vit
            vit.set_input_size((side, side))
        else:
            if self.context.ranks > 1:  # One process downloads, and the others find it done.
                self.context.on_main(lambda: bool(load_pretrained(settings.backbone, side)))
            vit = load_pretrained(settings.backbone, side)
        torch.manual_seed(settings.seed)
        return Network(vit, self.record.architecture, settings.model, len(self.data.products))

    def _prepare(self) -> None:
        objective, record = self.trainer.objective, self.record
        if self.settings.warm_start.enabled:
            warm_start(objective, self.data, self.settings, self.context)
        if "self_training" in objective.terms:
            objective.crop_labels.copy_(objective.sure_labels)
        objective.begin()
        if record.steps is None:
            scored = sum(map(len, self.scored.values()))
            steps = self.settings.steps
            record.steps = steps_that_fit(self.trainer, self.started, scored) if steps is None else steps
            record.machine = {
                "device": self.context.device.type,
                "processes": self.context.ranks,
                "precision": "bf16" if self.context.bf16 else "fp32",
                "recompute": self.trainer.network.backbone.checkpointing,
            }
            self.context.on_main(lambda: self.run.write_record(record))
        self._save(0)

    def _take_steps(self, first: int, steps: int) -> None:
        settings, trainer = self.settings, self.trainer
        rounds = self._labelling_rounds(steps)
        scored_at = {steps * part // settings.evaluations for part in range(1, settings.evaluations)}
        with progress_bar(
            total=steps, initial=first, unit="step", smoothing=0, disable=not self.context.is_main
        ) as bar:
            # The loader reads ahead, so it starts anew whenever the crops' labels change.
            for start, stop in pairwise(sorted({first, steps, *(step for step in rounds if step > first)})):
                if start in rounds:
                    trainer.objective.crop_labels.copy_(trainer.label_crops(rounds[start]))
                for number, batch in enumerate(self.context.load(trainer.batches(), range(start, stop)), start):
                    figures, done = trainer.step(number, steps, batch), number + 1
                    bar.update()
                    if done in scored_at and self.scored:
                        self._log(done, self._score(lambda images: trainer.network.eval()(images).logits.softmax(1)))
                    if done % settings.machine.log_every == 0 or done == steps:
                        bar.set_postfix(loss=self._check_in(done, figures), refresh=False)

    def _labelling_rounds(self, steps: int) -> dict[int, float]:
        """The steps before which crops are labelled anew, and the share that each round takes."""
        if "self_training" not in self.trainer.objective.terms:
            return {}
        plan = self.settings.self_training
        shares = enumerate(growing_shares(plan.rounds, plan.last_share))
        return {int(steps * (plan.start + (1 - plan.start) * number / plan.rounds)): share for number, share in shares}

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
        self._log(step, logged | {"lr": self.trainer.updater.optimizer.param_groups[-1]["lr"]})
        if any_due:
            self._save(step)
        return sum(value for name, value in logged.items() if name.startswith("loss/"))

    def _finish(self, steps: int) -> None:
        log.info("Calibrating.")
        trainer, data, context = self.trainer, self.data, self.context
        crop_labels = torch.zeros(0, dtype=torch.long)
        if data.crop_count:
            crop_labels = trainer.label_crops(self.settings.self_training.last_share)
        readout, confusion = Calibrator(trainer.network, data, self.settings, context).calibrate(crop_labels)
        recogniser = Recogniser(trainer.network, readout).to(context.device).eval()
        scores = self._score(lambda images: recogniser(images)[0], negatives=True)
        seen = self._surely_seen(recogniser)
        if scores:
            self._log(steps, scores)

        def write() -> None:
            report = write_report(self.run, self.record, data, seen, twins(readout, confusion), scores)
            keep_photos(self.run, self.record, data)
            weights = {
                name: tensor for name, tensor in trainer.state().items() if name.startswith("objective.network.")
            }
            self.run.write_checkpoint(Checkpoint(steps, self._seconds(), weights, readout))
            if pairs := report["cannot_tell_apart"]:
                log.warning("The model cannot tell apart %s.", name_some("' and '".join(pair) for pair in pairs))
            if data.crop_count and (unseen := report["never_seen_in_store"]):
                log.info("Never seen in the store: %s.", name_some(unseen))

        context.on_main(write)

    def _surely_seen(self, recogniser: Recogniser) -> Tensor:
        """The products of the crops that have a sure label or would be accepted."""

        def accepted(images: Tensor) -> Tensor:
            probabilities, _, familiarity = recogniser(images)
            statuses = decide(
                Scores(probabilities.cpu().numpy(), familiarity.cpu().numpy()), recogniser.readout.calibration
            )
            return probabilities.argmax(1).cpu().where(torch.from_numpy(statuses == "accepted"), -1)

        labels, rows = self.trainer.objective.sure_labels.cpu(), self.trainer.examined_crops()
        labels = torch.cat([labels, self.trainer.map_crops(accepted, rows[labels[rows] < 0]).long()])
        return labels[labels >= 0]

    def _score(self, predict: Callable[[Tensor], Tensor], negatives: bool = False) -> dict[str, Any]:
        # The papers' methods are judged by their negative views throughout.
        negatives = negatives or self.settings.method is not None
        return {
            name: score_photos(predict, photos, self.data.products, self.settings, self.context, negatives)
            for name, photos in self.scored.items()
        }

    def _save(self, step: int) -> None:
        self.context.on_main(lambda: self.run.write_checkpoint(Checkpoint(step, self._seconds(), self.trainer.state())))
        self.saved_at, self.saved_step = time.monotonic(), step

    def _log(self, step: int, figures: dict[str, Any]) -> None:
        if self.journal:
            self.journal.add(step, self._seconds(), figures)

    def _seconds(self) -> float:
        return time.monotonic() - self.started
