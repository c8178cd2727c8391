import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from retail_uda.cli.options import ModelOptions, Switch, parse, printable
from retail_uda.errors import UserError, name_some
from retail_uda.shop.csv_rows import checked_cell, read_rows

_COLUMNS = "group", "product"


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
    classifier = options.classifier()
    review = classifier.review
    if options.answers:
        answers = read_answers(options.answers, {own.product for own in classifier.products.list(removed=True)})
        before, change = review.progress(), review.answer(answers)
        now = review.progress()
        done = f"Change {change.number}: {change.summary}." if change else "Nothing changed."
        if change and (empty := [*answers.values()].count("")):  # A row that was only left blank shows here.
            done += f" Taken as none of ours, for want of a product: {empty}."
        sentence = f"{done} About {now.now:.0%} of crops are now rung up, from {before.now:.0%}."
        print(json.dumps({"change": change and change.number} | asdict(now)) if options.json else sentence)
        return
    for question in review.questions(options.most):
        names = " | ".join(candidate.name for candidate in question.candidates[:3])
        columns = (question.group, str(len(question.photos)), question.photos[0], names)
        print(json.dumps(asdict(question)) if options.json else "\t".join(map(printable, columns)))


def read_answers(path: Path, products: Collection[str]) -> dict[str, str]:
    """Each group's product, or "" for none of ours. Rows above the columns' names are a title."""
    rows = read_rows(path)
    headers = (at for at, (_, cells) in enumerate(rows) if set(_COLUMNS) <= {cell.lower() for cell in cells})
    (_, header), *body = rows[next(headers, 0) :]
    names = [name.lower() for name in header]
    if any(names.count(column) != 1 for column in _COLUMNS):
        raise UserError(f"'{path}' needs the columns 'group' and 'product', once each. It has {name_some(header)}.")
    if not body:
        raise UserError(f"'{path}' has no answers below its columns' names.")
    answers: dict[str, str] = {}
    for line, row in body:
        where, cells = f"Line {line} of '{path}'", dict(zip(names, row + [""] * len(names), strict=False))
        group, product = cells["group"].lower(), _known(cells["product"], products, where)
        if any(row[len(names) :]):
            raise UserError(f"{where} has more cells than there are columns. Put quotes around a cell with a comma.")
        if not group:
            raise UserError(f"{where} names no group.")
        if answers.setdefault(group, product) != product:
            raise UserError(f"{where} gives the group '{group}' a second, other answer.")
    return answers


def _known(product: str, products: Collection[str], where: str) -> str:
    if not product or product in products:
        return product
    advice = "Give its id, or leave it empty for none of ours."
    if padded := [own for own in products if own.lstrip("0") == product]:
        advice = f"A spreadsheet may have dropped the zeros of '{padded[0]}'. Format the column as text."
    raise UserError(f"{where}: there is no product {checked_cell(product, where)!r}. {advice}")
