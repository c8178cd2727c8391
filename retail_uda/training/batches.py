"""What the loader makes: each step's photos, as a function of the seed, the step and the rank alone."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from torch.utils.data import Dataset

from retail_uda.config.settings import Settings
from retail_uda.photos.cache import SIDE
from retail_uda.photos.synthesis.painter import Painter
from retail_uda.photos.training_data import LARGE_RANGE, TrainingData
from retail_uda.seeds import seeded

_SOLD_SHARE = 0.75


class Batch(NamedTuple):
    images: np.ndarray
    """Source photos, then store crops."""
    labels: np.ndarray
    crop_labels: np.ndarray
    """Pseudo-labels, or -1."""


class Batches(Dataset):
    def __init__(self, data: TrainingData, settings: Settings, crop_labels: np.ndarray, rank: int, ranks: int) -> None:
        self.data, self.settings, self.crop_labels, self.rank, self.ranks = data, settings, crop_labels, rank, ranks
        self.scenes = settings.views.kind == "scenes"
        self.painter = Painter(data, settings.model.side if self.scenes else SIDE)
        self.pool = np.flatnonzero(crop_labels >= 0)
        self.sold = np.unique(crop_labels[self.pool])
        # Halfway to balance: rare products are drawn more often, but a stray label is not blown up.
        weights = np.bincount(crop_labels[self.pool])[crop_labels[self.pool]] ** -0.5
        self.pool_weights = weights / weights.sum()
        self.crops = settings.batch_size if settings.terms and data.crop_count else 0
        # The other terms learn from unlabelled crops, and need to see them all.
        self.only_labelled = settings.terms == ["self_training"]
        if self.only_labelled:
            # A handful of labelled crops must not fill half of every batch.
            self.crops = min(self.crops, ranks * -(-len(self.pool) // (4 * ranks)))
        self.sources = 2 * settings.batch_size - self.crops if self.scenes else settings.batch_size

    def __getitem__(self, step: int) -> Batch:
        seed, levels, painter = self.settings.seed, self.settings.views.levels, self.painter
        levels = ("O",) if self.settings.ships_its_levels else levels
        rng = seeded(seed, "views", step, self.rank)
        if self.only_labelled and len(self.pool):
            crop_rows = seeded(seed, "pool", step).choice(self.pool, self.crops, p=self.pool_weights)
        else:
            crop_rows = shuffled_rows(seed, "target", self.data.crop_count, self.crops, step)
        crop_rows = crop_rows[self.rank :: self.ranks]
        if self.scenes:
            labels = self._products(step)[self.rank :: self.ranks]
            views = [painter.product(label, rng) for label in labels] + [painter.crop(row, rng) for row in crop_rows]
            images = [painter.harder(view, levels, rng) for view in views]
        else:
            rows = shuffled_rows(seed, "source", len(self.data.source), self.sources, step)[self.rank :: self.ranks]
            labels = self.data.labels[rows]
            images = [painter.degrade(photo, levels, rng) for photo in self.data.source.read(rows)]
            images += [self.data.crop(row) for row in crop_rows]
        return Batch(np.stack(images), labels, self.crop_labels[crop_rows])

    def _products(self, step: int) -> np.ndarray:
        """There is no time to learn all of a supermarket's range, so what its store shows comes first."""
        seed, count = self.settings.seed, len(self.data.products)
        sold = min(len(self.sold), int(_SOLD_SHARE * self.sources)) if count > LARGE_RANGE else 0
        from_store = self.sold[shuffled_rows(seed, "sold", len(self.sold), sold, step)]
        return np.concatenate([shuffled_rows(seed, "products", count, self.sources - sold, step), from_store])


def shuffled_rows(seed: int, purpose: str, count: int, batch: int, step: int) -> np.ndarray:
    """A step's rows, as a loader gives them that shuffles and drops the last short batch. Small sets repeat."""
    if not batch:
        return np.zeros(0, np.int64)
    repeats = -(-batch // count)
    epoch, place = divmod(step, count * repeats // batch)
    return _epoch_order(seed, purpose, count, repeats, epoch)[place * batch : (place + 1) * batch]


@lru_cache(maxsize=4)
def _epoch_order(seed: int, purpose: str, count: int, repeats: int, epoch: int) -> np.ndarray:
    rng = seeded(seed, purpose, epoch)
    return np.concatenate([rng.permutation(count) for _ in range(repeats)])
