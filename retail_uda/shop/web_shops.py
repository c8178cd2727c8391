"""What is particular to WooCommerce's and Shopify's exports: a product may span rows, and variants inherit."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

_GUARDED = re.compile(r"^'(?=[\d=+\-@])")


@dataclass
class Row:
    line: int
    cells: dict[str, str]
    spare_id: str = ""
    """The id of a web shop's product that was given no SKU."""


def one_row_a_product(
    rows: list[Row], header: Sequence[str], name: str | None, photos: str | None
) -> tuple[list[Row], str | None]:
    """A row for each thing that can be rung up, and for a web shop's export the column of its SKUs."""
    column = {title.lower(): title for title in header}
    handle, sku = column.get("handle") or column.get("url handle"), column.get("variant sku") or column.get("sku")
    for row in rows:
        # Both shops, and `to_spreadsheet`, put an apostrophe before what a spreadsheet would turn into a number.
        row.cells = {title: _GUARDED.sub("", cell) for title, cell in row.cells.items()}
    if sku and handle and "title" in column:
        return _shopify(rows, column, handle, sku, name, photos), sku
    if sku and {"id", "type", "regular price"} <= set(column):
        return _woocommerce(rows, column, sku, photos), sku
    return rows, None


def _shopify(
    rows: list[Row], column: dict[str, str], handle: str, sku: str, name: str | None, photos: str | None
) -> list[Row]:
    families = defaultdict(list)
    for row in rows:
        families[row.cells[handle]].append(row)
    options = [column[title] for title in ("option1 value", "option2 value", "option3 value") if title in column]
    marks = [sku, *options, *(column[title] for title in ("variant price", "price") if title in column)]
    own_photo = column.get("variant image") or column.get("variant image url")
    products = []
    for family in families.values():
        title = family[0].cells[name] if name else ""
        gallery = "\n".join(row.cells[photos] for row in family) if photos else ""
        variants = [row for row in family if any(row.cells[mark] for mark in marks)] or family[:1]
        for row in variants:
            chosen = [value for option in options if (value := row.cells[option]) not in ("", "Default Title")]
            row.cells[sku] = row.cells[sku].removeprefix("'")
            row.spare_id = " ".join([row.cells[handle], *chosen]) if len(variants) > 1 else row.cells[handle]
            if name:
                row.cells[name] = ", ".join([title, *chosen])
            if photos:
                # Among several variants, the product's photos also show the others.
                row.cells[photos] = (len(variants) > 1 and own_photo and row.cells[own_photo]) or gallery
        products += variants
    return products


def _woocommerce(rows: list[Row], column: dict[str, str], sku: str, photos: str | None) -> list[Row]:
    parents = {key: row for row in rows for key in (row.cells[sku], f"id:{row.cells[column['id']]}") if key}
    products = [row for row in rows if not re.match(r"(variable|grouped)\b", row.cells[column["type"]])]
    for row in products:
        row.spare_id = f"id:{row.cells[column['id']]}"
        parent = parents.get(row.cells.get(column.get("parent", "parent"), ""))
        if photos and parent and not row.cells[photos]:
            row.cells[photos] = parent.cells[photos]
    return products
