from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from retail_uda.cli.options import parse
from retail_uda.photos.synthesis import Level


@dataclass(frozen=True)
class Options:
    """Add a hand, blur and noise to catalogue photos. Writes OUT/photos, which `train` takes, and a contact sheet."""

    catalogue: Annotated[Positional[Path], arg(metavar="CATALOGUE")]
    out: Path
    levels: tuple[Level, ...] = ("E", "M", "MP", "H")
    """O is the original, and MP is M with black padding."""
    hands: Path | None = None
    """Hands with transparent backgrounds. By default they are drawn."""
    copies: int = 1
    """How many of each photo at each level."""
    seed: int = 0


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "synthesize", arguments)
    from retail_uda.photos.synthesis.catalogue import synthesize

    print(synthesize(**vars(options)))
