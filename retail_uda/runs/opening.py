"""Whether a train command starts a run, resumes it, or finds it finished."""

import logging
from dataclasses import replace

from retail_uda.config.settings import Settings, flag
from retail_uda.errors import UserError
from retail_uda.runs.folder import Record, RunFolder
from retail_uda.runs.inputs import begin_run, find_photos

log = logging.getLogger(__name__)


def open_run(settings: Settings, run: RunFolder) -> Record:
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


def revisit(record: Record, run: RunFolder) -> None:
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
