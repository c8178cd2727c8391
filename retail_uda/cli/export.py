from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from retail_uda.cli.options import Switch, parse


@dataclass(frozen=True)
class Options:
    """Write a finished run as one ONNX file, checked against torch on the run's photos.

    Example: retail-uda export runs/first --out shop.onnx
    """

    run: Annotated[Positional[Path], arg(metavar="RUN")]
    out: Path
    """The file to write."""
    precision: Literal["fp32", "fp16", "int8"] = "fp32"
    """fp16 is for GPUs, and int8 for CPUs."""
    portable: Switch = False
    """Write plain operators only, for TensorRT and OpenVINO. With a teacher, the file is three times as large."""
    fold: bool = True
    """Take in the shop's enrolled, renamed and removed products."""
    shop: Path | None = None
    """The shop's folder. By default the run's own."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "export", arguments)
    from retail_uda.export import export

    export(options.run, options.out, options.precision, fold=options.fold, shop=options.shop, portable=options.portable)
    print(options.out)
