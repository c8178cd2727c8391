"""A finished run, its teacher and its shop's changes, as one checked file."""

import base64
import hashlib
import logging
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import onnx

from retail_uda.errors import UserError, name_some
from retail_uda.export.checks import check_student, check_teacher, in_torch
from retail_uda.export.details import set_info
from retail_uda.export.graph import StudentGraph, build_graph, with_teacher
from retail_uda.export.int8 import in_standard_operators, quantise
from retail_uda.export.portable import make_portable, taking_bytes, widened
from retail_uda.files import read_json, replacing
from retail_uda.models.readout import Readout
from retail_uda.photos.reading import read_square
from retail_uda.recognition.classifier import Classifier
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.runtime import Runtime
from retail_uda.runs.folder import Record, RunFolder
from retail_uda.shop.decisions import by_topic, with_crop_labels
from retail_uda.shop.folder import Shop

Precision = Literal["fp32", "fp16", "int8"]

_FP32_SAMPLES = 16
log = logging.getLogger(__name__)


def export(
    run: Path,
    out: Path,
    precision: Precision = "fp32",
    *,
    fold: bool = True,
    shop: Path | None = None,
    portable: bool = False,
) -> None:
    """Write a finished run as one file. `fold` takes in what the shop has enrolled, renamed and removed.

    A `portable` file also loads in TensorRT and OpenVINO.
    """
    if portable and precision == "int8":
        raise UserError("A portable file is fp32 or fp16. Drop --portable or --precision int8.")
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
    expected = in_torch(student, samples)
    if precision == "fp16":
        network.encoder.backbone.half()
    model = build_graph(student)
    if precision == "int8":
        model = in_standard_operators(quantise(model))
    if portable:
        model = _portable(model, teacher, info)
    elif teacher:
        model = with_teacher(model, in_standard_operators(teacher))
    with folder.checkpoint.open("rb") as checkpoint:
        digest = hashlib.file_digest(checkpoint, "sha256").hexdigest()[:12]
    provenance = info.provenance | {"precision": precision, "portable": portable}
    set_info(model, replace(info, network=f"{digest}-{precision}" + "-portable" * portable, provenance=provenance))
    with replacing(out) as partial:
        partial.write_bytes(model.SerializeToString())
        runtime = Runtime(partial, "auto" if precision == "fp16" else "cpu")
        check_student(runtime, student, samples, expected, precision)
        if teacher:
            check_teacher(runtime, folder.teacher, samples)


def _portable(student: onnx.ModelProto, teacher: onnx.ModelProto | None, info: ModelInfo) -> onnx.ModelProto:
    student = make_portable(student, info.student_side)
    if not (teacher and info.teacher):
        return taking_bytes(student)
    teacher = make_portable(teacher, int(_facts(teacher)["side"]))
    lead = len(info.teacher.centre) - info.gallery.student_width
    return taking_bytes(with_teacher(widened(student, lead), widened(teacher, -lead)))


def _facts(teacher: onnx.ModelProto | None) -> dict[str, str]:
    return {entry.key: entry.value for entry in teacher.metadata_props} if teacher else {}


def _model_info(
    record: Record, readout: Readout, folder: RunFolder, student_side: int, teacher: onnx.ModelProto | None
) -> ModelInfo:
    settings, facts = record.settings, _facts(teacher)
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
