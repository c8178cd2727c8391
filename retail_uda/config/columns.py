"""Which columns of a product table mean what."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Columns:
    """The product table's columns, where they do not have their usual names or WooCommerce's or Shopify's."""

    id: str | None = None
    name: str | None = None
    barcode: str | None = None
    price: str | None = None
    photos: str | None = None
    """The column with each product's photos, as file names or addresses. Nothing is fetched."""
    keep: tuple[str, ...] = ()
    """Further columns to put into the model file and every answer. The others never leave the table."""
