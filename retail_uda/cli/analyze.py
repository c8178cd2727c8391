from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from retail_uda.cli.options import parse


@dataclass(frozen=True)
class Options:
    """Draw a finished run's features, attention, robustness and curves, and measure its negative accuracy.

    Example: retail-uda analyze runs/first --out figures --test test
    """

    run: Annotated[Positional[Path], arg(metavar="RUN")]
    out: Path
    test: Path | None = None
    """Labelled photos to measure on. By default the run's own."""
    photos: int = 300
    """How many photos of each set to sample."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "analyze", arguments)
    from retail_uda.evaluation.figures.analyst import analyze

    print(*analyze(**vars(options)), sep="\n")
