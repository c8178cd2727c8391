from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from retail_uda.cli.options import parse
from retail_uda.config.columns import Columns
from retail_uda.errors import UserError
from retail_uda.photos.synthesis import Level


@dataclass(frozen=True)
class Options:
    """Add a hand, blur and noise to catalogue photos. Writes OUT/photos, which `train` takes, and a contact sheet.

    Example: retail-uda synthesize catalogue --out synthesized --levels E M
    """

    catalogue: Annotated[Positional[Path], arg(metavar="CATALOGUE")]
    out: Path
    levels: tuple[Level, ...] = ("E", "M", "MP", "H")
    """O is the original, and MP is M with black padding."""
    hands: Path | None = None
    """Hands with transparent backgrounds. By default they are drawn."""
    copies: int = 1
    """How many of each photo at each level."""
    seed: int = 0
    columns: Columns = Columns()


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "synthesize", arguments)
    from retail_uda.photos.synthesis.catalogue import synthesize
    from retail_uda.shop.catalogue import read_catalogue

    if options.out.resolve().is_relative_to(options.catalogue.resolve()):
        raise UserError(f"--out should be a new or empty folder outside the catalogue, not '{options.out}'.")
    photos = read_catalogue(options.catalogue, options.columns).photos
    print(synthesize(photos, options.out, options.levels, options.hands, options.copies, options.seed))
