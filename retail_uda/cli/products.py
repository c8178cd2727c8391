import json
import logging
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import UseAppendAction, arg

from retail_uda.cli.options import ModelOptions, Switch, parse, printable
from retail_uda.errors import UserError, name_some
from retail_uda.recognition.products import Products
from retail_uda.shop.csv_rows import read_rows
from retail_uda.shop.product_table import read_sheet

Ids = Annotated[UseAppendAction[list[str]], arg(metavar="ID")]
Pairs = Annotated[UseAppendAction[list[tuple[str, str]]], arg(metavar="ID NAME")]
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """List the products, after any changes that are asked for. Every change can be undone.

    Example: retail-uda products model.onnx --remove 0042 --remove 0043
    """

    rename: Pairs = field(default_factory=list)
    remove: Ids = field(default_factory=list)
    """From now on it is `unknown`."""
    restore: Ids = field(default_factory=list)
    history: Switch = False
    """List the changes, the latest first."""
    undo: Annotated[tuple[int, ...] | None, arg(metavar="[CHANGE]")] = None
    """Take back a change by its number, or else the latest."""
    photos: Annotated[str | None, arg(metavar="ID")] = None
    """List a product's enrolled and labelled photos."""
    delete_photo: Pairs = field(default_factory=list)
    range: Annotated[Path | None, arg(metavar="FILE")] = None
    """Sell only the products in this file: an id a line, or a table with an id column."""
    whole_range: Switch = False
    """End that limit."""
    store: str = ""
    """The store whose range is set and listed, where one shop folder serves several."""
    check: Switch = False
    """Say what is wrong with the shop folder, and exit with 1 if anything is."""
    repair: Switch = False
    """Mend that."""
    json: Switch = False
    """Print one JSON object a line."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "products", arguments)
    products = options.classifier().products
    if options.repair:
        for done in products.repair() or ["There was nothing to repair."]:
            log.info("%s", printable(done))
    _change(products, options)

    def show(item: Any, *columns: object) -> None:
        print(json.dumps(item) if options.json else "\t".join(printable(str(column)) for column in columns))

    if options.check:
        for problem in (problems := products.problems()):
            show({"problem": problem}, problem)
        if problems:
            sys.exit(1)
        show({"problem": None}, "All is well.")
    elif options.history:
        for change in products.history():
            when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(change.time))
            show(asdict(change), change.number, when, change.summary + " (undone)" * change.undone)
    elif options.photos is not None:
        for photo in products.photos(options.photos):
            show(asdict(photo), photo.name, photo.kind)
    else:
        stocked = products.range_of("" if options.whole_range else options.store)
        for product in products.list(removed=True):
            state = "removed" if product.removed else "enrolled" if product.enrolled_photos else "trained"
            if product.product in stocked:
                show(asdict(product), product.product, state, product.name)
            else:
                show(asdict(product) | {"stocked": False}, product.product, "not stocked", product.name)


def _change(products: Products, options: Options) -> None:
    if both := sorted(set(options.remove) & set(options.restore)):
        raise UserError(f"Give {name_some(both)} to --remove or to --restore, not to both.")
    if options.range and options.whole_range:
        raise UserError("Give --range or --whole-range, not both.")
    if options.undo is not None:
        for number in sorted(options.undo, reverse=True) or [None]:  # type: ignore[list-item]
            log.info("%s.", printable(products.undo(number).summary))
    # One mistyped id must not leave the command half done.
    for product in [*options.remove, *options.restore, *(pair[0] for pair in options.rename + options.delete_photo)]:
        products.get(product)
    if options.range or options.whole_range:
        products.set_range(_ids_in(options.range, products) if options.range else [], options.store)
    for product, name in options.rename:
        products.rename(product, name)
    for product, name in options.delete_photo:
        products.delete_photo(product, name)
    if options.remove:
        products.remove(*options.remove)
    if options.restore:
        products.restore(*options.restore)


def _ids_in(path: Path, products: Products) -> Iterable[str]:
    known = {own.product: {"name": own.name} for own in products.list(removed=True)}
    rows = [cells for _, cells in read_rows(path)]
    if len(rows[0]) == 1:
        has_header = rows[0][0] not in known and rows[0][0].lower() in ("id", "sku", "product")
        return [cells[0] for cells in rows[has_header:]]
    sheet = read_sheet(path)
    return sheet.by_product(sheet.id_column(known))
