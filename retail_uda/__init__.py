"""Recognise shop products at the checkout.

>>> from retail_uda import Classifier
>>> [result] = Classifier("run/model.onnx").predict(["crop.jpg"])  # doctest: +SKIP
"""

import os
from typing import TYPE_CHECKING, Any

# These libraries read the switches when they are imported, and would otherwise call home.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

from retail_uda.base.errors import PhotoError, UserError

if TYPE_CHECKING:
    from retail_uda.inference import Candidate, Classifier, Result, evaluate

__all__ = ["Candidate", "Classifier", "PhotoError", "Result", "UserError", "evaluate"]


def __getattr__(name: str) -> Any:
    # Deferred, so that `--help` and loader processes do not pay for onnxruntime.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from retail_uda import inference

    return getattr(inference, name)
