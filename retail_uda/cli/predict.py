import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, tee
from os.path import isdir
from typing import TYPE_CHECKING, Annotated, Any

from tyro.conf import Positional, arg

from retail_uda.cli.lines import AnswerOptions, answer_line
from retail_uda.cli.options import Switch, parse, printable
from retail_uda.errors import PhotoError, UserError
from retail_uda.photos.folders import walk_photos

if TYPE_CHECKING:
    from retail_uda.recognition.answers import Result


@dataclass(frozen=True, kw_only=True)
class Options(AnswerOptions):
    """Recognise the products in photos. Exits with 1 when a photo cannot be read, after answering the rest.

    Example: retail-uda predict runs/first/model.onnx crops --json
    """

    photos: Annotated[Positional[tuple[str, ...]], arg(metavar="PHOTO_OR_DIR...")]
    fuse: Switch = False
    """The photos are frames of one item: give one answer."""
    find: Switch = False
    """The photos are whole frames of one fixed camera: give a line with a box for each product in them."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "predict", arguments)
    if not options.photos:
        raise UserError("Name at least one photo or folder after the model.")
    if options.find and options.fuse:
        raise UserError("--find and --fuse do not go together. For one answer for each item in a video, use `watch`.")
    failed = False
    for place, result in _found(options) if options.find else _recognised(options):
        if not isinstance(result, PhotoError):
            print(answer_line(place, result, options.json))
            continue
        failed = True
        if options.json:
            print(json.dumps(place | {"error": str(result)}))
        else:
            print(printable(str(result)), file=sys.stderr)
    if failed:
        sys.exit(1)


def _recognised(options: Options) -> Iterator[tuple[dict[str, Any], Result | PhotoError]]:
    classifier = options.classifier()
    only = options.range_in(classifier)
    paths, photos = tee(chain.from_iterable(map(_photos_in, options.photos)))
    results = [classifier.fuse(photos, only=only)] if options.fuse else classifier.stream(photos, only=only, live=False)
    return zip(({"path": path} for path in paths), results, strict=False)


def _found(options: Options) -> Iterator[tuple[dict[str, Any], Result | PhotoError]]:
    from retail_uda.recognition.items.finding import find

    classifier, paths = options.classifier(), list(chain.from_iterable(map(_photos_in, options.photos)))
    for path, found in zip(paths, find(classifier, paths, only=options.range_in(classifier)), strict=True):
        if isinstance(found, PhotoError):
            yield {"path": path}, found
        elif found:
            yield from (({"path": path, "box": item.box}, item.result) for item in found)
        else:
            print(printable(f"Nothing was found in '{path}'."), file=sys.stderr)


def _photos_in(path: str) -> Iterator[str]:
    photos = walk_photos(path) if isdir(path) else iter([path])
    if (first := next(photos, None)) is None:
        raise UserError(f"There are no photos in '{path}'.")
    return chain([first], photos)
