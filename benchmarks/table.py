"""A whole table of tasks, methods and seeds, beside the published figures."""

import hashlib
import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import torch
import tyro

from benchmarks.common import COMMAND, markdown
from benchmarks.published import published
from retail_uda.cli.train import read_settings
from retail_uda.config.settings import BenchmarkName
from retail_uda.errors import UserError
from retail_uda.files import write_bytes
from retail_uda.photos.public_sets import BENCHMARKS
from retail_uda.runs.folder import RunFolder
from retail_uda.runs.journal import read_metrics
from retail_uda.runs.versions import code_version
from retail_uda.shop.product_table import to_spreadsheet


def last_and_oracle(entries: list[dict[str, Any]], metric: str) -> tuple[float, float]:
    """The oracle picks its step by target labels, which no real deployment has."""

    def figure(scores: dict[str, Any]) -> float:
        return statistics.mean(level[metric] for level in scores.get("levels", {"": scores}).values())

    scored = [entry for entry in entries if "test" in entry]
    best = max(scored, key=lambda entry: figure(entry.get("validation", entry["test"])))
    return figure(scored[-1]["test"]), figure(best["test"])


def main(
    benchmark: BenchmarkName,
    root: Path,
    out: Path,
    methods: Sequence[str] = ("source-only", "sdat", "sdat+nvc", "ssrt"),
    tasks: Sequence[str] = (),
    seeds: Sequence[int] = (0, 1, 2),
    flags: str = "",
) -> None:
    """Run each cell on a GPU of its own, so that it keeps the paper's batch. Prints Markdown, and writes CSV.

    Args:
        benchmark: The data set.
        root: Its folder.
        out: For the runs. A cell that finished with the same settings and code is not run again.
        methods: `default` is our own recipe.
        tasks: By default all.
        seeds: For the mean and the spread.
        flags: More arguments for `train`, in quotes.
    """
    tasks, code = tasks or BENCHMARKS[benchmark].tasks, code_version()["code"]
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(torch.cuda.device_count())))).split(",")
    free: SimpleQueue[str] = SimpleQueue()
    for gpu in gpus:
        free.put(gpu)

    def arguments(method: str, task: str, seed: int) -> list[str]:
        named = [] if method == "default" else ["--method", method]
        return [
            "--benchmark",
            benchmark,
            "--root",
            str(root),
            "--task",
            task,
            "--seed",
            str(seed),
            *named,
            *shlex.split(flags),
        ]

    def run_cell(cell: tuple[str, str, int]) -> tuple[float, float]:
        key = hashlib.sha256(repr((read_settings(arguments(*cell)).flat(), code)).encode()).hexdigest()[:8]
        run = RunFolder(out / "-".join(map(str, (benchmark, *cell, key))).replace(":", "-"))
        if not run.model.exists():
            gpu = free.get()
            try:
                words = [*COMMAND, "train", "--cache", str(out / "cache"), *arguments(*cell), "--out", str(run.path)]
                subprocess.run(
                    words, env=os.environ | {"CUDA_VISIBLE_DEVICES": gpu}, stdout=subprocess.DEVNULL, check=True
                )
            finally:
                free.put(gpu)
        return last_and_oracle(read_metrics(run), BENCHMARKS[benchmark].metric)

    cells = list(product(methods, tasks, seeds))
    backbone = read_settings(arguments(*cells[0])).backbone
    with ThreadPoolExecutor(len(gpus)) as pool:
        results = dict(zip(cells, pool.map(run_cell, cells), strict=True))
    rows = []
    for method, task in product(methods, [*tasks, "mean"]):
        size, theirs = published(benchmark, backbone, method)
        over, figures = tasks if task == "mean" else [task], []
        for kind in (0, 1):
            by_seed = [100 * statistics.mean(results[method, one, seed][kind] for one in over) for seed in seeds]
            figures += [
                round(statistics.mean(by_seed), 1),
                round(statistics.stdev(by_seed), 1) if len(seeds) > 1 else "",
            ]
        comparable = task != "mean" or len(tasks) == len(BENCHMARKS[benchmark].tasks)
        rows.append([method, task, len(seeds), *figures, theirs.get(task, "") if comparable else ""])
    header = ["method", "task", "seeds", "last step", "last step sd", "oracle", "oracle sd", f"published (ViT-{size})"]
    write_bytes(out / f"{benchmark}.csv", to_spreadsheet([header, *rows]))
    print(markdown(header, rows))


if __name__ == "__main__":
    try:
        tyro.cli(main)
    except (UserError, subprocess.CalledProcessError) as error:
        sys.exit(f"Error: {error}")
