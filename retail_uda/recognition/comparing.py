"""Embeddings against many prototypes. For one crop, the time is that of reading them all from memory."""

from functools import cached_property

import numpy as np
import simsimd

from retail_uda.rows import in_pieces

_TOO_MANY_TO_READ, _COMPARED_EXACTLY = 4000, 256
_ROWS_AT_ONCE = 256


class Prototypes:
    def __init__(self, rows: np.ndarray) -> None:
        self._rows = rows

    def similarities(self, embeddings: np.ndarray) -> np.ndarray:
        """Dot products along the last axis. Among thousands, a lone crop's farther ones may be off by 0.01."""
        if embeddings.size != self._rows.shape[1]:
            return embeddings @ self._rows.T
        # BLAS's threads would save little, and then spin on the cores that the next look needs.
        if len(self._rows) < _TOO_MANY_TO_READ:
            return np.vecdot(embeddings[..., None, :], self._rows)
        (own, own_step), (rows, step) = _in_bytes(embeddings.reshape(1, -1)), self._bytes
        found = np.asarray(simsimd.cdist(own, rows, "dot", out_dtype="float32"))[0] * (own_step * step)
        nearest = np.argpartition(found, -_COMPARED_EXACTLY)[-_COMPARED_EXACTLY:]
        found[nearest] = np.vecdot(embeddings.ravel(), self._rows[nearest])
        return found.reshape(*embeddings.shape[:-1], -1)

    @cached_property
    def _bytes(self) -> tuple[np.ndarray, float]:
        return _in_bytes(self._rows)


class Amended:
    """Prototypes that are `earlier` ones but for a few, which may also follow them."""

    def __init__(self, earlier: Prototypes | Amended, places: np.ndarray, rows: np.ndarray) -> None:
        self._earlier, self._places, self._own = earlier, places, Prototypes(rows)

    def similarities(self, embeddings: np.ndarray) -> np.ndarray:
        found = self._earlier.similarities(embeddings)
        added = np.count_nonzero(self._places >= found.shape[-1])
        found = np.concatenate([found, np.empty((*found.shape[:-1], added), found.dtype)], axis=-1)
        found[..., self._places] = self._own.similarities(embeddings)
        return found


def _in_bytes(rows: np.ndarray) -> tuple[np.ndarray, float]:
    """The rows as whole multiples of a step, and that step."""
    step, whole = float(max(rows.max(), -rows.min(), 1e-9)) / 127, np.empty(rows.shape, np.int8)
    for rounded, some in zip(in_pieces(whole, _ROWS_AT_ONCE), in_pieces(rows, _ROWS_AT_ONCE), strict=True):
        rounded[:] = np.rint(some / step)
    return whole, step
