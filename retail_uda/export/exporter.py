"""Export, and the checks that a file must pass before it takes its place."""

import base64
import hashlib
import logging
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from retail_uda.errors import UserError, name_some
from retail_uda.export.details import set_info
from retail_uda.export.graph import Standalone, build_graph
from retail_uda.export.int8 import quantise
from retail_uda.files import read_json, replacing
from retail_uda.models.recogniser import Recogniser
from retail_uda.photos.reading import read_square
from retail_uda.recognition.classifier import Classifier
from retail_uda.recognition.decision import Scores, decide
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.runtime import Runtime
from retail_uda.runs.folder import Record, RunFolder
from retail_uda.shop.decisions import by_topic, with_crop_labels
from retail_uda.shop.folder import Shop

Precision = Literal["fp32", "fp16", "int8"]

_FP32_SAMPLES = 16
_FP32_TOLERANCE = 2e-3
_LARGEST_LOSS = 0.005
_LARGEST_COVERAGE_LOSS = 0.03
log = logging.getLogger(__name__)


def export(run: Path, out: Path, precision: Precision = "fp32", *, fold: bool = True, shop: Path | None = None) -> None:
    """Write a finished run as one file. `fold` takes in what the shop has enrolled, renamed and removed."""
    folder = RunFolder(run)
    record, recogniser = folder.read_finished()
    if out.suffix != ".onnx" or out.is_dir():
        raise UserError(f"--out should name a file that ends in .onnx, not '{out}'.")
    log.info("Exporting in %s.", precision)
    info = _model_info(record, recogniser, folder)
    if fold and (own := Shop.of_model(folder.model, shop)).version():
        recogniser, info = _fold(recogniser, info, folder, own.folder)
    module = Standalone(recogniser, record.settings)
    paths = sorted(folder.samples.glob("*.jpg"))[: _FP32_SAMPLES if precision == "fp32" else None]
    if not paths:
        raise UserError(f"'{folder.samples}' has no photos to check the export on.")
    samples = np.stack([read_square(path, info.side, info.resample) for path in paths])
    with torch.no_grad():
        expected = [
            torch.cat(parts).numpy() for parts in zip(*map(module, torch.from_numpy(samples).split(8)), strict=True)
        ]
    if precision == "fp16":
        recogniser.network.backbone.half()
    model = build_graph(module)
    if precision == "int8":
        model = quantise(model)
    with folder.checkpoint.open("rb") as checkpoint:
        network = f"{hashlib.file_digest(checkpoint, 'sha256').hexdigest()[:12]}-{precision}"
    set_info(model, replace(info, network=network, provenance=info.provenance | {"precision": precision}))
    with replacing(out) as partial:
        partial.write_bytes(model.SerializeToString())
        found = Runtime(partial, "cpu").run(samples)
        if precision == "fp32":
            _require_equal(expected, found)
        else:
            _require_no_loss(expected, found, info, precision)


def _model_info(record: Record, recogniser: Recogniser, folder: RunFolder) -> ModelInfo:
    settings, readout = record.settings, recogniser.readout
    provenance = {"method": settings.method or "default", "backbone": record.architecture.name}
    return ModelInfo(
        id="",
        products=record.products,
        side=Standalone(recogniser, settings).side,
        resample=settings.views.resample,
        calibration=readout.calibration,
        gallery=recogniser.gallery,
        details=record.details,
        removed=record.removed,
        enrolled_photos=record.enrolled_photos,
        provenance=provenance | {"steps": record.steps, "seed": settings.seed, "versions": record.versions},
        pictures=read_json(folder.pictures),
        shop=record.shop_id,
        listed_at=record.listed_at,
        decisions=by_topic(record.decisions),
        crop_labels=with_crop_labels({}, record.decisions),
    )


def _fold(recogniser: Recogniser, info: ModelInfo, folder: RunFolder, shop: Path) -> tuple[Recogniser, ModelInfo]:
    with tempfile.TemporaryDirectory() as scratch:
        model = folder.model
        if not model.exists():
            export(folder.path, model := Path(scratch, "model.onnx"), fold=False)
        classifier = Classifier(model, device="cpu", shop=shop)
    if problems := classifier.products.problems():
        raise UserError(f"Nothing was written. {problems[0]}")
    folded = classifier.info
    added = folded.products[len(info.products) :]
    pictures = {own: base64.b64encode(jpeg).decode() for own in added if (jpeg := classifier.products.picture(own))}
    details = {product: folded.details[product] for product in folded.products if product in folded.details}
    folded = replace(
        folded, pictures=folded.pictures | pictures, details=details, shop=classifier.shop.storage.identity()
    )
    log.info("Folding in the shop folder '%s'%s.", shop, f", which adds {name_some(added)}" if added else "")
    readout = replace(
        recogniser.readout,
        prototypes=torch.tensor(folded.gallery.prototypes),
        prototype_products=folded.gallery.owners,
        calibration=folded.calibration,
        head_scale=recogniser.readout.head_scale
        if len(folded.gallery.prototypes) == len(info.gallery.prototypes)
        else None,
    )
    return Recogniser(recogniser.network, readout).eval(), folded


def _require_equal(expected: list[np.ndarray], found: list[np.ndarray]) -> None:
    gap = np.max([np.abs(ours - theirs).max() for ours, theirs in zip(expected, found, strict=True)])
    if not gap <= _FP32_TOLERANCE:
        raise UserError(f"The exported model differs from torch by {gap:.2g} on the run's photos. Nothing was written.")


def _require_no_loss(expected: list[np.ndarray], found: list[np.ndarray], info: ModelInfo, precision: str) -> None:
    exact, rough = expected[0], found[0]
    agreement = np.mean(exact.argmax(1) == rough.argmax(1))
    # By fp32's own probabilities, so that flipping a toss-up costs nothing and flipping a sure answer costs it all.
    loss = np.mean(exact.max(1) - exact[np.arange(len(exact)), rough.argmax(1)])
    before, after = (
        np.mean(decide(Scores(outputs[0], outputs[2]), info.calibration) == "accepted") for outputs in (expected, found)
    )
    summary = (
        f"{precision} agrees with fp32 on {agreement:.1%} of {len(exact)} photos, for an expected loss of "
        f"{100 * loss:.2f} points, and accepts {after:.1%} where fp32 accepts {before:.1%}."
    )
    if not (np.isfinite(rough).all() and loss <= _LARGEST_LOSS and before - after <= _LARGEST_COVERAGE_LOSS):
        raise UserError(f"{summary} That is a real loss, so nothing was written. Export in fp32.")
    log.info("%s", summary)
