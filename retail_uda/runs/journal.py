"""A run's metrics, as JSON Lines and for TensorBoard."""

import io
import json
from collections.abc import Iterator
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from retail_uda.files import write_bytes
from retail_uda.runs.folder import RunFolder


def read_metrics(run: RunFolder) -> list[dict[str, Any]]:
    # What follows the last line break was cut off by a crash.
    return [json.loads(line) for line in run.metrics.read_bytes().split(b"\n")[:-1]] if run.metrics.exists() else []


class Journal:
    def __init__(self, run: RunFolder, step: int) -> None:
        """Go on from `step`, and forget what a broken run logged after it."""
        self._files = {run.metrics: _line, run.tensorboard / "events.out.tfevents.0": _event}
        kept = [entry for entry in read_metrics(run) if 0 < entry["step"] <= step]
        for path, encode in self._files.items():
            write_bytes(path, b"".join(map(encode, kept)))

    def add(self, step: int, seconds: float, figures: dict[str, Any]) -> None:
        for path, encode in self._files.items():
            with path.open("ab") as file:
                file.write(encode({"step": step, "seconds": round(seconds, 2)} | figures))


def _line(entry: dict[str, Any]) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def _event(entry: dict[str, Any]) -> bytes:
    """Not through a SummaryWriter, whose thread would meet a full disk with a traceback of its own."""
    values = [{"tag": name, "simple_value": value} for name, value in _flat(entry) if name not in ("step", "seconds")]
    event = Event(step=entry["step"], wall_time=entry["seconds"], summary={"value": values})
    RecordWriter(record := io.BytesIO()).write(event.SerializeToString())
    return record.getvalue()


def _flat(figures: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in figures.items():
        yield from _flat(value, f"{prefix}{name}/") if isinstance(value, dict) else [(prefix + name, value)]
