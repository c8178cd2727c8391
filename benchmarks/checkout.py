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
from retail_uda.photos.folders import read_unlabelled
from retail_uda.photos.reading import read_photo, to_jpeg
from retail_uda.recognition.runtime import Device

Answer = Callable[[list[bytes]], object]
_LARGE, _LARGE_PHOTOS = (4000, 3000), 16


def stock(backbone: str, device: Device) -> Answer:
    """A default session, with Pillow and NumPy in front. Its weights do not affect its time."""
    model = timm.create_model(SHORT_NAMES.get(backbone, backbone), num_classes=31).eval()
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


def times_of(answer: Answer, jpegs: list[bytes], batch: int) -> list[float]:
    time.sleep(0.2)  # The last session's threads may still be spinning.
    answer(jpegs[:8])
    times = []
    for start in range(0, len(jpegs) - batch + 1, batch):
        began = time.perf_counter()
        answer(jpegs[start : start + batch])
        times.append(time.perf_counter() - began)
    return times


def main(
    photos: Path,
    models: Sequence[Path],
    stocks: Sequence[str] = ("lcnet_100", "small"),
    device: Device = "cpu",
    batches: Sequence[int] = (1, 8),
    most: int = 200,
) -> None:
    """Time each model file and the stock exports, on photos as they are and enlarged to 12 megapixels.

    Args:
        photos: A folder of crops. How long we take depends on how clear they are.
        models: Our model files.
        stocks: The backbones of the stock exports. Speeds are relative to the first.
        device: cpu or cuda.
        batches: Photos in a call.
        most: How many of the photos to take.
    """
    contenders = {f"stock {backbone}": stock(backbone, device) for backbone in stocks}
    contenders |= {str(path): Classifier(path, device).predict for path in models}
    paths = np.random.default_rng(0).permutation(read_unlabelled(photos).paths)[:most]
    own = [Path(path).read_bytes() for path in paths]
    large = [to_jpeg(read_photo(jpeg).resize(_LARGE)) for jpeg in own[:_LARGE_PHOTOS]]
    rows = []
    for name, jpegs, batch in (*(("crops", own, batch) for batch in batches), ("12 MP", large, 1)):
        timed = {contender: times_of(answer, jpegs, batch) for contender, answer in contenders.items()}
        baseline = np.median(next(iter(timed.values())))
        for contender, times in timed.items():
            middle, tail = np.percentile(times, [50, 99])
            figures = (f"{1000 * middle:.1f}", f"{1000 * tail:.1f}", f"{batch / np.mean(times):.0f}")
            rows.append((name, batch, contender, *figures, f"{baseline / middle:.2f}x"))
    print(markdown(("input", "batch", "model", "p50 ms", "p99 ms", "photos/s", "speed at p50"), rows))


if __name__ == "__main__":
    tyro.cli(main)
