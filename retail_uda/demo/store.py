"""A whole synthetic shop on disk: a catalogue, unlabelled checkout crops, and a test set in three levels."""

import csv
import io
from pathlib import Path

import numpy as np
from PIL import Image

from retail_uda.demo.packs import Pack, draw_pack
from retail_uda.files import write_bytes
from retail_uda.photos.reading import Pixels, to_jpeg
from retail_uda.photos.synthesis import Level
from retail_uda.photos.synthesis.hands import drawn_hands
from retail_uda.photos.synthesis.levels import LEVEL_OF_DIFFICULTY, Degrader
from retail_uda.photos.synthesis.scenes import CutOut, stage
from retail_uda.progress import progress_bar

_CROP_SIDE = 224


class Checkout:
    """A pretend camera. Its hands are others than those that training draws."""

    def __init__(self, seed: int = 0) -> None:
        self.rng, self._degrade = np.random.default_rng([seed, 1]), Degrader(drawn_hands(seed=1), _CROP_SIDE)

    def photograph(self, pack: Pack, level: Level) -> Pixels:
        product = CutOut(np.asarray(pack.face.convert("RGBA")), pack.face.width / pack.face.height)
        return self._degrade(stage(product, None, _CROP_SIDE, False, self.rng), level, self.rng)


def catalogue_photo(pack: Pack) -> Image.Image:
    photo = Image.new("RGB", (340, 340), "white")
    photo.paste(pack.face, ((photo.width - pack.face.width) // 2, 20))
    return photo


def draw_store(folder: Path, products: int = 12, crops: int = 20, tests: int = 8, seed: int = 0) -> None:
    """`crops` store crops of each product, and `tests` test photos of each at each level. A finished store is kept."""
    table = folder / "catalogue" / "products.csv"
    if table.exists():
        return
    camera, rows = Checkout(seed), [("id", "name", "price")]
    levels = list(LEVEL_OF_DIFFICULTY.values())

    def save(image: Image.Image | Pixels, *place: str) -> None:
        (path := folder.joinpath(*place)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(to_jpeg(image))

    for number in progress_bar(range(products), desc="Drawing the store", unit="product"):
        pack, product = draw_pack(number, seed), f"{number + 1:03}"
        rows.append((product, pack.name, f"{1.29 + number % 7 * 0.4:.2f}"))
        save(catalogue_photo(pack), "catalogue", product, "front.jpg")
        for _ in range(crops):
            save(camera.photograph(pack, levels[camera.rng.integers(3)]), "crops", f"{camera.rng.bytes(6).hex()}.jpg")
        for difficulty, level in LEVEL_OF_DIFFICULTY.items():
            for shot in range(tests):
                save(camera.photograph(pack, level), "test", difficulty, product, f"{shot}.jpg")
    csv.writer(text := io.StringIO()).writerows(rows)
    write_bytes(table, text.getvalue().encode())
