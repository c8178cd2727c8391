"""How long a model swap holds up a till's answers, with a stand-in as large as a supermarket's model."""

import base64
import os
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import onnx
import tyro
from onnx import helper

from benchmarks.common import markdown, serving
from retail_uda.recognition.model_file import ModelInfo


def write_stand_in(model: Path, path: Path, name: str, pictures: int) -> None:
    """The model with the same answers, and with the details of a large range."""
    proto, rng = onnx.load(model), np.random.default_rng(0)
    info = ModelInfo.from_metadata({entry.key: entry.value for entry in proto.metadata_props}, model)
    more = [f"{number:013}" for number in range(pictures)]
    info = replace(
        info,
        id=name,
        details=info.details | {key: {"name": f"Product {key}", "barcode": key, "price": "1.99"} for key in more},
        pictures=info.pictures | {key: base64.b64encode(rng.bytes(4000)).decode() for key in more},
    )
    helper.set_model_props(proto, info.to_metadata())
    onnx.save(proto, path)


def main(model: Path, photo: Path, pictures: int = 10_000, swaps: int = 3) -> None:
    """One till asks fifty times a second on one connection, while the model file is replaced."""
    jpeg, rows = photo.read_bytes(), []
    with tempfile.TemporaryDirectory() as name:
        served, spare = Path(name, "model.onnx"), Path(name, "spare")
        for version in ("even", "odd"):
            write_stand_in(model, Path(name, version), version, pictures)
        shutil.copy(Path(name, "even"), served)
        with serving(served) as (port, _), httpx.Client(trust_env=False, timeout=60) as till:

            def ask() -> tuple[float, str]:
                time.sleep(0.02)
                began = time.perf_counter()
                answer = till.post(f"http://127.0.0.1:{port}/v1/classify", content=jpeg).raise_for_status()
                return 1000 * (time.perf_counter() - began), answer.json()["model"]

            for swap in range(1, swaps + 1):
                shutil.copy(Path(name, wanted := ("even", "odd")[swap % 2]), spare)
                calm = [ask()[0] for _ in range(110)][10:]
                os.replace(spare, served)
                began, during = time.perf_counter(), [ask()]
                while during[-1][1] != wanted:
                    during.append(ask())
                seconds = time.perf_counter() - began
                during += [ask() for _ in range(100)]  # The old model is freed meanwhile.
                figures = (np.median(calm), max(calm), max(during)[0])
                rows.append((f"{served.stat().st_size / 1e6:.0f}", f"{seconds:.1f}", *(f"{ms:.0f}" for ms in figures)))
    print(markdown(("file, MB", "swap, s", "usual answer, ms", "slowest before", "slowest in the swap"), rows))


if __name__ == "__main__":
    tyro.cli(main)
