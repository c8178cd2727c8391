import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from retail_uda.cli.options import ModelOptions, Switch, parse, printable
from retail_uda.photos.folders import walk_photos


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """Say whether photos of one item show the product that was scanned: match, mismatch or unsure.

    Example: retail-uda check model.onnx --product 007 crop.jpg
    """

    photos: Annotated[Positional[tuple[Path, ...]], arg(metavar="PHOTO...")]
    product: Annotated[str, arg(metavar="ID")]
    """The product that was scanned."""
    json: Switch = False
    """Print one JSON object."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "check", arguments)
    photos = [photo for path in options.photos for photo in (walk_photos(path) if path.is_dir() else [str(path)])]
    check = options.classifier().check(photos, product=options.product)
    if check.seen.note:
        print(check.seen.note, file=sys.stderr)
    columns = (check.verdict, check.product, check.seen.product, check.seen.name)
    print(json.dumps(check.to_json()) if options.json else "\t".join(map(printable, columns)))
