"""Accuracy against time, from the metrics of runs that were given `--test` and `--evaluations`."""

from collections.abc import Sequence
from pathlib import Path

import tyro
from matplotlib.figure import Figure

from retail_uda.runs.folder import RunFolder
from retail_uda.runs.journal import read_metrics


def main(runs: Sequence[Path], out: Path) -> None:
    figure = Figure((6.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for run in map(RunFolder, runs):
        settings = run.read_finished()[0].settings
        scored = [entry for entry in read_metrics(run) if "test" in entry]
        minutes, accuracies = (
            [entry["seconds"] / 60 for entry in scored],
            [100 * entry["test"]["accuracy"] for entry in scored],
        )
        axes.plot(minutes, accuracies, marker="o", label=f"{settings.method or 'default recipe'}, seed {settings.seed}")
    axes.set(xlabel="minutes", ylabel="test accuracy (%)", xlim=0, ylim=(None, 100))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    tyro.cli(main)
