"""What a product's id may be, and how it is spelt as the name of a folder or file."""

import os
import re
import unicodedata
from collections.abc import Container, Iterable
from pathlib import Path

from retail_uda.errors import UserError
from retail_uda.files import is_visible

_MOST_BYTES = 200
_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
# Only these codes are read back, and `%25` only before another, so that `2%fat` and `3%250ml` stay what they say.
_CODES = "22|2A|2E|2F|3A|3C|3E|3F|5C|7C"
_TO_ESCAPE = re.compile(rf'[<>:"/\\|?*]|^\.|\.\Z|%(?={_CODES}|25|_)')
_ESCAPED = re.compile(rf"%({_CODES}|25(?={_CODES}|25|_))")
_DEVICE = re.compile(r"(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|\Z)", re.IGNORECASE)
_SILENT = "%_"
"""Stands for nothing at the start of a name. It sets apart what a disk would refuse, hide or take for another."""


def product_id(name: str) -> str:
    """One spelling for each name: macOS stores accents and Hangul decomposed, and other systems do not."""
    return unicodedata.normalize("NFC", name)


def checked_id(product: str, where: str = "") -> str:
    """The rule for every new id. Look-ups use `product_id`, since a stored model may hold any. `where` is its place."""
    product = product_id(product)
    if _NOT_TEXT.search(product):
        fault = "it has control characters, or bytes that are not UTF-8"
    elif product != product.strip():
        fault = "it has a space at one end"
    elif product in ("", ".", ".."):
        fault = "it is empty, or a dot or two"
    elif len(product.encode()) > _MOST_BYTES or len(folder_name(product).encode()) > _MOST_BYTES + 40:
        fault = f"it is longer than {_MOST_BYTES} bytes"
    else:
        return product
    raise UserError(f"{product[:60]!r}{where and f' ({where})'} cannot be a product's id: {fault}.")


def folder_name(product: str, taken: Container[str] = ()) -> str:
    """A name that any disk can hold. `taken` are the case-folded names of other products' folders.

    >>> folder_name("JU-100/1L"), folder_name("CON"), folder_name("AB", {"ab"})
    ('JU-100%2F1L', '%_CON', '%_AB')
    """
    name = _TO_ESCAPE.sub(lambda match: f"%{ord(match[0]):02X}", product)
    while _DEVICE.match(name) or not is_visible(name) or name.casefold() in taken:
        name = _SILENT + name
    return name


def id_of_folder(name: str) -> str:
    """The reverse of `folder_name`."""
    while name.startswith(_SILENT):
        name = name.removeprefix(_SILENT)
    return product_id(_ESCAPED.sub(lambda match: chr(int(match[1], 16)), name))


def folder_names(products: Iterable[str]) -> dict[str, str]:
    """Each product's folder in a new tree."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for product in dict.fromkeys(products):
        names[product] = folder_name(product, taken)
        taken.add(names[product].casefold())
    return names


def product_folder(parent: Path, product: str) -> Path:
    """Where a product's photos lie in a tree that may hold others already, or where they are to go."""
    product, names = product_id(product), sorted(os.listdir(parent)) if parent.is_dir() else []
    own = next((name for name in names if id_of_folder(name) == product and is_visible(name)), None)
    return parent / (own or folder_name(product, {product_id(name).casefold() for name in names}))
