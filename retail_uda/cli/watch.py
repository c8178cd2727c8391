from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from tyro.conf import Positional, arg

from retail_uda.cli.lines import answer_line
from retail_uda.cli.options import ModelOptions, Switch, parse


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """Follow a fixed camera, and print a line for each item that passes.

    Example: retail-uda watch runs/first/model.onnx lane.mp4 --json
    """

    source: Annotated[Positional[str], arg(metavar="VIDEO_OR_CAMERA")]
    """A video file, a camera's number such as 0, or a stream's URL."""
    json: Switch = False
    """Print one JSON object a line."""
    only: tuple[str, ...] | None = None
    """This store's range. Other products are `unknown`."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "watch", arguments)
    from retail_uda.recognition.items.watching import watch

    for item in watch(options.classifier(), options.source, only=options.only):
        assert item.result
        place = {"start": round(item.start, 2), "end": round(item.end, 2), "box": item.box}
        print(answer_line(place, item.result, options.json), flush=True)
