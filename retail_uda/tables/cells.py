"""One cell of a table is one run: a method on a task with a seed. Run as a module, this measures one cell."""

import hashlib
import json
import logging
import os
import statistics
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

import torch

from retail_uda.config.settings import Settings
from retail_uda.errors import UserError
from retail_uda.photos.public_sets import BENCHMARKS
from retail_uda.pipeline import measure
from retail_uda.runs.folder import RunFolder
from retail_uda.runs.journal import read_metrics
from retail_uda.runs.versions import code_version

OUR_RECIPE = "default"
_INTERRUPTED = 130
log = logging.getLogger(__name__)


class Score(NamedTuple):
    last: float
    oracle: float
    """The best periodic score. It is picked by target labels, which no real deployment has."""


def last_and_oracle(entries: list[dict[str, Any]], metric: str) -> Score:
    def figure(scores: dict[str, Any]) -> float:
        return statistics.mean(level[metric] for level in scores.get("levels", {"": scores}).values())

    scored = [entry for entry in entries if "test" in entry]
    best = max(scored, key=lambda entry: figure(entry.get("validation", entry["test"])))
    return Score(figure(scored[-1]["test"]), figure(best["test"]))


class Cell:
    def __init__(self, settings: Settings, out: Path) -> None:
        """Its folder is named after its settings and the code, so that an old result never stands in for a new one."""
        what = {name: value for name, value in settings.flat().items() if not name.startswith("machine.")}
        key = hashlib.sha256(repr((what, settings.machine.precision, code_version()["code"])).encode()).hexdigest()[:8]
        self.name = f"{settings.method or OUR_RECIPE} on {settings.task} with seed {settings.seed}"
        parts = (settings.benchmark, settings.method or OUR_RECIPE, settings.task, settings.seed, key)
        self.run = RunFolder(out.resolve() / "-".join(map(str, parts)).replace(":", "-"))
        self.log_file = self.run.path / "train.log"
        cache = settings.machine.cache or out.resolve() / "cache"
        self.settings = settings.changed({"out": self.run.path, "machine.cache": cache})

    def score(self) -> Score | None:
        """None until it has finished."""
        record, entries = self.run.read_record(), read_metrics(self.run)
        if not (record and entries and entries[-1]["step"] == record.steps and "test" in entries[-1]):
            return None
        return last_and_oracle(entries, BENCHMARKS[str(self.settings.benchmark)].metric)

    def measure(self, environment: dict[str, str]) -> int:
        """In a process of its own, which gives all its memory back. Returns its exit status."""
        self.run.path.mkdir(parents=True, exist_ok=True)
        with self.log_file.open("ab") as output:
            return subprocess.run(
                [sys.executable, "-P", "-m", __name__],
                input=json.dumps(self.settings.flat()).encode(),
                stdout=output,
                stderr=output,
                env=os.environ | environment | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUTF8": "1"},
            ).returncode


def run_cells(cells: Sequence[Cell]) -> None:
    """Those that have not finished, each on a GPU of its own, so that it keeps the paper's batch."""
    waiting, devices, stopped = [cell for cell in cells if not cell.score()], _devices(), threading.Event()
    log.info("%d of the table's %d runs have finished already.", len(cells) - len(waiting), len(cells))
    free: SimpleQueue[dict[str, str]] = SimpleQueue()
    for device in devices:
        free.put(device)

    def run(cell: Cell) -> None:
        if stopped.is_set():
            return
        log.info("Training %s. Its progress is in '%s'.", cell.name, cell.log_file)
        status = cell.measure(device := free.get())
        free.put(device)
        if score := cell.score():
            log.info("%s scores %.1f.", cell.name, 100 * score.last)
        elif status == _INTERRUPTED:
            stopped.set()
        else:
            *_, last_words = ["", *cell.log_file.read_text("utf-8", "replace").strip().splitlines()]
            log.warning("%s failed with status %d. %s", cell.name, status, last_words)

    with ThreadPoolExecutor(len(devices)) as pool:
        try:
            list(pool.map(run, waiting))
        finally:
            stopped.set()


def _devices() -> list[dict[str, str]]:
    """The environment that gives a process one GPU, for each of them."""
    count = torch.cuda.device_count()
    names = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
    return [{"CUDA_VISIBLE_DEVICES": name} for name in names[:count]] or [{}]


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("retail_uda").setLevel(logging.INFO)
    try:
        measure(Settings().changed(json.load(sys.stdin)))
    except (UserError, OSError) as error:
        sys.exit(f"\nError: {error}")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
