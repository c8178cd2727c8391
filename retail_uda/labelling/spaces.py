"""Plain linear algebra on descriptors, one a row."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse

from retail_uda.recognition.gallery import unit
from retail_uda.rows import in_pieces, stride_for

SPACE_WIDTH = 384
_NEIGHBOURS = 6
_ROWS_AT_ONCE = 1024
_ENOUGH_TO_WHITEN = 5000
_SPREADING_ROUNDS = 16


def class_means(rows: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Zero for a class without rows."""
    weights = (1 / np.bincount(labels, minlength=classes)[labels]).astype(np.float32)
    return sparse.csr_array((weights, (labels, np.arange(len(labels)))), (classes, len(labels))) @ rows


def nearest_others(rows: np.ndarray, count: int, stride: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Every so many unit rows' nearest neighbours among all, and the cosines. No rows-by-rows matrix is made."""
    count, neighbours, cosines = min(count, len(rows) - 1), [], []
    for own in in_pieces(np.arange(0, len(rows), stride), max(1, _ROWS_AT_ONCE // stride)):
        alike = rows[own] @ rows.T
        alike[np.arange(len(own)), own] = -2
        # A view would keep the whole piece alive.
        neighbours.append(np.argpartition(-alike, count, axis=1)[:, :count].copy())
        cosines.append(np.take_along_axis(alike, neighbours[-1], axis=1))
    return np.concatenate(neighbours), np.concatenate(cosines)


def principal_axes(rows: np.ndarray, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The variances about zero, largest first, and their directions as columns. No more of them than rows."""
    if len(rows) < rows.shape[1]:
        variances, mixes = _largest_eigenpairs(rows @ rows.T / len(rows), most)
        directions = unit(mixes.T @ rows).T
    else:
        variances, directions = _largest_eigenpairs(rows.T @ rows / len(rows), most)
    kept = variances > 1e-5 * variances[-1]  # The rest is rounding.
    return variances[kept][::-1], directions[:, kept][:, ::-1]


def _largest_eigenpairs(square: np.ndarray, most: int | None) -> tuple[np.ndarray, np.ndarray]:
    """SciPy stays in single precision, where NumPy would take twice as long in double."""
    if most is None or most >= len(square):
        return linalg.eigh(square, driver="evd")
    return linalg.eigh(square, subset_by_index=(len(square) - most, len(square) - 1))


def whitening(differences: np.ndarray, floor: float) -> np.ndarray:
    """The map that shrinks the directions in which views of one thing differ, so that those between things stand out.

    A direction is left nearly as it is while its variance is below `floor` times the mean variance.
    """
    width = differences.shape[1]
    identity = np.eye(width, dtype=np.float32)
    if not differences.any():
        return identity
    variances, directions = principal_axes(differences)
    least = floor * variances.sum() / width
    return identity + (directions * (np.sqrt(least / (variances + least)) - 1)) @ directions.T


def neighbour_whitening(rows: np.ndarray, floor: float) -> np.ndarray:
    """Whitening without labels: a crop's nearest neighbours nearly always show the same product."""
    stride = stride_for(len(rows), _ENOUGH_TO_WHITEN)
    neighbours, _ = nearest_others(rows, 3, stride)
    return whitening((rows[::stride, None] - rows[neighbours]).reshape(-1, rows.shape[1]), floor)


def store_space(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Unit rows in which crops of one product lie close, from several descriptors of each crop."""
    rows = np.hstack([unit(part - part.mean(axis=0)) for part in parts])
    if not rows.any():
        return rows
    rows = unit(rows @ principal_axes(rows, SPACE_WIDTH)[1])
    return unit(rows @ neighbour_whitening(rows, 1.0))


def neighbour_graph(rows: np.ndarray) -> sparse.csr_array:
    """The matrix that averages each crop with its neighbours."""
    neighbours, cosines = nearest_others(rows, _NEIGHBOURS)
    own = np.repeat(np.arange(len(rows)), neighbours.shape[1])
    edges = sparse.csr_array((cosines.ravel().clip(1e-3) ** 3, (own, neighbours.ravel())), (len(rows),) * 2)
    edges = (edges + edges.T) / 2 + 0.1 * sparse.eye_array(len(rows))
    return (sparse.diags_array(1 / edges.sum(axis=1)) @ edges).astype(np.float32)


def spread(graph: sparse.csr_array, values: np.ndarray, reach: float) -> np.ndarray:
    """Each crop's values, mixed with its neighbours' and theirs. `reach` is the neighbours' share."""
    mixed = values
    for _ in range(_SPREADING_ROUNDS):
        mixed = (1 - reach) * values + reach * (graph @ mixed)
    return mixed
