"""What a product's id may be."""

import re
import unicodedata

from retail_uda.errors import UserError
from retail_uda.files import is_visible

_NOT_FOR_A_FOLDER = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f\ud800-\udfff]|^\s|[.\s]$')


def product_id(name: str) -> str:
    """One spelling for each name: macOS stores accents and Hangul decomposed, and other systems do not."""
    return unicodedata.normalize("NFC", name)


def checked_id(product: str) -> str:
    """An id must be able to name a folder on any system, since labelled photos are filed under it."""
    product = product_id(product)
    if not product or _NOT_FOR_A_FOLDER.search(product) or not is_visible(product) or len(product.encode()) > 200:
        raise UserError(
            f"{product[:60]!r} cannot be a product's id. An id has 1 to 200 bytes, none of < > : \" / \\ | ? *, "
            "and no dot or space at either end."
        )
    return product
