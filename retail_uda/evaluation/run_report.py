"""What a run leaves for people, for review and for export: its reports, groups, pictures and sample photos."""

import base64
import logging
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from retail_uda.errors import name_some
from retail_uda.evaluation.store_page import Findings, find, store_page
from retail_uda.files import write_bytes, write_json
from retail_uda.labelling.groups import Group
from retail_uda.photos.cache import PhotoCache
from retail_uda.photos.reading import to_jpeg, to_picture
from retail_uda.photos.synthesis.painter import Painter
from retail_uda.photos.training_data import TrainingData
from retail_uda.recognition.review import GROUPS_FORMAT
from retail_uda.runs.folder import Record, RunFolder
from retail_uda.seeds import seeded

_SAMPLES = 256
_LISTS = (
    "cannot_tell_apart",
    "changed_packaging",
    "never_seen_in_store",
    "skipped_photos",
    "same_photo_under_several_products",
)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ending:
    """How a run ended."""

    groups: list[Group]
    """Their crops are rows of the training data."""
    twins: list[list[int]]
    rung_up: float | None
    scores: dict[str, Any]


def write_reports(run: RunFolder, record: Record, data: TrainingData, ending: Ending) -> None:
    findings = find(ending.groups, ending.twins, len(record.products))
    names = [record.details.get(product, {}).get("name") or product for product in record.products]
    page = store_page(findings, ending.rung_up, data, names)
    write_bytes(run.report_page, page.encode(errors="replace"))
    _write_report(run, record, data, ending, findings)
    _write_groups(run, data, ending)
    _keep_photos(run, record, data)


def _write_report(run: RunFolder, record: Record, data: TrainingData, ending: Ending, findings: Findings) -> None:
    caches, products = [PhotoCache(run.path / folder) for folder in record.caches.values()], record.products
    witnesses = Counter(group.witness.name.lower() for group in ending.groups for _ in group.crops)
    report: dict[str, Any] = {
        "products": len(products),
        "store_crops": data.crop_count,
        "steps": record.steps,
        "rung_up": ending.rung_up,
        "crops_by_witness": dict(witnesses),
        "cannot_tell_apart": [[products[number] for number in pair] for pair in ending.twins],
        "changed_packaging": [products[number] for number in findings.changed],
        "never_seen_in_store": [products[number] for number in findings.unseen],
        "skipped_photos": [message for cache in caches for message in cache.skipped],
        "same_photo_under_several_products": [paths for cache in caches for paths in cache.shared],
        "scores": ending.scores,
    }

    def named(text: str) -> str:
        return _literal(f"{text} ({name})" if (name := record.details.get(text, {}).get("name")) else text)

    lines = ["# Run report", "", f"{len(products)} products, {data.crop_count} store crops, {record.steps} steps."]
    if ending.rung_up is not None:
        lines += ["", share := f"About {ending.rung_up:.0%} of crops like the store's will be rung up without asking."]
        log.info("%s", share)
    for name, figures in ending.scores.items():
        lines += ["", f"Accuracy on the {name} photos: {figures['accuracy']:.1%}."]
    for key in _LISTS:
        items = [" and ".join(map(named, item)) if isinstance(item, list) else named(item) for item in report[key]]
        lines += ["", f"## {key.replace('_', ' ').capitalize()}", "", *([f"- {item}" for item in items] or ["None."])]
    write_json(run.report_json, report)
    write_bytes(run.report, "\n".join([*lines, ""]).encode(errors="replace"))
    if pairs := report["cannot_tell_apart"]:
        log.warning("The model cannot tell apart %s.", name_some("' and '".join(pair) for pair in pairs))
    if data.crop_count and (unseen := report["never_seen_in_store"]):
        log.info("Never seen in the store: %s.", name_some(unseen))


def _write_groups(run: RunFolder, data: TrainingData, ending: Ending) -> None:
    if not ending.groups:
        return
    groups = [
        {
            "group": data.crop_digest(group.crops[0]),
            "product": data.products[group.product] if group.product >= 0 else "",
            "witness": group.witness.name.lower(),
            "doubted": group.doubted,
            "candidates": {data.products[number]: round(chance, 4) for number, chance in group.candidates.items()},
            "photos": [data.crop_path(row) for row in group.crops],
            "crops": [data.crop_digest(row) for row in group.crops],
        }
        for group in ending.groups
    ]
    sizes = np.array([len(group.crops) for group in ending.groups])
    able = [bool(group.witness) and not np.isin(group.product, ending.twins) for group in ending.groups]
    # The share of crops with a witness that also clear the thresholds. Review's estimates rest on it.
    passing = min(1.0, ending.rung_up * sizes.sum() / sizes[able].sum()) if ending.rung_up and any(able) else 0.8
    write_json(run.groups, {"format": GROUPS_FORMAT, "rung_up": ending.rung_up, "passing": passing, "groups": groups})


def _keep_photos(run: RunFolder, record: Record, data: TrainingData) -> None:
    """So that a finished run exports without the folders that it was trained on."""
    pictures = {
        product: base64.b64encode(to_picture(data.product_picture(number), len(record.products))).decode()
        for number, product in enumerate(record.products)
    }
    write_json(run.pictures, pictures)
    painter, rng = Painter(data, 256), seeded(record.settings.seed, "samples")
    crops = rng.permutation(data.crop_count)[:_SAMPLES]
    for number in range(len(crops) or min(_SAMPLES, 8 * len(record.products))):
        sample = painter.crop(crops[number]) if len(crops) else painter.product(number % len(record.products), rng)
        write_bytes(run.samples / f"{number:03}.jpg", to_jpeg(sample))


def _literal(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.splitlines())} {fence}"
