"""Export, and the checks that a file must pass before it takes its place."""

import base64
import hashlib
import logging
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import onnx
import torch

from retail_uda.errors import UserError, name_some
from retail_uda.export.details import set_info
from retail_uda.export.graph import StudentGraph, build_graph, with_teacher
from retail_uda.export.int8 import quantise
from retail_uda.files import read_json, replacing
from retail_uda.models.readout import Readout
from retail_uda.photos.reading import read_square
from retail_uda.recognition.classifier import Classifier
from retail_uda.recognition.decision import decide
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.runtime import Runtime
from retail_uda.recognition.scoring import score_embeddings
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
    record, network, readout = folder.read_finished()
    if out.suffix != ".onnx" or out.is_dir():
        raise UserError(f"--out should name a file that ends in .onnx, not '{out}'.")
    log.info("Exporting in %s.", precision)
    student = StudentGraph(network, readout, record.settings).eval()
    teacher = onnx.load(folder.teacher) if readout.teacher else None
    info = _model_info(record, readout, folder, student.side, teacher)
    if fold and (own := Shop.of_model(folder.model, shop)).version():
        info = _fold(info, folder, own.folder)
    paths = sorted(folder.samples.glob("*.jpg"))[: _FP32_SAMPLES if precision == "fp32" else None]
    if not paths:
        raise UserError(f"'{folder.samples}' has no photos to check the export on.")
    samples = np.stack([read_square(path, student.side, info.resample) for path in paths])
    with torch.no_grad():
        outputs = zip(*map(student, torch.from_numpy(samples).split(8)), strict=True)
        expected = [torch.cat(parts).numpy() for parts in outputs]
    if precision == "fp16":
        network.encoder.backbone.half()
    model = quantise(build_graph(student)) if precision == "int8" else build_graph(student)
    if teacher:
        model = with_teacher(model, teacher)
    with folder.checkpoint.open("rb") as checkpoint:
        network_id = f"{hashlib.file_digest(checkpoint, 'sha256').hexdigest()[:12]}-{precision}"
    set_info(model, replace(info, network=network_id, provenance=info.provenance | {"precision": precision}))
    with replacing(out) as partial:
        partial.write_bytes(model.SerializeToString())
        _check(partial, samples, expected, precision)


def _model_info(
    record: Record, readout: Readout, folder: RunFolder, student_side: int, teacher: onnx.ModelProto | None
) -> ModelInfo:
    settings, facts = record.settings, {entry.key: entry.value for entry in teacher.metadata_props} if teacher else {}
    provenance = {"method": settings.method or "default", "backbone": record.architecture.name}
    provenance["teacher"] = facts.get("name", "none")
    return ModelInfo(
        id="",
        products=record.products,
        side=max(student_side, int(facts.get("side", 0))),
        student_side=student_side,
        resample=settings.views.resample,
        calibration=readout.calibration,
        gallery=readout.gallery,
        teacher=readout.teacher,
        teacher_id=hashlib.sha256(folder.teacher.read_bytes()).hexdigest()[:12] if teacher else "",
        head=bool(readout.head_scale),
        colour=bool(record.colour),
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


def _fold(info: ModelInfo, folder: RunFolder, shop: Path) -> ModelInfo:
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
    return replace(folded, head=info.head and folded.gallery is classifier.live.runtime.info.gallery)


def _check(model: Path, samples: np.ndarray, expected: list[np.ndarray], precision: Precision) -> None:
    runtime = Runtime(model, "cpu")
    found = [output for output in runtime.student([*samples]) if output is not None]
    if precision == "fp32":
        _require_equal(expected, found)
    else:
        _require_no_loss(expected, found, runtime.info, precision)
    if runtime.info.calibration.teacher and not np.isfinite(runtime.teacher([samples[0]])).all():
        raise UserError("The run's teacher.onnx is damaged. Nothing was written.")


def _require_equal(expected: list[np.ndarray], found: list[np.ndarray]) -> None:
    gap = np.max([np.abs(ours - theirs).max() for ours, theirs in zip(expected, found, strict=False)])
    if not gap <= _FP32_TOLERANCE:
        raise UserError(f"The exported model differs from torch by {gap:.2g} on the run's photos. Nothing was written.")


def _require_no_loss(expected: list[np.ndarray], found: list[np.ndarray], info: ModelInfo, precision: str) -> None:
    """By the student's first look, since the teacher is the same in every precision."""
    alone = replace(info.calibration, teacher=None)
    exact, rough = (
        score_embeddings(info.gallery, alone, outputs[0], head=outputs[1] if info.head else None)
        for outputs in (expected, found)
    )
    guesses = rough.probabilities.argmax(1)
    agreement = np.mean(exact.probabilities.argmax(1) == guesses)
    # By fp32's own probabilities, so that flipping a toss-up costs nothing and flipping a sure answer costs it all.
    loss = np.mean(exact.probabilities.max(1) - exact.probabilities[np.arange(len(guesses)), guesses])
    before, after = (np.mean(decide(scores, alone) == "accepted") for scores in (exact, rough))
    summary = (
        f"{precision} agrees with fp32 on {agreement:.1%} of {len(guesses)} photos, for an expected loss of "
        f"{100 * loss:.2f} points, and accepts {after:.1%} at a first look where fp32 accepts {before:.1%}."
    )
    if not (np.isfinite(found[0]).all() and loss <= _LARGEST_LOSS and before - after <= _LARGEST_COVERAGE_LOSS):
        raise UserError(f"{summary} That is a real loss, so nothing was written. Export in fp32.")
    log.info("%s", summary)
