"""What an exported file must show on the run's photos before it takes its place."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from retail_uda.errors import UserError
from retail_uda.export.graph import StudentGraph
from retail_uda.recognition.decision import decide
from retail_uda.recognition.devices import CPU
from retail_uda.recognition.gallery import unit
from retail_uda.recognition.model_file import IMAGE, ModelInfo
from retail_uda.recognition.runtime import Runtime, session_options
from retail_uda.recognition.scoring import score_embeddings

_FP32_TOLERANCE = 2e-3
_LARGEST_LOSS = 0.005
_LARGEST_COVERAGE_LOSS = 0.03
_LEAST_TEACHER_COSINE = 0.98
log = logging.getLogger(__name__)


class _GpuProducts(TorchFunctionMode):
    """fp16 products as a GPU forms them, summed in fp32 and stored in fp16. A CPU's own are twenty times slower."""

    def __torch_function__(self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None) -> Any:
        is_product = func in (functional.linear, functional.conv2d, functional.scaled_dot_product_attention)
        if not is_product or args[0].dtype != torch.float16:
            return func(*args, **kwargs or {})
        return func(*(own.float() if isinstance(own, torch.Tensor) else own for own in args), **kwargs or {}).half()


@torch.no_grad()
def in_torch(student: StudentGraph, samples: np.ndarray) -> list[np.ndarray]:
    with _GpuProducts():
        outputs = zip(*map(student, torch.from_numpy(samples).split(8)), strict=True)
        return [torch.cat(parts).numpy() for parts in outputs]


def check_student(
    runtime: Runtime, student: StudentGraph, samples: np.ndarray, expected: list[np.ndarray], precision: str
) -> None:
    """`expected` is what torch gave in fp32, and `student` is what was exported."""
    found = [output for output in runtime.student([*samples]) if output is not None]
    if precision == "fp32":
        return _require_equal(expected, found)
    _require_no_loss(expected, found, runtime.info, f"{precision} on {runtime.device}")
    if precision == "fp16" and runtime.device == "cpu":  # There onnxruntime widens nearly all of it to fp32.
        _require_no_loss(expected, in_torch(student, samples), runtime.info, "fp16, rounded as on a GPU,")


def check_teacher(runtime: Runtime, own: Path, samples: np.ndarray) -> None:
    """The file's teacher must see a photo as the run's `own` does, from which the gallery was made."""
    session = onnxruntime.InferenceSession(own.read_bytes(), session_options(), [CPU])
    [expected], found = session.run(None, {IMAGE: samples[:2]}), runtime.teacher([*samples[:2]])
    if not np.isfinite(expected).all():
        raise UserError("The run's teacher.onnx is damaged. Nothing was written.")
    if not (cosine := (unit(expected) * unit(found)).sum(axis=1).min()) >= _LEAST_TEACHER_COSINE:
        raise UserError(
            f"The exported teacher differs from the run's: their cosine is {cosine:.3f}. Nothing was written."
        )


def _require_equal(expected: list[np.ndarray], found: list[np.ndarray]) -> None:
    gap = np.max([np.abs(ours - theirs).max() for ours, theirs in zip(expected, found, strict=False)])
    if not gap <= _FP32_TOLERANCE:
        raise UserError(f"The exported model differs from torch by {gap:.2g} on the run's photos. Nothing was written.")


def _require_no_loss(expected: list[np.ndarray], found: list[np.ndarray], info: ModelInfo, what: str) -> None:
    """By the student's first look, since the teacher is the same in every precision."""
    if not all(np.isfinite(output).all() for output in found):
        raise UserError(f"{what} overflows on the run's photos, so nothing was written. Export in fp32.")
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
        f"{what} agrees with fp32 on {agreement:.1%} of {len(guesses)} photos, for an expected loss of "
        f"{100 * loss:.2f} points, and accepts {after:.1%} at a first look where fp32 accepts {before:.1%}."
    )
    if not (loss <= _LARGEST_LOSS and before - after <= _LARGEST_COVERAGE_LOSS):
        raise UserError(f"{summary} That is a real loss, so nothing was written. Export in fp32.")
    log.info("%s", summary)
