"""A catalogue as a shop hands it over: its products' photos and details."""

from dataclasses import dataclass
from pathlib import Path

from retail_uda.config.columns import Columns
from retail_uda.photos.folders import PhotoSet, read_labelled
from retail_uda.shop.product_table import ProductTable, find_product_table, read_product_table


@dataclass(frozen=True)
class Catalogue:
    photos: PhotoSet
    details: ProductTable
    table: Path | None
    """The file that the details come from."""


def read_catalogue(path: Path, columns: Columns) -> Catalogue:
    photos, table = read_labelled(path), find_product_table(path)
    return Catalogue(photos, read_product_table(table, set(photos.products)) if table else {}, table)
