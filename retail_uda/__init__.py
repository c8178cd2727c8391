"""Recognise shop products at the checkout.

>>> from retail_uda import Classifier
>>> [result] = Classifier("run/model.onnx").predict(["crop.jpg"])  # doctest: +SKIP
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# These libraries read the switches when they are imported, and would otherwise call home.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

from retail_uda.errors import PhotoError, UserError

if TYPE_CHECKING:
    from retail_uda.evaluation.evaluator import evaluate
    from retail_uda.recognition.answers import Candidate, Result
    from retail_uda.recognition.classifier import Classifier

__all__ = ["Candidate", "Classifier", "PhotoError", "Result", "UserError", "evaluate"]
_HOMES = {
    "Candidate": "recognition.answers",
    "Classifier": "recognition.classifier",
    "Result": "recognition.answers",
    "evaluate": "evaluation.evaluator",
}


def __getattr__(name: str) -> Any:
    # Deferred, so that `--help` and loader processes do not pay for onnxruntime.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"retail_uda.{_HOMES[name]}"), name)
