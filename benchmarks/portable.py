"""A run's portable export in OpenVINO, beside its usual file in onnxruntime."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tyro

from benchmarks.common import markdown
from retail_uda.export import export
from retail_uda.photos.folders import read_unlabelled
from retail_uda.photos.reading import Pixels
from retail_uda.recognition.crop import read_crop
from retail_uda.recognition.decision import decide
from retail_uda.recognition.model_file import IMAGE, SECOND_LOOK
from retail_uda.recognition.runtime import Runtime
from retail_uda.recognition.scoring import score_crops


class OpenVinoRuntime(Runtime):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "cpu")
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Else importing it calls home.
        import openvino

        options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "0")}
        self._compiled = openvino.Core().compile_model(path, "CPU", options)

    def run(self, squares: Sequence[Pixels], outputs: list[str], second_look: bool = False) -> list[np.ndarray]:
        look = {SECOND_LOOK: np.array(second_look)} if self.info.teacher else {}
        each = [self._compiled({IMAGE: np.stack([square])} | look) for square in squares]
        return [np.concatenate([found[name] for found in each]) for name in outputs]


def main(run: Path, photos: Path, every: int = 8) -> None:
    """Compare their answers on every so many of a folder's photos."""
    with tempfile.TemporaryDirectory() as scratch:
        export(run, path := Path(scratch, "portable.onnx"), fold=False, portable=True)
        runtimes = Runtime(run / "model.onnx", "cpu"), OpenVinoRuntime(path)
        sizes = [round(runtime.path.stat().st_size / 1e6) for runtime in runtimes]
    info = runtimes[0].info
    crops = [read_crop(photo, info) for photo in read_unlabelled(photos).paths[::every]]
    usual, portable = (score_crops(runtime, runtime.info, crops) for runtime in runtimes)
    products = np.sum(usual.probabilities.argmax(axis=1) == portable.probabilities.argmax(axis=1))
    statuses = np.sum(decide(usual, info.calibration) == decide(portable, info.calibration))
    header = ("photos", "same product", "same status", "usual MB", "portable MB")
    print(markdown(header, [(len(crops), products, statuses, *sizes)]))


if __name__ == "__main__":
    tyro.cli(main)
