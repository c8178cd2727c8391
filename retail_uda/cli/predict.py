import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, tee
from os.path import isdir
from typing import Annotated

from tyro.conf import Positional, arg

from retail_uda.cli.options import ModelOptions, Switch, parse, printable
from retail_uda.errors import PhotoError, UserError
from retail_uda.photos.folders import walk_photos


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """Recognise the products in photos. Exits with 1 when a photo cannot be read, after answering the rest."""

    photos: Annotated[Positional[tuple[str, ...]], arg(metavar="PHOTO_OR_DIR...")]
    json: Switch = False
    """Print one JSON object a line."""
    only: tuple[str, ...] | None = None
    """This store's range. Other products are `unknown`."""
    fuse: Switch = False
    """The photos are frames of one item: give one answer."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "predict", arguments)
    if not options.photos:
        raise UserError("Name at least one photo or folder after the model.")
    classifier, failed = options.classifier(), False
    paths, photos = tee(chain.from_iterable(map(_photos_in, options.photos)))
    results = (
        [classifier.fuse(photos, only=options.only)] if options.fuse else classifier.stream(photos, only=options.only)
    )
    for path, result in zip(paths, results, strict=False):
        if isinstance(result, PhotoError):
            failed = True
            if options.json:
                print(json.dumps({"path": path, "error": str(result)}))
            else:
                print(printable(str(result)), file=sys.stderr)
        elif options.json:
            print(json.dumps({"path": path} | result.to_json()))
        else:
            name = [result.name] if result.name != result.product else []
            print(*map(printable, [path, result.product, f"{result.confidence:.3f}", result.status, *name]), sep="\t")
    if failed:
        sys.exit(1)


def _photos_in(path: str) -> Iterator[str]:
    photos = walk_photos(path) if isdir(path) else iter([path])
    if (first := next(photos, None)) is None:
        raise UserError(f"There are no photos in '{path}'.")
    return chain([first], photos)
