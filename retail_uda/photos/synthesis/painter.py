"""A run's photos as the network sees them: products in scenes, and store crops."""

import numpy as np

from retail_uda.photos.reading import Pixels
from retail_uda.photos.synthesis import Level
from retail_uda.photos.synthesis.levels import Degrader
from retail_uda.photos.synthesis.scenes import CutOut, any_way_up, jiggle, resize, stage
from retail_uda.photos.training_data import TrainingData

_TIGHT_SCENES = 0.4
_PLAIN_PHOTOS = 0.03
_TURNED = 0.25


class Painter:
    """Single views of products and of crops, at one size."""

    def __init__(self, data: TrainingData, side: int) -> None:
        self.data, self.side = data, side
        self._degrader = Degrader(data.hands, side)

    def product(self, product: int, rng: np.random.Generator) -> Pixels:
        row = int(rng.choice(self.data.rows_by_product[product]))
        if rng.random() < _PLAIN_PHOTOS:
            return self.plain(row)
        return self.scene(self.data.cut_out(row), rng)

    def plain(self, row: int) -> Pixels:
        return resize(self.data.source.read([row])[0], self.side)

    def scene(self, product: CutOut, rng: np.random.Generator) -> Pixels:
        store_crop = self.data.crop(int(rng.integers(self.data.crop_count))) if self.data.crop_count else None
        return stage(product, store_crop, self.side, rng.random() < _TIGHT_SCENES, rng)

    def crop(self, row: int, rng: np.random.Generator | None = None) -> Pixels:
        """A store crop as it is or, given `rng`, as another frame might have caught it."""
        return jiggle(self.data.crop(row), self.side, rng) if rng else resize(self.data.crop(row), self.side)

    def harder(self, image: Pixels, levels: tuple[Level, ...], rng: np.random.Generator) -> Pixels:
        """Degraded, and now and then any way up, as customers hold things."""
        return self.degrade(any_way_up(image, rng) if rng.random() < _TURNED else image, levels, rng)

    def degrade(self, image: Pixels, levels: tuple[Level, ...], rng: np.random.Generator) -> Pixels:
        return self._degrader(image, levels[rng.integers(len(levels))], rng)
