from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from retail_uda.calibration.precision import recalibrate
from retail_uda.cli.evaluate import evaluate_with_progress
from retail_uda.cli.options import ModelOptions, parse


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """Set this model's threshold for `accepted` from labelled crops that it was not trained on.

    Example: retail-uda calibrate runs/first/model.onnx test --precision 0.99
    """

    photos: Annotated[Positional[Path], arg(metavar="DIR")]
    precision: float = 0.98
    """The share of accepted answers that must be right."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "calibrate", arguments)
    classifier = options.classifier()
    before = classifier.info.calibration.accept
    after = recalibrate(classifier, evaluate_with_progress(classifier, options.photos), options.precision)
    print(f"Accepting from a confidence of {after:.3f} (it was {before:.3f}). Saved in '{classifier.shop.folder}'.")
