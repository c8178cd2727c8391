from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from retail_uda.cli.options import ModelOptions, Switch, parse, printable
from retail_uda.errors import UserError
from retail_uda.photos.folders import walk_photos
from retail_uda.recognition.enrol_checks import DoubtfulEnrolment
from retail_uda.shell import shell_line


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """Add a product from one to five photos, without training.

    Example: retail-uda enrol model.onnx --product 0042 --name "Oat drink" --price 1.99 front.jpg back.jpg
    """

    photos: Annotated[Positional[tuple[Path, ...]], arg(metavar="PHOTO...")]
    product: Annotated[str, arg(metavar="ID")]
    name: str | None = None
    """The name to show."""
    barcode: str | None = None
    price: str | None = None
    confirm: Switch = False
    """Enrol it although it looks like a mistake, such as another product's photos, name or barcode."""


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "enrol", arguments)
    classifier = options.classifier()
    photos = [photo for path in options.photos for photo in (walk_photos(path) if path.is_dir() else [str(path)])]
    try:
        classifier.enrol(
            options.product,
            photos,
            name=options.name,
            barcode=options.barcode,
            price=options.price,
            confirm=options.confirm,
        )
    except DoubtfulEnrolment as doubt:
        flag = {"restore": "products --restore", "add": "--product"}.get(doubt.offer or "")
        way = f" That is `{flag} {shell_line([doubt.existing])}`." if doubt.existing else ""
        raise UserError(printable(f"{doubt}{way} To enrol it as you asked, add --confirm.")) from None
    print(printable(f"Enrolled '{options.product}' in '{classifier.shop.folder}'."))
