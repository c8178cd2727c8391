"""From an encoder's descriptors to embeddings."""

from dataclasses import dataclass

import numpy as np

from retail_uda.recognition.gallery import unit


@dataclass(frozen=True)
class Projection:
    centre: np.ndarray
    matrix: np.ndarray

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        return unit((descriptors - self.centre) @ self.matrix)

    def to_rows(self) -> np.ndarray:
        """The centre and then each column. They are scaled to fit float16, which changes no embedding."""
        return np.vstack([self.centre, self.matrix.T / np.abs(self.matrix).max()])

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> Projection:
        return cls(rows[0], rows[1:].T)
