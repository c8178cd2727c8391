import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from retail_uda.cli.options import Flags, Switch, parse
from retail_uda.cli.train import read_given
from retail_uda.config.settings import BenchmarkName
from retail_uda.errors import UserError, name_some
from retail_uda.files import write_bytes
from retail_uda.shell import split_words


@dataclass(frozen=True)
class Options:
    """Train methods on the tasks of a public data set, and print their scores beside the published ones.

    Example: retail-uda table --benchmark office31 --root data/office31 --out runs/table --methods default sdat+nvc
    """

    benchmark: BenchmarkName
    root: Path
    """The data set's folder."""
    out: Path
    """For the runs, and the table as Markdown and CSV. The same command goes on where it was stopped."""
    methods: tuple[str, ...] = ("source-only", "sdat", "sdat+nvc", "ssrt")
    """As for `train --method`. `default` is our own recipe."""
    tasks: tuple[str, ...] = ()
    """Such as A:W. By default all."""
    seeds: tuple[int, ...] = (0, 1, 2)
    """Each figure is the mean over these, with its standard deviation."""
    flags: Flags = Flags("")  # noqa: RUF009
    """Flags of `train` for every run, in quotes: --flags "--backbone tiny --steps 300"."""
    csv: Switch = False
    """Print CSV in place of Markdown."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "table", arguments)
    try:
        words = split_words(options.flags)
    except ValueError as error:
        raise UserError(f"--flags cannot be read: {str(error).lower()}.") from None
    given = read_given(words)
    from retail_uda.tables.cells import run_cells
    from retail_uda.tables.table import Table

    table = Table(options.benchmark, options.root, options.out, options.methods, options.tasks, options.seeds, given)
    run_cells(cells := list(table.cells.values()))
    markdown, csv = table.markdown(), table.csv()
    write_bytes(options.out / f"{options.benchmark}.md", markdown.encode())
    write_bytes(options.out / f"{options.benchmark}.csv", csv)
    sys.stdout.write(csv.decode("utf-8-sig").replace("\r\n", "\n") if options.csv else markdown)
    if failed := [cell.name for cell in cells if not cell.score()]:
        raise UserError(f"The table lacks {name_some(failed, 3)}. The same command tries those again.")
