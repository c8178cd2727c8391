"""The main job, as its stages: prepare, label, fit, calibrate, export."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from retail_uda.calibration.calibrator import calibrate
from retail_uda.config.files import flattened, read_config
from retail_uda.config.recipes import settings_for, warn_of_idle
from retail_uda.config.settings import Settings
from retail_uda.errors import UserError
from retail_uda.evaluation.run_report import Ending, write_reports
from retail_uda.evaluation.run_scores import Predict, by_head, by_readout, score_photos
from retail_uda.export import export
from retail_uda.export.details import update_details
from retail_uda.labelling.forecast import labelling_seconds
from retail_uda.labelling.labeller import Labeller
from retail_uda.runs.folder import Record, RunFolder
from retail_uda.runs.inputs import check_settings, open_photos
from retail_uda.runs.opening import open_run, revisit
from retail_uda.training.distributed import DistributedContext
from retail_uda.training.loop import Loop

Scorer = Callable[[Predict, bool], dict[str, Any]]
log = logging.getLogger(__name__)


def train(
    settings: Settings | None = None, /, config: str | os.PathLike[str] | None = None, **given: Any
) -> Path | None:
    """Start or resume a run. Returns the model file, on the first process only.

    Each flag of the command is an argument, and a group of them is a dict. They are laid over the TOML file `config`.

    >>> train(source="catalogue", target="crops", out="runs/first", nvc={"weight": 0.5})  # doctest: +SKIP
    """
    if settings is None:
        given = (read_config(Path(config)) if config else {}) | flattened(given)
        warn_of_idle(settings := settings_for(**given), given)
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
            _adapt(record, run, context)
        context.close()
        if not context.is_main:
            return None
        if not run.model.exists():
            export(run.path, run.model, fold=False)
        else:
            update_details(run)
        run.drop_cache()
    return run.model


def measure(settings: Settings) -> None:
    """Train on one process only to log the scores. No model is kept, and only a gallery that answers is built."""
    assert settings.out
    run, context = RunFolder(settings.out), DistributedContext(settings.machine)
    with run.claimed():
        loop, labeller, score = _fit(open_run(settings, run), run, context, negatives=False)
        network = loop.trainer.network
        if settings.model.head != "cosine" and settings.teacher == "none":
            predict = by_head(network)
        else:
            predict = by_readout(network, calibrate(network, labeller).readout, labeller.teacher)
        loop.log(score(predict, True))
        run.drop_weights()
        run.drop_cache()


def _adapt(record: Record, run: RunFolder, context: DistributedContext) -> None:
    # The papers' methods are judged by their negative views throughout.
    loop, labeller, score = _fit(record, run, context, negatives=record.settings.method is not None)
    log.info("Calibrating.")
    found = calibrate(network := loop.trainer.network, labeller)
    loop.log(scores := score(by_readout(network, found.readout, labeller.teacher), True))

    def finish() -> None:
        ending = Ending(found.groups, found.readout.calibration.twins, found.rung_up, scores)
        write_reports(run, record, loop.data, ending)
        loop.finish(found.readout)

    context.on_main(finish)


def _fit(record: Record, run: RunFolder, context: DistributedContext, negatives: bool) -> tuple[Loop, Labeller, Scorer]:
    """Label and step to the run's end. `negatives` says whether the periodic scores include shuffled photos."""
    settings, (data, scored) = record.settings, open_photos(record, run)
    loop = Loop(record, run, data, context, time.monotonic())
    trainer, network, labeller = loop.trainer, loop.trainer.network, Labeller(record, run, data, context)

    def score(predict: Predict, negatives: bool) -> dict[str, Any]:
        return {
            name: score_photos(predict, photos, data.products, settings, context, negatives)
            for name, photos in scored.items()
        }

    if not loop.resumed:
        # With given steps and no teacher, the steps' own progress bar soon says as much.
        if settings.steps is None or settings.teacher != "none":
            loop.allowance.announce_end(loop.step_seconds, labelling_seconds(labeller, network))
        trainer.use_labels(labeller.warm_start(network))
    steps = loop.begin(labeller.images_to_come())

    rounds = labeller.rounds(steps)
    score_head = partial(score, by_head(network), negatives)
    scores_at = {steps * part // settings.evaluations: score_head for part in range(1, settings.evaluations)}
    for stop in sorted(step for step in {*rounds, steps} if step > loop.step):
        if loop.step in rounds:
            trainer.use_labels(labeller.relabel(network))
        loop.fit(stop, scores_at)
    return loop, labeller, score
