"""Methods by tasks, over seeds, beside the published figures."""

import statistics
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

from retail_uda.config.recipes import Changes, settings_for, warn_of_idle
from retail_uda.config.settings import flag
from retail_uda.errors import UserError, name_some
from retail_uda.photos.public_sets import BENCHMARKS, read_task
from retail_uda.runs.inputs import check_settings
from retail_uda.shop.product_table import to_spreadsheet
from retail_uda.tables.cells import OUR_RECIPE, Cell
from retail_uda.tables.published import published

_SET_BY_THE_TABLE = ("benchmark", "root", "out", "method", "task", "seed")
_KINDS = {"last": "last step", "oracle": "oracle"}


class Figure(NamedTuple):
    """In percent."""

    mean: float | None = None
    deviation: float | None = None


class Table:
    def __init__(
        self,
        benchmark: str,
        root: Path,
        out: Path,
        methods: Sequence[str],
        tasks: Sequence[str],
        seeds: Sequence[int],
        given: Changes,
    ) -> None:
        """`given` is laid over each method's settings. Mistakes are refused here, before any run starts."""
        if taken := [flag(name) for name in _SET_BY_THE_TABLE if name in given]:
            raise UserError(f"The table sets {name_some(taken)} for each run, so it cannot be among --flags.")
        if not (methods and seeds):
            raise UserError("Name at least one method after --methods, and one seed after --seeds.")
        self.benchmark, known = benchmark, BENCHMARKS[benchmark]
        by_domains = {known.domains_of(task): task for task in known.tasks}
        self.tasks = list(dict.fromkeys(by_domains[known.domains_of(task)] for task in tasks)) or known.tasks
        self.methods, self.seeds = list(dict.fromkeys(map(str.lower, methods))), list(dict.fromkeys(seeds))
        self.cells: dict[tuple[str, str, int], Cell] = {}
        # Seeds come last, so that a table that is stopped early is whole for its first seed.
        for seed, task, method in product(self.seeds, self.tasks, self.methods):
            own = {"method": None if method == OUR_RECIPE else method, "task": task, "seed": seed}
            cell = self.cells[method, task, seed] = Cell(
                settings_for(benchmark=benchmark, root=root, **own, **given), out
            )
            check_settings(cell.settings)
        terms = {f"{term}.weight": 1 for each in self.cells.values() for term in each.settings.terms}
        warn_of_idle(cell.settings.changed(terms), given)
        if not cell.score():
            read_task(benchmark, root, cell.settings.task)

    def markdown(self) -> str:
        def text(figure: Figure) -> str:
            return " ± ".join(f"{value:.1f}" for value in figure if value is not None)

        rows = [[method, kind, *map(text, figures)] for method, kind, figures in self._rows()]
        header = ["method", "figure", *self._columns()]
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))

    def csv(self) -> bytes:
        """Deviations have rows of their own, so that every cell is a number."""
        rows: list[list[object]] = [["method", "figure", *self._columns()]]
        for method, kind, figures in self._rows():
            for name, values in zip((kind, f"{kind} sd"), zip(*figures, strict=True), strict=True):
                if name == kind or any(value is not None for value in values):
                    rows.append([method, name, *("" if value is None else round(value, 1) for value in values)])
        return to_spreadsheet(rows)

    def _columns(self) -> dict[str, list[str]]:
        """The tasks that each column is the mean of."""
        return {task: [task] for task in self.tasks} | ({"mean": self.tasks} if len(self.tasks) > 1 else {})

    def _rows(self) -> Iterator[tuple[str, str, list[Figure]]]:
        scores = {place: cell.score() for place, cell in self.cells.items()}

        def ours(method: str, kind: str, tasks: list[str]) -> Figure:
            by_seed = [[scores[method, task, seed] for task in tasks] for seed in self.seeds]
            if not all(map(all, by_seed)):
                return Figure()
            means = [100 * statistics.mean(getattr(score, kind) for score in own) for own in by_seed]
            return Figure(statistics.mean(means), statistics.stdev(means) if len(means) > 1 else None)

        for method in self.methods:
            for kind, title in _KINDS.items():
                yield method, title, [ours(method, kind, tasks) for tasks in self._columns().values()]
            backbone = self.cells[method, self.tasks[0], self.seeds[0]].settings.backbone
            theirs = [published(self.benchmark, backbone, method, tasks) for tasks in self._columns().values()]
            if any(figure is not None for _, figure in theirs):
                yield method, f"published (ViT-{theirs[0][0]})", [Figure(figure) for _, figure in theirs]
