"""Photos whose file names say which product they show: `ID.jpg`, or the names in a web shop's export."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import unquote

from retail_uda.errors import UserError, name_some
from retail_uda.files import is_visible
from retail_uda.ids import checked_id, id_of_folder, product_id
from retail_uda.photos.folders import PhotoSet, photos_directly_in, subfolders, walk_photos

_NUMBERED = re.compile(r"(.+)_([1-9]\d?)")
_QUERY = re.compile(r"(\?|@v=|%3F).*")
"""wget keeps an address's query in the file's name."""


def read_flat_folder(folder: Path, listed: Collection[str] = ()) -> PhotoSet:
    """`ID.jpg`, with further photos as `ID_2.jpg`. `listed` are ids known from elsewhere, which settle a doubt."""
    stems = {name: _stem(name) for name in photos_directly_in(folder)}
    plain, numbers = set(stems.values()), defaultdict(set)
    for stem in plain:
        if stem not in listed and (match := _NUMBERED.fullmatch(stem)):
            numbers[match[1]].add(int(match[2]))
    all_counted_from_one = len(numbers) > 1 and all(own == set(range(1, len(own) + 1)) for own in numbers.values())
    merged = {base for base in numbers if base in listed or base in plain or all_counted_from_one}
    if doubtful := sorted(base for base in numbers if base not in merged and len(numbers[base]) > 1):
        base, (first, second, *_) = doubtful[0], sorted(numbers[doubtful[0]])
        raise UserError(
            f"In '{folder}', are '{base}_{first}' and '{base}_{second}' two products, or photos of one? "
            f"List the ids in products.csv, or name one product's first photo '{base}'."
        )
    products = [_base(stem) if stem not in listed and _base(stem) in merged else stem for stem in stems.values()]
    where = f"a photo in '{folder}'"
    return PhotoSet([str(folder / name) for name in stems], [checked_id(product, where) for product in products])


def ids_in(folder: Path) -> set[str]:
    """What the folders and photos in a folder could be named after."""
    stems = [_stem(name) for name in photos_directly_in(folder)]
    return {*stems, *map(_base, stems), *(id_of_folder(child.name) for child in subfolders(folder))}


def photos_named_by_id(folder: Path, products: Collection[str]) -> PhotoSet:
    """These products' folders and flat photos, in a folder that may hold anything else too."""
    owned = [(id_of_folder(child.name), child) for child in subfolders(folder)]
    pairs = [(path, product) for product, child in owned if product in products for path in walk_photos(child)]
    for name in photos_directly_in(folder):
        if (product := _stem(name)) in products or (product := _base(product)) in products:
            pairs.append((str(folder / name), product))
    return PhotoSet([path for path, _ in pairs], [product for _, product in pairs])


def find_downloads(folder: Path, addresses: Mapping[str, list[str]]) -> tuple[PhotoSet, list[str]]:
    """Each product's photos, found by their file names anywhere in a folder, and the addresses that were not."""
    files = defaultdict(list)
    for parent, children, names in os.walk(folder):
        children[:] = sorted(filter(is_visible, children))
        for name in sorted(names):
            files[_parts(name)[-1]].append(os.path.join(parent, name))
    photos, missing, claims = PhotoSet(), [], dict[str, list[str]]()
    found = {}
    for address in dict.fromkeys(address for own in addresses.values() for address in own):
        parts = _parts(address)
        if candidates := files.get(parts[-1]):
            found[address] = _likeliest(candidates, parts, address)
        else:
            missing.append(address)
    for address, path in found.items():
        # Downloads of one name overwrite each other, and the file that is left shows one of the products.
        if claims.setdefault(path, _parts(address)) != _parts(address):
            raise UserError(
                f"Different photos in the table have the file name of '{path}', among them '{address}'. "
                "Download them with their folders, as `wget --force-directories` does."
            )
    for product, own in addresses.items():
        paths = list(dict.fromkeys(found[address] for address in own if address in found))
        photos.paths.extend(paths)
        photos.products.extend([product] * len(paths))
    return photos, missing


def _likeliest(candidates: list[str], parts: list[str], address: str) -> str:
    """The file whose folders end most like the address's, and among those the nearest."""

    def fit(path: str) -> tuple[int, int]:
        own = _parts(path)
        return sum(own[-length:] == parts[-length:] for length in range(1, len(parts) + 1)), -len(own)

    best = max(candidates, key=fit)
    if rivals := [path for path in candidates if fit(path) == fit(best) and not filecmp.cmp(path, best, shallow=False)]:
        raise UserError(f"'{address}' could be any of {name_some([best, *rivals])}. Keep only the right one.")
    return best


def _parts(address: str) -> list[str]:
    return re.split(r"[/\\]+", product_id(unquote(_QUERY.sub("", address))).casefold())


def _stem(name: str) -> str:
    return id_of_folder(name.rpartition(".")[0])


def _base(stem: str) -> str:
    return match[1] if (match := _NUMBERED.fullmatch(stem)) else stem
