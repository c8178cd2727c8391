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
from onnx import helper, numpy_helper

from benchmarks.common import markdown, serving
from retail_uda.recognition.model_file import OUTPUTS, ModelInfo

_WIDTH = 1024


def write_stand_in(model: Path, path: Path, name: str, megabytes: int, pictures: int) -> None:
    """The model with the same answers, behind layers that add nothing, and with the details of a large range."""
    proto, rng = onnx.load(model), np.random.default_rng(0)
    graph, last = proto.graph, OUTPUTS[-1]
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = ["answer" if own == last else own for own in names]
    constants = {"column": np.array([-1, 1]), "zeros": np.zeros((1, _WIDTH), np.float32), "axis": np.array([1])}
    graph.node.extend(
        [helper.make_node("Reshape", ["answer", "column"], ["one"]), helper.make_node("Mul", ["one", "zeros"], ["x0"])]
    )
    for layer in range(layers := max(1, round(megabytes * 1e6 / (4 * _WIDTH**2)))):
        constants[f"w{layer}"] = rng.random((_WIDTH, _WIDTH), np.float32)
        graph.node.append(helper.make_node("MatMul", [f"x{layer}", f"w{layer}"], [f"x{layer + 1}"]))
    graph.node.append(helper.make_node("ReduceSum", [f"x{layers}", "axis"], ["nothing"], keepdims=0))
    graph.node.append(helper.make_node("Add", ["answer", "nothing"], [last]))
    graph.initializer.extend(numpy_helper.from_array(value, key) for key, value in constants.items())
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


def main(model: Path, photo: Path, megabytes: int = 70, pictures: int = 10_000, swaps: int = 3) -> None:
    """One till asks fifty times a second on one connection, while the model file is replaced."""
    jpeg, rows = photo.read_bytes(), []
    with tempfile.TemporaryDirectory() as name:
        served, spare = Path(name, "model.onnx"), Path(name, "spare")
        for version in ("even", "odd"):
            write_stand_in(model, Path(name, version), version, megabytes, pictures)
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
