import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from retail_uda.cli.options import ModelOptions, Switch, parse, printable
from retail_uda.errors import UserError
from retail_uda.shop.csv_rows import read_rows


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """List groups of store crops, the most useful question first, or take in the answers.

    Example: retail-uda review runs/first/model.onnx --most 50 --json
    """

    json: Switch = False
    """Print one JSON object a line."""
    most: Annotated[int | None, arg(metavar="N")] = None
    """List only the first N."""
    answers: Annotated[Path | None, arg(metavar="FILE.csv")] = None
    """A table with the columns `group` and `product`. An empty product means none of ours."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "review", arguments)
    if options.most is not None and options.most < 0:
        raise UserError(f"--most cannot be {options.most}.")
    review = options.classifier().review
    if options.answers:
        before, change = review.progress(), review.answer(read_answers(options.answers))
        now = review.progress()
        done = f"Change {change.number}: {change.summary}." if change else "Nothing changed."
        sentence = f"{done} About {now.now:.0%} of crops are now rung up, from {before.now:.0%}."
        print(json.dumps({"change": change and change.number} | asdict(now)) if options.json else sentence)
        return
    for question in review.questions(options.most):
        names = " | ".join(candidate.name for candidate in question.candidates[:3])
        columns = (question.group, str(len(question.photos)), question.photos[0], names)
        print(json.dumps(asdict(question)) if options.json else "\t".join(map(printable, columns)))


def read_answers(path: Path) -> dict[str, str]:
    (_, header), *rows = read_rows(path)
    names = [name.lower() for name in header]
    if not {"group", "product"} <= set(names):
        raise UserError(f"The first row of '{path}' needs the columns 'group' and 'product'. It has {header}.")
    answers: dict[str, str] = {}
    for line, row in rows:
        if any(row[len(names) :]):
            raise UserError(f"Line {line} of '{path}' has more cells than the first row.")
        cells = dict(zip(names, row + [""] * len(names), strict=False))
        if answers.setdefault(cells["group"].lower(), cells["product"]) != cells["product"]:
            raise UserError(f"Line {line} of '{path}' gives the group '{cells['group']}' a second, other answer.")
    return answers
