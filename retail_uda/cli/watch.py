from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from tyro.conf import Positional, arg

from retail_uda.cli.lines import AnswerOptions, answer_line
from retail_uda.cli.options import parse


@dataclass(frozen=True, kw_only=True)
class Options(AnswerOptions):
    """Follow a fixed camera, and print a line for each item that passes.

    Example: retail-uda watch runs/first/model.onnx lane.mp4 --json
    """

    source: Annotated[Positional[str], arg(metavar="VIDEO_OR_CAMERA")]
    """A video file, a camera's number such as 0, or a stream's URL."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "watch", arguments)
    from retail_uda.recognition.items.watching import watch

    classifier = options.classifier()
    for item in watch(classifier, options.source, only=options.range_in(classifier)):
        assert item.result
        place = {"start": round(item.start, 2), "end": round(item.end, 2), "box": item.box}
        print(answer_line(place, item.result, options.json), flush=True)
