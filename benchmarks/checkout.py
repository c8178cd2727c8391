"""From JPEG bytes to an answer, beside what a user would do without us: a stock export of the paper's ViT-small."""

import io
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
import tyro
from PIL import Image

from benchmarks.common import markdown
from retail_uda import Classifier
from retail_uda.models.pretrained import SHORT_NAMES
from retail_uda.photos.reading import read_photo, to_jpeg
from retail_uda.recognition.runtime import Device

Answer = Callable[[list[bytes]], object]
_SIZES = {"100 px": (100, 100), "12 MP": (4000, 3000)}


def stock(backbone: str, device: Device) -> Answer:
    """A default session, with Pillow and NumPy in front. Its weights do not affect its time."""
    model = timm.create_model(SHORT_NAMES[backbone], num_classes=31).eval()
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        path = f"{scratch}/stock.onnx"
        example = (torch.zeros(2, 3, 224, 224),)
        torch.onnx.export(
            model, example, path, input_names=["x"], dynamic_shapes=[{0: "n"}], external_data=False, verbose=False
        )
        session = onnxruntime.InferenceSession(path, providers=[f"{device.upper()}ExecutionProvider"])
    mean, std = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])  # type: ignore[arg-type]

    def answer(jpegs: list[bytes]) -> object:
        photos = [
            Image.open(io.BytesIO(jpeg)).convert("RGB").resize((256, 256)).crop((16, 16, 240, 240)) for jpeg in jpegs
        ]
        images = (np.array(photos, np.float32) / 255 - mean) / std
        return session.run(None, {"x": images.transpose(0, 3, 1, 2)})[0].argmax(1)

    return answer


def times_of(answer: Answer, jpegs: list[bytes], seconds: float) -> list[float]:
    time.sleep(0.2)  # The last session's threads may still be spinning.
    answer(jpegs[:8])
    times: list[float] = []
    while sum(times) < seconds:
        began = time.perf_counter()
        answer(jpegs)
        times.append(time.perf_counter() - began)
    return times


def main(
    photo: Path,
    models: Sequence[Path],
    backbone: str = "small",
    device: Device = "cpu",
    batches: Sequence[int] = (1, 8, 64),
    seconds: float = 2,
) -> None:
    """Time each model file and the stock export.

    Args:
        photo: Resized to make the inputs.
        models: Our model files.
        backbone: Of the stock export.
        device: cpu or cuda.
        batches: Photos in a call.
        seconds: How long to time each case. A slow one is called once.
    """
    contenders = {f"stock ViT-{backbone}": stock(backbone, device)} | {
        str(path): Classifier(path, device).predict for path in models
    }
    rows = []
    for size_name, size in _SIZES.items():
        jpeg = to_jpeg(read_photo(photo).resize(size))
        for batch in batches:
            timed = {name: times_of(answer, [jpeg] * batch, seconds) for name, answer in contenders.items()}
            baseline = np.median(next(iter(timed.values())))
            for name, times in timed.items():
                middle, tail = np.percentile(times, [50, 99])
                figures = (
                    f"{1000 * middle:.1f}",
                    f"{1000 * tail:.1f}",
                    f"{batch / np.mean(times):.0f}",
                    f"{baseline / middle:.1f}x",
                )
                rows.append((size_name, batch, name, len(times), *figures))
    print(markdown(("input", "batch", "model", "calls", "p50 ms", "p99 ms", "photos/s", "speed"), rows))


if __name__ == "__main__":
    tyro.cli(main)
