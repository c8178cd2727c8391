"""Whether a train command starts a run, resumes it, or finds it finished."""

import logging
from dataclasses import replace

from retail_uda.config.recipes import OUR_RECIPE
from retail_uda.config.settings import Settings, flag
from retail_uda.errors import UserError, name_some
from retail_uda.runs.folder import Record, RunFolder, ShopPhotos
from retail_uda.runs.from_shop import find_shop, table_changes
from retail_uda.runs.inputs import begin_run, find_photos, settled
from retail_uda.shop.decisions import by_topic, with_details

_NEW_DEFAULTS = {name: OUR_RECIPE[name] for name in ("backbone", "teacher", "model.frozen")} | {
    name: Settings().flat()[name] for name in ("self_training.rounds", "self_training.most_crops")
}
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
    record.settings = replace(record.settings, machine=settings.machine, columns=settings.columns)
    return record


def _differences(record: Record, settings: Settings) -> list[str]:
    asked = settled(settings, record.architecture, record.settings if settings.from_run else None).flat()
    if record.begun_in_format == 1:  # The command that began it now means other defaults.
        stored = record.settings.flat()
        asked |= {name: stored[name] for name, default in _NEW_DEFAULTS.items() if asked[name] == default}
    return [
        f"{flag(name)} was {value}, not {asked[name]}"
        for name, value in record.settings.flat().items()
        if value != asked[name] and name != "out" and not name.startswith(("machine.", "columns."))
    ]


def revisit(record: Record, run: RunFolder) -> None:
    """Take in the table's changes, and never pass off an old model as the one asked for.

    What the shop has changed since is no reason to refuse: it is laid over the model as before.
    """
    found = find_photos(record.settings, run, record.shop_photos or _taken_in_format_1(record, run))
    changed = [name for name, digest in found.digests().items() if digest != record.digests[name]]
    if changed:
        raise UserError(
            f"The run '{run.path}' has finished, but its {' and '.join(changed)} have changed since, and its model "
            f"lacks them. Train with a new --out, and add --from '{run.path}' to start from this model."
        )
    changes = table_changes(
        record.details if record.table is None else record.table, found.table, found.shop_state.now()
    )
    if record.table is None:  # Format 1 mixed the shop's names with the table's.
        named = {decision.subject for decision in found.shop_state.decisions.values() if decision.key == "name"}
        changes = [c for c in changes if c.subject not in named or (c.kind == "detail" and c.key != "name")]
    if changes:
        log.info("Taking in the table's changes to %s.", name_some(dict.fromkeys(c.subject for c in changes)))
        details = {product: row for product, row in with_details(record.details, changes).items() if row}
        decisions = list(by_topic(record.decisions + changes).values())
        run.write_record(replace(record, details=details, table=found.table, decisions=decisions))


def _taken_in_format_1(record: Record, run: RunFolder) -> ShopPhotos | None:
    """It took corrections only where `--labelled` named them."""
    if not record.shop:
        return None
    shop = find_shop(record.settings, run, record.products)
    return ShopPhotos(
        record.enrolled_photos, shop.corrected(shop.read()) if record.settings.labelled == shop.labelled else {}
    )
