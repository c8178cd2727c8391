"""The main job in one call: photos in, a model file out."""

import logging
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from retail_uda.config.settings import Settings, flag
from retail_uda.errors import UserError
from retail_uda.export import export
from retail_uda.runs.folder import Record, RunFolder
from retail_uda.runs.inputs import begin_run, check_settings, find_photos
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
        record = context.on_main(lambda: _open(settings, run))
        checkpoint = run.read_checkpoint()
        if checkpoint and checkpoint.readout:
            context.on_main(lambda: _revisit(record, run))
            log.info("This run has finished already.")
        else:
            Loop(record, run, context, started).train(checkpoint)
        context.close()
        if not context.is_main:
            return None
        if not run.model.exists():
            export(run.path, run.model, fold=False)
        run.drop_cache()
    return run.model


def _open(settings: Settings, run: RunFolder) -> Record:
    record = run.read_record()
    # Before the first checkpoint there is nothing to lose, and a mistyped backbone must not spoil the folder.
    if not record or not (run.checkpoint.exists() or run.model.exists()):
        if record and record.steps is not None and not _differences(record, settings):
            return record
        run.write_record(record := begin_run(settings, run))
    elif differences := _differences(record, settings):
        raise UserError(
            f"'{run.path}' was started with other settings: {'; '.join(differences[:4])}. Choose a new --out."
        )
    record.settings = replace(record.settings, machine=settings.machine)
    return record


def _differences(record: Record, settings: Settings) -> list[str]:
    asked = settings.flat() | {"model.side": record.architecture.fitting_side(settings.model.side)}
    return [
        f"{flag(name)} was {value}, not {asked[name]}"
        for name, value in record.settings.flat().items()
        if value != asked[name] and name != "out" and not name.startswith("machine.")
    ]


def _revisit(record: Record, run: RunFolder) -> None:
    """Never pass off an old model as the one asked for."""
    found = find_photos(record.settings, run)
    changed = [name for name, digest in found.digests().items() if digest != record.digests[name]]
    if changed:
        raise UserError(
            f"The run '{run.path}' has finished, but its {' and '.join(changed)} have changed since, and its model "
            f"lacks them. Train with a new --out, and add --from '{run.path}' to start from this model."
        )
    if (details := found.named_details()) != record.details:
        log.info("Taking in the changed names and columns of products.csv.")
        run.model.unlink(missing_ok=True)
        run.write_record(replace(record, details=details))
