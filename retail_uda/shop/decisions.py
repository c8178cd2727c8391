"""What a shop decides about its range. Each decision has a time, and the later one holds wherever two meet."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from retail_uda.shop.product_table import ProductTable

Kind = Literal["removed", "detail", "photo", "correction", "origin", "listed name", "range", "accept", "crop"]
Topic = tuple[Kind, str, str]

STORE_ONLY: tuple[Kind, ...] = ("range", "correction")
"""These stay in their shop, and never travel in a model file."""
BOOKKEEPING: tuple[Kind, ...] = ("origin", "listed name")
"""These only guide a later sync."""


class Decision(NamedTuple):
    """A value of None withdraws the decision.

    kind         subject   key         value
    removed      product               whether it is off sale
    detail       product   column      its text
    photo        product   file name   where the enrolled photo came from: "staff" or "catalogue"
    correction   product   file name   True
    origin       product               who brought it into the range: "staff", "catalogue", or "dropped" from there
    listed name  product               the catalogue's name when last seen, to notice that the catalogue changes it
    range        store     product     True
    accept       network               the calibrated threshold
    crop         digest                the product that a store crop shows, or "" for none of ours
    """

    kind: Kind
    subject: str
    key: str
    value: Any
    time: float = 0.0

    @property
    def topic(self) -> Topic:
        return topic(self.kind, self.subject, self.key)


Decisions = dict[Topic, Decision]


@dataclass(frozen=True)
class Change:
    """One entry of the history."""

    number: int
    time: float
    """In seconds since 1970."""
    summary: str
    undoes: int | None = None
    undone: bool = False


@dataclass(frozen=True)
class ShopState:
    """The decisions that hold."""

    decisions: Decisions

    def value(self, kind: Kind, subject: str, key: str = "", default: Any = None) -> Any:
        found = self.decisions.get(topic(kind, subject, key))
        return default if found is None or found.value is None else found.value

    def grouped(self, kind: Kind) -> dict[str, list[str]]:
        """Each subject's keys, such as each product's photos."""
        groups: dict[str, list[str]] = {}
        for decision in self.decisions.values():
            if decision.kind == kind and decision.value:
                groups.setdefault(decision.subject, []).append(decision.key)
        return groups

    def now(self, not_before: float = 0.0) -> float:
        """The time for a new decision: after all of these, even if the clock has been put back."""
        latest = max([not_before, *(decision.time for decision in self.decisions.values())])
        return max(time.time(), math.nextafter(latest, math.inf))

    @property
    def crop_labels(self) -> dict[str, str]:
        return with_crop_labels({}, self.decisions.values())


def topic(kind: Kind, subject: str, key: str = "") -> Topic:
    return kind, subject, key.lower() if kind == "detail" else key


def holding(decisions: Iterable[Decision], known: Decisions, details: ProductTable, listed_at: float) -> list[Decision]:
    """Those that nothing later overrules: neither a `known` decision, nor `details` as a table gave them `listed_at`.

    A table does not overrule a name, since staff's names outlive retraining.
    """

    held = []
    for decision in decisions:
        rival = known.get(decision.topic)
        listed = cell(details.get(decision.subject, {}), decision.key) if decision.kind == "detail" else None
        if rival and (decision.time < rival.time or (decision.time == rival.time and decision.value is None)):
            continue
        if listed and not rival and decision.key != "name" and decision.time < listed_at:
            continue
        # A withdrawn detail is the table's again, unless `details` have taken the earlier decision in.
        held.append(decision._replace(value=listed) if listed and not rival and decision.value is None else decision)
    return held


def cell(row: Mapping[str, str], column: str) -> str | None:
    return next((text for name, text in row.items() if name.lower() == column.lower()), None)


def with_details(details: ProductTable, decisions: Iterable[Decision]) -> ProductTable:
    details = dict(details)
    for kind, product, column, text, _ in decisions:
        if kind == "detail":
            row = details[product] = dict(details.get(product, {}))
            column = next((name for name in row if name.lower() == column.lower()), column)
            row[column] = text
            if text is None:
                del row[column]
    return details


def with_crop_labels(labels: dict[str, str], decisions: Iterable[Decision]) -> dict[str, str]:
    if not (changed := {decision.subject: decision.value for decision in decisions if decision.kind == "crop"}):
        return labels
    return {digest: product for digest, product in (labels | changed).items() if product is not None}


def by_topic(stored: Iterable[Iterable[Any]]) -> Decisions:
    """From a list in JSON. The last decision on a topic stays."""
    decisions = (Decision(*fields) for fields in stored)
    return {decision.topic: decision for decision in decisions}


def off_sale(product: str, decisions: Decisions, by_default: bool) -> bool:
    decision = decisions.get(topic("removed", product))
    return decision.value if decision else by_default
