"""Finding photos in the folders and list files that users give."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from retail_uda.errors import UserError, name_some
from retail_uda.files import is_visible
from retail_uda.ids import checked_id, id_of_folder, product_id

SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif"),
    *(".webp", ".tif", ".tiff", ".avif", ".heic", ".heif"),
)
DIFFICULTIES = ("easy", "medium", "hard")
_DIFFICULTY_OF_FOLDER = {
    name: difficulty for number, difficulty in enumerate(DIFFICULTIES, 1) for name in (difficulty, str(number))
}
_SPLITS = ("train", "training", "val", "valid", "validation", "dev", "test", "testing")
_LIST_LINE = re.compile(
    rf"""(?P<quote>["']?)(?P<path>.*(?:{"|".join(map(re.escape, SUFFIXES))}))(?P=quote)"""
    r"""(?:\s+["'\u201c\u2018](?P<quoted>.+)["'\u201d\u2019]|\s+(?P<label>[^\s"]\S*)|\t+(?P<tabbed>[^\s"][^\t]*))""",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class PhotoSet:
    """Paths, with each one's product and difficulty. Those lists are empty where they are not known."""

    paths: list[str] = field(default_factory=list)
    products: list[str] = field(default_factory=list)
    difficulties: list[str] = field(default_factory=list)

    def __add__(self, other: PhotoSet) -> PhotoSet:
        return PhotoSet(
            self.paths + other.paths, self.products + other.products, self.difficulties + other.difficulties
        )

    def __len__(self) -> int:
        return len(self.paths)

    def pick(self, rows: Collection[int]) -> PhotoSet:
        columns = (self.paths, self.products, self.difficulties)
        return PhotoSet(*([column[row] for row in rows] if column else [] for column in columns))

    def unlabelled(self) -> PhotoSet:
        return PhotoSet(self.paths)


def walk_photos(folder: str | Path, _above: frozenset[str] = frozenset()) -> Iterator[str]:
    """Every photo under a folder, in a fixed order."""
    real = os.path.realpath(folder)
    if real in _above:  # A link back to a parent.
        return
    with os.scandir(folder) as entries:
        listing = sorted((entry.name, entry.is_dir()) for entry in entries if is_visible(entry.name))
    for name, is_folder in listing:
        if is_folder:
            yield from walk_photos(os.path.join(folder, name), _above | {real})
        elif name.lower().endswith(SUFFIXES):
            yield os.path.join(folder, name)


def subfolders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise UserError(f"'{folder}' is not a folder." if folder.exists() else f"The folder '{folder}' does not exist.")
    return sorted(path for path in folder.iterdir() if is_visible(path.name) and path.is_dir())


def read_unlabelled(path: Path) -> PhotoSet:
    """Any tree of photos, or a list file. Folder names and labels are not read."""
    if path.is_file():
        return read_list_file(path).unlabelled()
    subfolders(path)
    if not (paths := list(walk_photos(path))):
        raise UserError(f"There are no photos in '{path}'.")
    return PhotoSet(paths)


def read_labelled(path: Path, known: Collection[str] = ()) -> PhotoSet:
    """One folder per product, or a list file. `known` are a model's ids, which stand whatever they are."""
    if path.is_file():
        return read_list_file(path, known)
    if not (folders := subfolders(path)):
        raise UserError(f"'{path}' has no product folders. Put each product's photos in a folder named by its id.")
    _refuse_splits(path, folders)
    if loose := photos_directly_in(path):
        raise UserError(f"In '{path}', {name_some(loose)} belong to no product. Move them into a product's folder.")
    found = {folder: list(walk_photos(folder)) for folder in folders}
    if empty := [folder.name for folder, paths in found.items() if not paths]:
        raise UserError(f"In '{path}', these product folders have no photos: {name_some(empty)}.")
    ids = {folder: _new_or_known(id_of_folder(folder.name), known, f"a folder in '{path}'") for folder in folders}
    products = [ids[folder] for folder, paths in found.items() for _ in paths]
    return PhotoSet([photo for paths in found.values() for photo in paths], products)


def read_test_set(path: Path, known: Collection[str], allow_missing: bool = False) -> PhotoSet:
    """Labelled photos to score, by difficulty where the folders say so. `known` are the model's products."""
    photos, known = PhotoSet(), set(known)
    for difficulty, folder in _difficulty_folders(path, known).items():
        part = read_labelled(folder, known)
        photos += PhotoSet(part.paths, part.products, [difficulty] * len(part))
    photos = photos or read_labelled(path, known)
    if not allow_missing:
        require_known(photos.products, known, path)
    return photos


def require_known(products: Iterable[str], known: Collection[str], where: object) -> None:
    if missing := sorted(set(products).difference(known)):
        raise UserError(f"'{where}' has products that the model lacks: {name_some(missing)}.")


def read_list_file(path: Path, known: Collection[str] = ()) -> PhotoSet:
    """Lines of `path label`. Paths are relative to the file, and the label is the product's id."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeError:
        raise UserError(f"'{path}' is neither a folder nor a UTF-8 list of `path label` lines.") from None
    photos, folder = PhotoSet(), str(path.parent)
    for number, line in enumerate(map(str.strip, lines), 1):
        match, where = _LIST_LINE.fullmatch(line), f"line {number} of '{path}'"
        photo = match["path"].replace("\\", "/") if match else ""
        if not line or (line.startswith("#") and _is_comment(photo, folder)):
            continue
        if not match:
            raise UserError(
                f"Line {number} of '{path}' should be a photo's path, a space and a label, which needs quotes "
                f"if it has spaces: {line[:80]!r}."
            )
        photos.paths.append(os.path.join(folder, photo))
        if not os.path.isfile(photos.paths[-1]):
            raise UserError(f"The photo '{photos.paths[-1]}' in {where} does not exist.")
        label = match["label"] or match["tabbed"] or match["quoted"].replace('""', '"')
        photos.products.append(_new_or_known(product_id(label), known, where))
    if not photos:
        raise UserError(f"'{path}' lists no photos.")
    return photos


def photos_directly_in(folder: Path) -> list[str]:
    names = (path.name for path in folder.iterdir() if path.is_file())
    return sorted(name for name in names if is_visible(name) and name.lower().endswith(SUFFIXES))


def _is_comment(photo: str, folder: str) -> bool:
    """Whether a line that starts with `#` is prose or a photo that was struck out, and no path such as `#1/a.jpg`."""
    if os.path.isfile(os.path.join(folder, photo)):
        return False
    struck_out = photo.lstrip("#")
    return not photo or struck_out[0].isspace() or os.path.isfile(os.path.join(folder, struck_out))


def _new_or_known(product: str, known: Collection[str], where: str) -> str:
    return product if product in known else checked_id(product, where)


def _refuse_splits(path: Path, folders: list[Path]) -> None:
    splits = {folder.name.lower(): folder for folder in folders if folder.name.lower() in _SPLITS}
    train = splits.get("train") or splits.get("training")
    if train and (len(splits) == len(folders) or (len(splits) > 1 and subfolders(train))):
        raise UserError(
            f"'{path}' holds the parts of a data set, {name_some(splits)}, and not products. "
            f"Name one part, such as '{train}{os.sep}'."
        )


def _difficulty_folders(path: Path, known: Collection[str]) -> dict[str, Path]:
    folders = [] if path.is_file() else subfolders(path)
    if any(folder.name.lower() not in _DIFFICULTY_OF_FOLDER or photos_directly_in(folder) for folder in folders):
        return {}
    # Retail-71 keeps each difficulty's products one folder further down.
    inner = {
        _DIFFICULTY_OF_FOLDER[folder.name.lower()]: folder / "validation"
        if (folder / "validation").is_dir()
        else folder
        for folder in folders
    }
    holds_products = any(id_of_folder(child.name) in known for folder in inner.values() for child in subfolders(folder))
    if not holds_products and all(folder.name in known for folder in folders):
        return {}  # Products that happen to be called 1, 2 and 3.
    return {difficulty: inner[difficulty] for difficulty in DIFFICULTIES if difficulty in inner}
