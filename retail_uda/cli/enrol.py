from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from retail_uda.cli.options import ModelOptions, parse, printable
from retail_uda.photos.folders import walk_photos


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """Add a product from one to five photos, without training."""

    photos: Annotated[Positional[tuple[Path, ...]], arg(metavar="PHOTO...")]
    product: Annotated[str, arg(metavar="ID")]
    name: str | None = None
    """The name to show."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "enrol", arguments)
    classifier = options.classifier()
    photos = [photo for path in options.photos for photo in (walk_photos(path) if path.is_dir() else [str(path)])]
    classifier.enrol(options.product, photos, name=options.name)
    print(printable(f"Enrolled '{options.product}' in '{classifier.shop.folder}'."))
