"""What is wrong with a shop, and mending it."""

import os
from contextlib import suppress

from retail_uda.errors import name_some
from retail_uda.files import remove_partials
from retail_uda.recognition.editing import editing
from retail_uda.recognition.range import LiveRange
from retail_uda.shop.folder import Shop, photo_name
from retail_uda.shop.storage import REPAIR


def problems(live: LiveRange) -> list[str]:
    """Quick enough for a health probe: it opens only the photos that have failed."""
    current = live.current()
    if live.unreadable:
        return [live.unreadable]
    if any(_is_whole(live.shop, name) for name in [*live.embeddings.unreadable]):  # Somebody has put one back.
        current = live.try_again()
    found = [damage] if (damage := live.shop.storage.check()) else []
    present: set[str] = set()
    with suppress(OSError):
        present = set(os.listdir(live.shop.folder / "enrolled")).difference([*live.embeddings.unreadable])
    if lost := [product for product, shots in live.photos.items() if any(own.name not in present for own in shots)]:
        found.append(f"Enrolled photos of {name_some(lost)} are missing or damaged in '{live.shop.folder}'. {REPAIR}")
    if current.behind:
        found.append("The shop's changes are still being taken in. Until then no answer is `accepted`.")
    return found


def repair(live: LiveRange) -> list[str]:
    """Nothing is erased: damaged files are kept, and taking a lost photo out of the range can be undone."""
    shop = live.shop
    with shop.storage.locked():
        done = shop.storage.repair()
    for folder, _, _ in os.walk(shop.folder):
        remove_partials(folder)
    live.try_again()
    live.catch_up(embed=True)
    with editing(live) as edit:
        lost = {
            product: gone
            for product, names in edit.stored.state.grouped("photo").items()
            if (gone := [name for name in names if not _is_whole(shop, name)])
        }
        edit.stored.summary = f"Took the missing or damaged photos of {name_some(lost)} out of the range"
        for product, names in lost.items():
            edit.set_photos(product, names, None)
    return done + [f"{edit.stored.summary}. Enrol new ones."] * bool(lost)


def _is_whole(shop: Shop, name: str) -> bool:
    path = shop.photo_path(name)
    return path.is_file() and photo_name(path.read_bytes()) == name
