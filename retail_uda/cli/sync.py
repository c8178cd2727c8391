import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from retail_uda.cli.options import ModelOptions, Switch, parse, printable
from retail_uda.config.columns import Columns


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """Take in a catalogue's new, dropped and repriced products, without training. `products --undo` takes it back.

    Example: retail-uda sync runs/first/model.onnx catalogue
    """

    catalogue: Annotated[Positional[Path], arg(metavar="CATALOGUE_OR_CSV")]
    columns: Columns = Columns()
    confirm: Switch = False
    """Go on although the catalogue lacks most of the products on sale."""
    json: Switch = False
    """Print one JSON object."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "sync", arguments)
    synced = options.classifier().products.sync(options.catalogue, options.columns, confirm=options.confirm)
    if options.json:
        print(json.dumps(asdict(synced)))
        return
    lines = [[verb, product] for verb in ("added", "dropped", "restored") for product in getattr(synced, verb)]
    lines += [["updated", own.product, f"{own.column}: '{own.before}' to '{own.after}'"] for own in synced.updated]
    lines += [["left out", product, "It has no photo."] for product in synced.without_photo]
    for line in lines:
        print(*map(printable, line), sep="\t")
    print(f"{synced.summary}. This is change {synced.change}." if synced.change else "Nothing has changed.")
