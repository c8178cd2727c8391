"""Runs the probes on a sample of a run's photos, and saves the figures."""

import logging
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from retail_uda.errors import UserError
from retail_uda.evaluation.figures import plots, probes
from retail_uda.evaluation.run_scores import by_readout, map_test_views, negative_views, score_photos
from retail_uda.files import replacing, write_json
from retail_uda.labelling.teacher import Teacher
from retail_uda.models.vit import VitEncoder
from retail_uda.photos.cache import PhotoCache, build_cache
from retail_uda.photos.folders import PhotoSet, read_test_set
from retail_uda.runs.folder import RunFolder
from retail_uda.runs.inputs import find_photos
from retail_uda.runs.journal import read_metrics
from retail_uda.training.distributed import DistributedContext

_STRENGTHS = (0.2, 0.3, 0.4)
_ATTENTION_PHOTOS = 8
log = logging.getLogger(__name__)


def analyze(run: Path, out: Path, test: Path | None = None, photos: int = 300) -> list[Path]:
    """Write the figures and `analysis.json` into `out`, and return their paths."""
    if photos < 2:
        raise UserError(f"--photos must be at least 2, not {photos}.")
    folder = RunFolder(run)
    record, network, readout = folder.read_finished()
    settings, context = record.settings, DistributedContext(record.settings.machine)
    network.to(context.device)
    network.precision = context.precision
    sets = find_photos(settings, folder).sets | ({"test": read_test_set(test, record.products)} if test else {})

    def on(cache: PhotoCache, work: Callable[[Tensor], Tensor]) -> np.ndarray:
        return map_test_views(lambda images, _: work(images), cache, settings, context).numpy()

    with tempfile.TemporaryDirectory() as scratch:

        def sample(whole: PhotoSet, most: int = photos) -> PhotoCache:
            rows = np.random.default_rng(0).permutation(len(whole))[:most].tolist()
            return build_cache(whole.pick(rows), Path(scratch), settings.views.resample)

        store = sets["target"] or sets.get("test") or sets["source"]
        crops, shown = sample(store), sample(store, _ATTENTION_PHOTOS)
        features = {
            "source": on(sample(sets["source"]), lambda images: network(images).features),
            "target": on(crops, lambda images: network(images).features),
            "negative views": on(crops, lambda images: network(negative_views(images, 0)).features),
        }
        pictures = on(shown, lambda images: images.permute(0, 2, 3, 1).clamp(0, 1))
        drawn = {
            "tsne": plots.feature_map(features),
            "attention": plots.attention_sheet(pictures, on(shown, partial(probes.attention, network))),
            "curves": plots.training_curves(read_metrics(folder)),
        }
        measured: dict[str, Any] = {"chance": 1 / len(record.products)}
        if "test" in sets:
            labelled = sample(sets["test"])
            truths = np.array([record.products.index(product) for product in labelled.photos.products])

            def accuracy(block: int | None, strength: float) -> float:
                answers = on(labelled, partial(probes.perturbed_answers, network, block=block, strength=strength))
                return float(np.mean(answers == truths))

            depth = network.encoder.depth if isinstance(network.encoder, VitEncoder) else 0
            blocks = sorted({depth * third // 3 for third in range(3)}) if depth else []
            places = {"raw input": None} | {f"block {block}": block for block in blocks}
            by_place = {name: {size: accuracy(block, size) for size in _STRENGTHS} for name, block in places.items()}
            drawn["robustness"] = plots.robustness_bars(accuracy(None, 0), by_place)
            teacher = (
                Teacher(folder.teacher, folder.descriptors, [], context.threads, context.gpu)
                if readout.teacher
                else None
            )
            scores = score_photos(
                by_readout(network, readout, teacher), labelled, record.products, settings, context, True
            )
            measured |= scores | {"accuracy_under_perturbation": by_place}
        else:
            log.warning("Negative accuracy and robustness need labelled photos. Name them with --test.")
    for name, figure in drawn.items():
        with replacing(out / f"{name}.png") as partial_file:
            figure.savefig(partial_file, format="png", dpi=110)
    write_json(out / "analysis.json", measured)
    return [*(out / f"{name}.png" for name in drawn), out / "analysis.json"]
