"""An answer as a line of output."""

import json
from typing import TYPE_CHECKING, Any

from retail_uda.cli.options import printable

if TYPE_CHECKING:
    from retail_uda.recognition.answers import Result


def answer_line(place: dict[str, Any], result: "Result", as_json: bool) -> str:
    """`place` says what was recognised: a `path`, or a `start` and an `end`, and perhaps a `box`."""
    if as_json:
        return json.dumps(place | result.to_json())
    where = [str(value) for key, value in place.items() if key != "box"]
    box = [",".join(map(str, place["box"]))] if "box" in place else []
    name = [result.name] if result.name != result.product else []
    return "\t".join(map(printable, [*where, result.product, f"{result.confidence:.3f}", result.status, *box, *name]))
