"""Questions to staff about groups of store crops, the most useful first."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from retail_uda.errors import UserError, check_format, name_some
from retail_uda.files import read_json
from retail_uda.ids import product_id
from retail_uda.recognition.answers import Candidate, name_of
from retail_uda.recognition.gallery import NOBODY, VOUCHED
from retail_uda.recognition.range import LiveRange, Range
from retail_uda.shop.decisions import Change
from retail_uda.shop.finding import runs_of_shop

GROUPS_FILE, GROUPS_FORMAT = "groups.json", 1


@dataclass(frozen=True)
class Question:
    group: str
    candidates: list[Candidate]
    """The likeliest products, best first."""
    photos: list[str]
    """The crops' own paths, the most typical first."""
    witness: str
    """Who says that the first candidate is right: `artwork`, `teacher`, or only a `guess`."""


@dataclass(frozen=True)
class Progress:
    before: float
    now: float
    """An estimate of the share of crops that is rung up."""
    answered: int
    left: int


class Review:
    """
    >>> [question] = classifier.review.questions(most=1)  # doctest: +SKIP
    >>> classifier.review.answer({question.group: "007"})  # doctest: +SKIP
    """

    def __init__(self, live: LiveRange) -> None:
        self._live = live

    def questions(self, most: int | None = None) -> list[Question]:
        """Those that nobody has answered yet."""
        current = self._live.current()
        owners = dict(zip(current.info.gallery.groups, current.info.gallery.owners, strict=True))
        return [_question(group, owners[group["group"]], current) for group in islice(self._open(current), most)]

    def photos(self, group: str) -> list[str]:
        return list(self._group(group)["photos"])

    def answer(self, answers: Mapping[str, str]) -> Change | None:
        """Say which product each group shows, or "" for none of ours. It holds at once, as one change to undo."""
        answers = {group: product_id(product or "") for group, product in answers.items()}
        if unknown := sorted(set(answers.values()).difference(self._live.current().products, [""])):
            raise UserError(f"There is no product {name_some(unknown)}. Leave the product empty for none of ours.")
        labels = {digest: product for group, product in answers.items() for digest in self._group(group)["crops"]}
        change = self._live.shop.label_crops(labels, f"Answered {len(answers)} question{'s' * (len(answers) != 1)}")
        self._live.catch_up()
        return change

    def progress(self) -> Progress:
        current = self._live.current()
        gallery, on_sale = current.info.gallery, current.on_sale()
        twins = {column for pair in current.info.calibration.twins for column in pair}
        sizes = {name: len(group["crops"]) for name, group in self._groups.items()}
        vouched = sum(
            sizes.get(group, 0)
            for group, owner, bar in zip(gallery.groups, gallery.owners, gallery.bars, strict=True)
            if bar == VOUCHED and owner != NOBODY and on_sale[owner] and owner not in twins
        )
        now = self._stored["passing"] * vouched / sum(sizes.values())
        answered = sum(group in current.info.crop_labels for group in sizes)
        return Progress(self._stored["rung_up"], now, answered, len(self._open(current)))

    def _open(self, current: Range) -> list[dict[str, Any]]:
        answered = current.info.crop_labels
        return [group for name, group in self._groups.items() if name not in answered and group["witness"] != "staff"]

    def _group(self, name: str) -> dict[str, Any]:
        if name not in self._groups:
            raise UserError(f"This model has no group '{name}'. `review` lists its groups.")
        return self._groups[name]

    @cached_property
    def _groups(self) -> dict[str, dict[str, Any]]:
        return {group["group"]: group for group in self._stored["groups"]}

    @cached_property
    def _stored(self) -> dict[str, Any]:
        """The model file names no local path, so the crops are listed in its run."""
        runtime = self._live.runtime
        if not (names := set(filter(None, runtime.info.gallery.groups))):
            raise UserError("This model holds no store crops to ask about. Train one with --target.")
        for run in (Path(runtime.path).resolve().parent, *runs_of_shop(self._live.shop.folder)):
            if (path := run / GROUPS_FILE).is_file():
                check_format((stored := read_json(path))["format"], GROUPS_FORMAT, f"'{path}'")
                if {group["group"] for group in stored["groups"]} == names:
                    return stored
        raise UserError(f"Reviewing needs the model's run. Use the model.onnx there, or copy its {GROUPS_FILE} here.")


def _question(group: dict[str, Any], owner: int, current: Range) -> Question:
    """An answer about a like group may have changed the guess since training."""
    info, chances = current.info, dict(group["candidates"])
    if owner != NOBODY and (guess := info.products[owner]) != group["product"]:
        chances = {guess: 0.0} | chances | {guess: max(chances.values())}
    candidates = [Candidate(product, chance, name_of(product, info)) for product, chance in chances.items()]
    return Question(group["group"], candidates, group["photos"], group["witness"])
