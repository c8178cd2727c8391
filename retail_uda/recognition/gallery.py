"""The prototypes that a crop's embedding is compared with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

_SCATTER = 0.7
"""How far one photo's embedding lies from its product's mean, as a squared share of that mean's length."""


@dataclass(frozen=True)
class Gallery:
    prototypes: np.ndarray
    """Typical embeddings, one a row."""
    owners: list[int]
    """The column of the product that each prototype belongs to."""

    @property
    def width(self) -> int:
        """The length of an embedding."""
        return self.prototypes.shape[1]

    def similarities(self, embeddings: Any, xp: ModuleType = np) -> Any:
        """The cosine to each product's nearest prototype. `xp` is NumPy or torch."""
        prototypes, table = (xp.asarray(values, device=embeddings.device) for values in (self.prototypes, self._table))
        return xp.amax((embeddings @ prototypes.T)[:, table], axis=2)

    def with_enrolled(self, enrolled: Mapping[int, Sequence[np.ndarray]]) -> "Gallery":
        """With a prototype more for each column, from the embeddings of its photos."""
        added = []
        for embeddings in enrolled.values():
            mean = np.mean(embeddings, axis=0)
            # The mean of a few photos points a little off the product's true direction, which lowers every cosine.
            added.append(mean / np.linalg.norm(mean) * (1 + _SCATTER / len(embeddings)) ** 0.5)
        return Gallery(np.vstack([self.prototypes, *added]), [*self.owners, *enrolled]) if added else self

    @cached_property
    def _table(self) -> np.ndarray:
        """Each product's rows among the prototypes, repeated to one length."""
        rows: list[list[int]] = [[] for _ in range(max(self.owners) + 1)]
        for row, owner in enumerate(self.owners):
            rows[owner].append(row)
        most = max(map(len, rows))
        return np.array([(own * most)[:most] for own in rows])
