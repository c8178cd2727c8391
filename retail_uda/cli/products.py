import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Annotated

from tyro.conf import arg

from retail_uda.cli.options import ModelOptions, Switch, parse, printable


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """List the products, after any changes that are asked for."""

    rename: Annotated[tuple[str, str] | None, arg(metavar="ID NAME")] = None
    remove: Annotated[str | None, arg(metavar="ID")] = None
    """From now on it is `unknown`."""
    restore: Annotated[str | None, arg(metavar="ID")] = None
    json: Switch = False
    """Print one JSON object a line."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "products", arguments)
    products = options.classifier().products
    if options.rename:
        products.rename(*options.rename)
    if options.remove is not None:
        products.remove(options.remove)
    if options.restore is not None:
        products.restore(options.restore)
    for product in products.list(removed=True):
        state = "removed" if product.removed else "enrolled" if product.enrolled_photos else "trained"
        columns = "\t".join(map(printable, (product.product, state, product.name)))
        print(json.dumps(asdict(product)) if options.json else columns)
