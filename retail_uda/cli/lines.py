"""What the commands that print answers share."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from retail_uda.cli.options import ModelOptions, Switch, printable
from retail_uda.errors import UserError

if TYPE_CHECKING:
    from retail_uda.recognition.answers import Result
    from retail_uda.recognition.classifier import Classifier


@dataclass(frozen=True, kw_only=True)
class AnswerOptions(ModelOptions):
    json: Switch = False
    """Print one JSON object a line."""
    only: tuple[str, ...] | None = None
    """This store's range. Other products are `unknown`."""
    store: str | None = None
    """Likewise, the range that was stored under this name."""

    def range_in(self, classifier: Classifier) -> Collection[str] | None:
        if self.store and self.only is not None:
            raise UserError("Give either --store or --only.")
        return classifier.products.range_of(self.store) if self.store else self.only


def answer_line(place: dict[str, Any], result: Result, as_json: bool) -> str:
    """`place` says what was recognised: a `path`, or a `start` and an `end`, and perhaps a `box`."""
    if as_json:
        return json.dumps(place | result.to_json())
    where = [str(value) for key, value in place.items() if key != "box"]
    box = [",".join(map(str, place["box"]))] if "box" in place else []
    name = [result.name] if result.name != result.product else []
    return "\t".join(map(printable, [*where, result.product, f"{result.confidence:.3f}", result.status, *box, *name]))
