"""The main job, as its stages: prepare, label, fit, calibrate, export."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from retail_uda.calibration.readout import Calibrator
from retail_uda.config.settings import Settings
from retail_uda.errors import UserError
from retail_uda.evaluation.run_scores import score_photos
from retail_uda.export import export
from retail_uda.export.details import update_details
from retail_uda.labelling.labeller import Labeller
from retail_uda.models.recogniser import Recogniser
from retail_uda.recognition.decision import Scores, decide
from retail_uda.runs.folder import Record, RunFolder
from retail_uda.runs.inputs import check_settings, open_photos
from retail_uda.runs.opening import open_run, revisit
from retail_uda.runs.report import keep_photos, twins, write_report
from retail_uda.training.distributed import DistributedContext
from retail_uda.training.loop import Loop

log = logging.getLogger(__name__)


def train(settings: Settings) -> Path | None:
    """Start or resume a run. Returns the model file, on the first process only.

    >>> from retail_uda.config.recipes import settings_for
    >>> train(settings_for(source="catalogue", target="crops", out="runs/first"))  # doctest: +SKIP
    """
    started = time.monotonic()
    check_settings(settings)
    assert settings.out
    run, context = RunFolder(settings.out), DistributedContext(settings.machine)
    if settings.batch_size % context.ranks or settings.batch_size < 2 * context.ranks:
        raise UserError(
            f"--batch-size {settings.batch_size} must give each of {context.ranks} processes 2 or more alike."
        )
    with ExitStack() as stack:
        context.on_main(lambda: stack.enter_context(run.claimed()))
        record = context.on_main(lambda: open_run(settings, run))
        checkpoint = run.read_checkpoint()
        if checkpoint and checkpoint.readout:
            context.on_main(lambda: revisit(record, run))
            log.info("This run has finished already.")
        else:
            _adapt(record, run, context, started)
        context.close()
        if not context.is_main:
            return None
        if not run.model.exists():
            export(run.path, run.model, fold=False)
        else:
            update_details(run)
        run.drop_cache()
    return run.model


def _adapt(record: Record, run: RunFolder, context: DistributedContext, started: float) -> None:
    settings, (data, scored) = record.settings, open_photos(record, run)
    loop = Loop(record, run, data, context, started)
    network, labeller = loop.trainer.network, Labeller(loop.trainer)

    def score(predict: Callable[[Tensor], Tensor], negatives: bool) -> dict[str, Any]:
        return {
            name: score_photos(predict, photos, data.products, settings, context, negatives)
            for name, photos in scored.items()
        }

    def score_head() -> dict[str, Any]:
        # The papers' methods are judged by their negative views throughout.
        return score(lambda images: network.eval()(images).logits.softmax(1), settings.method is not None)

    if not loop.resumed:
        labeller.begin()
    images = data.crop_count * (settings.self_training.rounds + 2) + 1.4 * Calibrator.image_count(data)
    steps = loop.begin(images + sum(map(len, scored.values())) * (settings.evaluations + 1))
    rounds = labeller.rounds(steps)
    scores_at = {steps * part // settings.evaluations: score_head for part in range(1, settings.evaluations)}
    for stop in sorted(step for step in {*rounds, steps} if step > loop.step):
        if loop.step in rounds:
            loop.trainer.objective.crop_labels.copy_(labeller.label(rounds[loop.step]))
        loop.fit(stop, scores_at)

    log.info("Calibrating.")
    crop_labels = labeller.label(settings.self_training.last_share)
    readout, confusion = Calibrator(network, data, settings, context).calibrate(crop_labels)
    recogniser = Recogniser(network, readout).to(context.device).eval()
    loop.log(scores := score(lambda images: recogniser(images)[0], negatives=True))
    seen = _surely_seen(recogniser, labeller)

    def write() -> None:
        write_report(run, record, data, seen, twins(readout, confusion), scores)
        keep_photos(run, record, data)
        loop.finish(readout)

    context.on_main(write)


def _surely_seen(recogniser: Recogniser, labeller: Labeller) -> Tensor:
    """The products of the crops that have a sure label or would be accepted."""

    def accepted(images: Tensor) -> Tensor:
        probabilities, _, familiarity = (output.cpu() for output in recogniser(images))
        statuses = decide(Scores(probabilities.numpy(), familiarity.numpy()), recogniser.readout.calibration)
        return probabilities.argmax(1).where(torch.from_numpy(statuses == "accepted"), -1)

    labels, rows = labeller.objective.sure_labels.cpu(), labeller.examined_crops()
    labels = torch.cat([labels, labeller.map_crops(accepted, rows[labels[rows] < 0]).long()])
    return labels[labels >= 0]
