"""A run's metrics, as JSON Lines and for TensorBoard."""

import json
from collections.abc import Iterator
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from retail_uda.base.files import write_bytes
from retail_uda.training.run_folder import RunFolder


def read_metrics(run: RunFolder) -> list[dict[str, Any]]:
    # What follows the last line break was cut off by a crash.
    return [json.loads(line) for line in run.metrics.read_bytes().split(b"\n")[:-1]] if run.metrics.exists() else []


class Journal:
    def __init__(self, run: RunFolder, step: int) -> None:
        """Go on from `step`, and forget what a broken run logged after it."""
        self._path = run.metrics
        write_bytes(self._path, b"".join(_line(entry) for entry in read_metrics(run) if 0 < entry["step"] <= step))
        self._board = SummaryWriter(str(run.tensorboard), purge_step=step + 1)

    def add(self, step: int, seconds: float, figures: dict[str, Any]) -> None:
        with self._path.open("ab") as file:
            file.write(_line({"step": step, "seconds": round(seconds, 2)} | figures))
        for name, value in _flat(figures):
            self._board.add_scalar(name, value, step)

    def close(self) -> None:
        self._board.close()


def _line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def _flat(figures: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in figures.items():
        yield from _flat(value, f"{prefix}{name}/") if isinstance(value, dict) else [(prefix + name, value)]
