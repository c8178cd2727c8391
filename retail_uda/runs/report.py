"""What a run leaves for people and for export: its report, a picture of each product, and sample photos."""

import base64
import logging
import re
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from retail_uda.errors import name_some
from retail_uda.files import write_bytes, write_json
from retail_uda.models.recogniser import Readout
from retail_uda.photos.cache import PhotoCache
from retail_uda.photos.reading import to_jpeg, to_picture
from retail_uda.photos.synthesis.painter import Painter
from retail_uda.photos.training_data import TrainingData
from retail_uda.runs.folder import Record, RunFolder
from retail_uda.seeds import seeded

_SAMPLES = 256
_TWIN_CONFUSION = 0.25
_TWIN_SIMILARITY = 0.9
log = logging.getLogger(__name__)


def twins(readout: Readout, confusion: Tensor) -> list[tuple[int, int]]:
    """Pairs of products that the model cannot tell apart."""
    alike = readout.prototypes @ readout.prototypes.T
    mixed_up = (confusion + confusion.T) / 2 >= _TWIN_CONFUSION
    # One unlucky scene can confuse any two, so they must also resemble each other.
    pairs = ((mixed_up & (alike > 0.5)) | (alike >= _TWIN_SIMILARITY)).triu(1).nonzero()
    return [(first, second) for first, second in pairs.tolist()]


def write_report(
    run: RunFolder,
    record: Record,
    data: TrainingData,
    seen: Tensor,
    pairs: list[tuple[int, int]],
    scores: dict[str, Any],
) -> None:
    """`seen` are the products that store crops surely show."""
    caches = [PhotoCache(run.path / folder) for folder in record.caches.values()]
    counts = seen.bincount(minlength=len(record.products))
    report: dict[str, Any] = {
        "products": len(record.products),
        "store_crops": data.crop_count,
        "steps": record.steps,
        "cannot_tell_apart": [[record.products[number] for number in pair] for pair in pairs],
        "never_seen_in_store": [record.products[number] for number in torch.where(counts == 0)[0]],
        "skipped_photos": [message for cache in caches for message in cache.skipped],
        "same_photo_under_several_products": [paths for cache in caches for paths in cache.shared],
        "scores": scores,
    }
    lines = ["# Run report", "", f"{report['products']} products, {data.crop_count} store crops, {record.steps} steps."]
    for name, figures in scores.items():
        lines += ["", f"Accuracy on the {name} photos: {figures['accuracy']:.1%}."]
    for key in ("cannot_tell_apart", "never_seen_in_store", "skipped_photos", "same_photo_under_several_products"):
        items = [
            " and ".join(map(_literal, item)) if isinstance(item, list) else _literal(item) for item in report[key]
        ]
        lines += ["", f"## {key.replace('_', ' ').capitalize()}", "", *([f"- {item}" for item in items] or ["None."])]
    write_json(run.report_json, report)
    write_bytes(run.report, "\n".join([*lines, ""]).encode(errors="replace"))
    if twin_ids := report["cannot_tell_apart"]:
        log.warning("The model cannot tell apart %s.", name_some("' and '".join(pair) for pair in twin_ids))
    if data.crop_count and (unseen := report["never_seen_in_store"]):
        log.info("Never seen in the store: %s.", name_some(unseen))


def keep_photos(run: RunFolder, record: Record, data: TrainingData) -> None:
    """So that a finished run exports without the folders that it was trained on."""
    pictures = {}
    for product, (row, *_) in zip(record.products, data.rows_by_product, strict=True):
        size = data.source.sizes[row] / data.source.sizes[row].max() * 256
        photo = Image.fromarray(data.source.read([row])[0]).resize(tuple(np.maximum(size, 1).astype(int)))
        pictures[product] = base64.b64encode(to_picture(photo)).decode()
    write_json(run.pictures, pictures)
    painter, rng = Painter(data, 256), seeded(record.settings.seed, "samples")
    crops = rng.permutation(data.crop_count)[:_SAMPLES]
    for number in range(len(crops) or min(_SAMPLES, 8 * len(record.products))):
        sample = painter.crop(crops[number]) if len(crops) else painter.product(number % len(record.products), rng)
        write_bytes(run.samples / f"{number:03}.jpg", to_jpeg(sample))


def _literal(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.splitlines())} {fence}"
