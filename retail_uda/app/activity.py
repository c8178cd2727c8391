"""Today's answers and corrections at each till, by which a manager sees one drift."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, time
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily, Metric

from retail_uda.recognition.answers import name_of
from retail_uda.recognition.decision import Status
from retail_uda.recognition.model_file import ModelInfo

MOST_NAMES = 200
_OTHERS = "other tills"
_MOST_CORRECTED = 10


class Mistake(NamedTuple):
    till: str
    product: str
    answered: str


@dataclass(frozen=True)
class Shares:
    items: int
    rung_up: float
    asked: float
    unknown: float
    """These three add up to one."""
    corrected: float


@dataclass(frozen=True)
class MostCorrected:
    product: str
    name: str
    times: int
    taken_for: str
    """The name of what it was most often answered as, if that is known."""


@dataclass(frozen=True)
class Today:
    model: str
    since: float
    """Midnight or the server's start, in seconds since 1970."""
    total: Shares
    tills: dict[str, Shares]
    most_corrected: list[MostCorrected]


class Activity:
    def __init__(self, now: Callable[[], datetime] = datetime.now) -> None:
        self._now, self._since = now, now()
        self._answers: dict[str, Counter[Status]] = {}
        self._mistakes: dict[str, Mistake] = {}
        self._lock = threading.Lock()

    def count(self, till: str, status: Status) -> None:
        with self._lock:
            self._turn_the_day()
            self._answers[self._listed(till)][status] += 1

    def correct(self, item: str, mistake: Mistake | None) -> None:
        """None takes the item's correction back."""
        with self._lock:
            self._turn_the_day()
            self._mistakes.pop(item, None)
            if mistake:
                self._mistakes[item] = mistake._replace(till=self._listed(mistake.till))

    def today(self, info: ModelInfo) -> Today:
        with self._lock:
            self._turn_the_day()
            answers, mistakes = {till: own.copy() for till, own in self._answers.items()}, [*self._mistakes.values()]
        corrected = Counter(mistake.till for mistake in mistakes)
        most_corrected = []
        for product, times in Counter(mistake.product for mistake in mistakes).most_common(_MOST_CORRECTED):
            [(answered, _)] = Counter(own.answered for own in mistakes if own.product == product).most_common(1)
            most_corrected.append(MostCorrected(product, name_of(product, info), times, name_of(answered, info)))
        total = _shares(sum(answers.values(), Counter()), len(mistakes))
        tills = {till: _shares(answers[till], corrected[till]) for till in sorted(answers)}
        return Today(info.id, self._since.timestamp(), total, tills, most_corrected)

    def _listed(self, till: str) -> str:
        till = till if till in self._answers or len(self._answers) < MOST_NAMES else _OTHERS
        self._answers.setdefault(till, Counter())
        return till

    def _turn_the_day(self) -> None:
        if (date := self._now().date()) != self._since.date():
            self._since, self._answers, self._mistakes = datetime.combine(date, time()), {}, {}


class TodaysMetrics:
    """`Today` for Prometheus."""

    def __init__(self, today: Callable[[], Today]) -> None:
        self._today = today

    def collect(self) -> Iterator[Metric]:
        today = self._today()
        items = GaugeMetricFamily("retail_uda_today_items", "Items answered today", labels=["model", "till"])
        shares = GaugeMetricFamily("retail_uda_today_share", "Their outcomes", labels=["model", "till", "outcome"])
        for till, own in today.tills.items():
            items.add_metric([today.model, till], own.items)
            for outcome in ("rung_up", "asked", "unknown", "corrected"):
                shares.add_metric([today.model, till, outcome], getattr(own, outcome))
        corrections = GaugeMetricFamily(
            "retail_uda_today_corrections", "The products most corrected today", labels=["model", "product"]
        )
        for row in today.most_corrected:
            corrections.add_metric([today.model, row.product.encode(errors="replace").decode()], row.times)
        yield from (InfoMetricFamily("retail_uda_model", "The model in use", {"model": today.model}), items, shares)
        yield corrections


def _shares(answers: Counter[Status], corrected: int) -> Shares:
    # An item can be corrected before it has finished, and so before it is counted.
    counts = answers["accepted"], answers["unsure"], answers["unknown"], min(corrected, answers.total())
    return Shares(answers.total(), *(count / max(answers.total(), 1) for count in counts))
