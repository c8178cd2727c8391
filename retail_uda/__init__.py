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
    from retail_uda.pipeline import train as train
    from retail_uda.recognition.answers import Candidate, Result
    from retail_uda.recognition.classifier import Classifier
    from retail_uda.recognition.items.finding import find
    from retail_uda.recognition.items.item import Found, Item, Update
    from retail_uda.recognition.items.masks import Box
    from retail_uda.recognition.items.tracker import Tracker
    from retail_uda.recognition.items.watching import watch

__all__ = [
    "Box",
    "Candidate",
    "Classifier",
    "Found",
    "Item",
    "PhotoError",
    "Result",
    "Tracker",
    "Update",
    "UserError",
    "evaluate",
    "find",
    "watch",
]
_HOMES = {
    "Box": "recognition.items.masks",
    "Candidate": "recognition.answers",
    "Classifier": "recognition.classifier",
    "Found": "recognition.items.item",
    "Item": "recognition.items.item",
    "Result": "recognition.answers",
    "Tracker": "recognition.items.tracker",
    "Update": "recognition.items.item",
    "evaluate": "evaluation.evaluator",
    "find": "recognition.items.finding",
    "train": "pipeline",  # Not in `__all__`, since it needs torch.
    "watch": "recognition.items.watching",
}


def __getattr__(name: str) -> Any:
    # Deferred, so that `--help` and loader processes do not pay for onnxruntime.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"retail_uda.{_HOMES[name]}"), name)
