"""One SDAT+NVC step, views included, beside the plain baseline. Each is timed in a process of its own."""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import tyro
from PIL import Image
from torch.utils.data import Dataset

from benchmarks.common import markdown, measure
from benchmarks.plain_step import pillow_views, plain_sdat_nvc_step
from retail_uda.config.recipes import settings_for
from retail_uda.demo.store import draw_store
from retail_uda.models.network import Network
from retail_uda.models.pretrained import find_architecture
from retail_uda.photos.cache import build_cache
from retail_uda.photos.folders import PhotoSet, read_labelled, read_unlabelled
from retail_uda.photos.training_data import TrainingData
from retail_uda.training.distributed import DistributedContext
from retail_uda.training.terms.base import Step
from retail_uda.training.trainer import Trainer

Way = Literal["plain", "fp32", "auto"]


class PillowBatches(Dataset):
    def __init__(self, data: TrainingData, batch: int) -> None:
        self.data, self.batch = data, batch

    def __getitem__(self, step: int) -> dict[str, torch.Tensor]:
        paths = np.random.default_rng(step).choice(self.data.source.photos.paths, (2, self.batch))
        return pillow_views(*([Image.open(path).convert("RGB").resize((256, 256)) for path in row] for row in paths))


def _steps(way: Way, store: Path, backbone: str, batch: int, count: int) -> Iterator[None]:
    machine = {"machine.compile": "off", "machine.recompute": "off"} if way == "plain" else {}
    precision = {"machine.precision": "auto" if way == "auto" else "fp32"}
    settings = settings_for(method="sdat+nvc", backbone=backbone, batch_size=batch, **machine, **precision)
    sets = read_labelled(store / "catalogue"), PhotoSet(), read_unlabelled(store / "crops")
    source, labelled, target = (build_cache(photos, store / "cache") for photos in sets)
    data = TrainingData(sorted(set(source.photos.products)), source, labelled, target, [])
    architecture, context = find_architecture(backbone), DistributedContext(settings.machine)
    trainer = Trainer(
        Network(architecture.build(224), architecture, settings.model, len(data.products)), data, settings, context
    )
    labels = torch.arange(batch, device=context.device) % len(data.products)
    for number, loaded in enumerate(
        context.load(PillowBatches(data, batch) if way == "plain" else trainer.batches(), range(count))
    ):
        if way == "plain":
            views = {name: images.to(context.device) for name, images in loaded.items()}
            plain_sdat_nvc_step(
                trainer.objective, trainer.updater, Step(number, 0, np.random.default_rng(), views, labels, labels)
            )
        else:
            trainer.step(number, count, loaded)
        if context.on_gpu:
            torch.cuda.synchronize()
        yield


def main(
    backbones: Sequence[str] = ("tiny",),
    batch: int = 16,
    steps: int = 4,
    ways: Sequence[Way] = ("plain", "fp32", "auto"),
    store: Path | None = None,
) -> None:
    """Time steps on drawn photos, with random weights.

    Args:
        backbones: Of tiny, small and base.
        batch: Photos per domain.
        steps: How many to take. The first quarter warms up.
        ways: The baseline, and ours in fp32 and in the precision that a run would pick.
        store: Time one way in this process, on this drawn store.
    """
    if store:
        ends = [time.perf_counter() for _ in _steps(ways[0], store, backbones[0], batch, steps)]
        seconds = statistics.mean(later - earlier for earlier, later in pairwise(ends[max(steps // 4 - 1, 0) :]))
        print(seconds, torch.cuda.max_memory_allocated() / 1e6 if torch.cuda.is_available() else 0)
        return
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        draw_store(Path(scratch), products=31, crops=4, tests=0)
        for backbone in backbones:
            timed = []
            for way in ways:
                options = "--backbones", backbone, "--batch", batch, "--steps", steps, "--ways", way, "--store", scratch
                took = measure(sys.executable, "-m", "benchmarks.step_time", *options)
                seconds, on_gpu = map(float, took.output.split())
                timed.append(seconds)
                rows.append(
                    (backbone, way, f"{seconds:.2f}", f"{timed[0] / seconds:.2f}x", f"{on_gpu or took.megabytes:.0f}")
                )
    print(markdown(("backbone", "way", "seconds a step", "speed", "peak MB"), rows))


if __name__ == "__main__":
    tyro.cli(main)
