"""Reading a folder of test photos as staff hand it over, which is seldom quite as `evaluate` wants it."""

from collections import Counter
from pathlib import Path

from retail_uda.errors import UserError, name_some
from retail_uda.ids import id_of_folder, product_id
from retail_uda.photos.folders import DIFFICULTIES, PhotoSet, read_test_set, walk_photos
from retail_uda.recognition.answers import name_of
from retail_uda.recognition.model_file import ModelInfo

_Place = tuple[str, ...]


def find_test_set(folder: Path, info: ModelInfo, name: str) -> tuple[PhotoSet, list[str]]:
    """The photos, and a sentence for each liberty that was taken with the folder, which staff know as `name`."""
    try:
        return read_test_set(folder, info.products), []
    except UserError:
        sets, strays = _sort_photos(folder, info, name)
    if not sets:
        raise UserError(
            f"No folder in '{name}' is named after a product. Put each product's photos in a folder with its number "
            "or its name, as the Products tab shows them, and choose the folder that holds those."
        )
    tests = [place for place in sets if place and place[-1].casefold().startswith("test")]
    if len(chosen := tests or list(sets)) > 1:
        places = name_some("/".join((name, *place)) for place in chosen)
        raise UserError(f"'{name}' holds several sets of photos: {places}. Choose one of those folders.")
    [place] = chosen
    paths, products, difficulties = map(list, zip(*sets[place], strict=True))
    notes = [f"Only the photos in '{'/'.join(place)}' were used."] if place else []
    if left_out := [
        "/".join(stray[len(place) :]) or "loose photos" for stray in strays if stray[: len(place)] == place
    ]:
        notes.append(f"Left out, because no product has that number or that name to itself: {name_some(left_out)}.")
    return PhotoSet(paths, products, difficulties if all(difficulties) else []), notes


def _sort_photos(
    folder: Path, info: ModelInfo, name: str
) -> tuple[dict[_Place, list[tuple[str, str, str]]], list[_Place]]:
    """Each set's photos with their product and difficulty, and the folders whose photos belong to no product."""
    known, names = set(info.products), {product: name_of(product, info).casefold() for product in info.products}
    times = Counter(names.values())
    by_name = {own: product for product, own in names.items() if times[own] == 1}

    def product_of(part: str) -> str | None:
        return part if part in known else by_name.get(part.casefold())

    sets: dict[_Place, list[tuple[str, str, str]]] = {}
    strays: dict[_Place, None] = {}
    for path in walk_photos(folder):
        parts = tuple(map(id_of_folder, Path(path).parent.relative_to(folder).parts))
        if not (product := product_of(parts[-1] if parts else product_id(name))):
            strays[parts] = None
        elif len(parts) > 1 and parts[-2].lower() in DIFFICULTIES:
            sets.setdefault(parts[:-2], []).append((path, product, parts[-2].lower()))
        else:
            sets.setdefault(parts[:-1], []).append((path, product, ""))
    return sets, list(strays)
