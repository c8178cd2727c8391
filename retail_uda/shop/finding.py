"""Which folder is a model's shop. A shop that has changes is found, or its absence is an error."""

import hashlib
import logging
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from retail_uda.errors import UserError, name_some
from retail_uda.files import read_json, relative_path, write_json
from retail_uda.shop.storage import Storage

_LINK = "shop-link.json"
"""In a run: the identity and the last known place of its shop, from the shop's first change on."""
_AFRESH = "To begin a new shop, make an empty folder and name it with --shop."
log = logging.getLogger(__name__)


def shop_of_model(model: Path, given: Path | None, identity: str) -> Path:
    """The given folder, or else the shop of the run that the model lies in, or else `shop` beside the file."""
    run = model.resolve().parent
    if given and given.is_dir():
        return given
    if run_record(run).get("shop"):
        own = shop_of_run(run)
        known = bool(_link(run))
    else:
        own = model.absolute().parent / "shop"
        if identity and not own.exists():
            own = _with_identity(identity, _folders_in(own.parent)) or own
        known = bool(Storage(own).version())
    if not given:
        return own
    if known:
        raise _no_such_shop(given, own)
    log.warning("There is no shop folder '%s' yet, so the range is the model's own.", given)
    return given


def shop_of_run(run: Path) -> Path:
    record, link = run_record(run), _link(run)
    recorded = (run / record["shop"]).resolve()
    if not link:
        if not recorded.exists() and (record.get("enrolled_photos") or record.get("removed")):
            raise _lost(run, recorded)
        return recorded
    storage = Storage(recorded)
    # A shop that cannot be read is still the run's own, and says so itself.
    if storage.version() and storage.identity() in (link["id"], ""):
        return recorded
    nearby = [*_folders_in(run.parent), Path(link["path"]), *_folders_in(Path(link["path"]).parent)]
    if found := _with_identity(link["id"], nearby):
        log.info("The shop of '%s' is not in '%s'. Found it in '%s'.", run, recorded, found)
        return found
    raise _lost(run, recorded)


def shop_of_catalogue(catalogue: Path, products: Collection[str], run: Path, given: Path | None) -> Path:
    """For a new run. Runs that lie side by side share a shop when they share a catalogue, also a renamed one."""
    if given and given.is_dir():
        return given
    digest = hashlib.sha256(os.fsencode(relative_path(catalogue, run.parent))).hexdigest()
    default = run.parent / f"shop-{digest[:6]}"
    ours = {default} if Storage(default).version() else _shops_of_neighbours(catalogue, products, run)
    if given and ours:
        raise _no_such_shop(given, min(ours))
    if len(ours) > 1:
        raise UserError(f"These products have changes in {name_some(sorted(ours))}. Name one with --shop. {_AFRESH}")
    if ours:
        return ours.pop()
    if others := [folder for folder in _folders_in(run.parent) if Storage(folder).version()]:
        log.warning("This run begins a new shop, without the changes in %s. --shop takes them.", name_some(others))
    return given or default


def require_given(given: Path, earlier: Path) -> None:
    """Refuse a shop folder that does not exist, where an earlier run has one with changes."""
    if not given.is_dir() and Storage(own := shop_of_run(earlier)).version():
        raise _no_such_shop(given, own)


def link_run(run: Path, shop: Path, identity: str) -> None:
    if identity and _link(run) != (link := {"format": 1, "id": identity, "path": str(shop.resolve())}):
        write_json(run / _LINK, link)


def link_runs(shop: Path, identity: str) -> None:
    """Tell the runs of this shop that it now has changes to lose."""
    with suppress(OSError, UserError):  # The change is stored, also where the runs may only be read.
        for run in [*_folders_in(shop.parent), *_listed_runs(shop)]:
            if (place := run_record(run).get("shop")) and (run / place).resolve() == shop.resolve():
                link_run(run, shop, identity)


def list_run(shop: Path, run: Path) -> None:
    """Let a shop that lies elsewhere know a run of its own."""
    if shop.parent != run.parent and run not in (runs := _listed_runs(shop)):
        with suppress(OSError):
            write_json(shop / "runs.json", [str(path) for path in (*runs, run)])


def runs_of_shop(shop: Path) -> list[Path]:
    """The folders that may be its runs: those that it lists, and those beside it."""
    return [*_listed_runs(shop), *_folders_in(shop.parent)]


def run_record(folder: Path) -> dict[str, Any]:
    """The folder's `run.json`, or nothing where it is no run."""
    record = read_json(folder / "run.json") if os.path.isfile(folder / "run.json") else {}
    return record if isinstance(record, dict) else {}


def _shops_of_neighbours(catalogue: Path, products: Collection[str], run: Path) -> set[Path]:
    shops = set()
    for other in _folders_in(run.parent):
        if other == run or not (record := run_record(other)).get("shop"):
            continue
        source, theirs = Path(record["settings"]["source"]), set(record["products"]) - set(record["enrolled_photos"])
        renamed = not source.exists() and 2 * len(theirs.intersection(products)) > len(theirs)
        if (source == catalogue or renamed) and Storage(shop := shop_of_run(other)).version():
            shops.add(shop)
    return shops


def _listed_runs(shop: Path) -> list[Path]:
    return [Path(run) for run in read_json(shop / "runs.json")] if (shop / "runs.json").exists() else []


def _link(run: Path) -> dict[str, Any]:
    return read_json(run / _LINK) if (run / _LINK).exists() else {}


def _with_identity(identity: str, folders: list[Path]) -> Path | None:
    return next((folder for folder in folders if Storage(folder).identity() == identity), None)


def _folders_in(parent: Path) -> list[Path]:
    try:
        return sorted(Path(entry.path) for entry in os.scandir(parent) if entry.is_dir())
    except OSError:
        return []


def _lost(run: Path, recorded: Path) -> UserError:
    return UserError(
        f"The run '{run}' has a shop with changes to its range, and '{recorded}' does not hold it. "
        f"Put that folder back, or name its new place with --shop. {_AFRESH}"
    )


def _no_such_shop(given: Path, own: Path) -> UserError:
    return UserError(f"There is no shop folder '{given}'. The changes to this range are in '{own}'. {_AFRESH}")
