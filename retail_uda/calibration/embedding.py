"""From an encoder's descriptors to embeddings, in which a crop lies nearest to other views of its product."""

from dataclasses import dataclass

import numpy as np

from retail_uda.labelling.groups import Group, group_of_each
from retail_uda.labelling.opinions import Sightings
from retail_uda.labelling.spaces import class_means, principal_axes, whitening
from retail_uda.recognition.gallery import unit
from retail_uda.recognition.projection import Projection
from retail_uda.rows import in_pieces, stride_for

_FLOOR = 0.5
_MOST_ROWS = 20_000


@dataclass(frozen=True)
class Embedded:
    projection: Projection
    photos: np.ndarray
    """A prototype for each catalogue photo."""
    groups: np.ndarray
    """A prototype for each group of crops."""


@dataclass(frozen=True)
class _Views:
    descriptors: np.ndarray
    centre: np.ndarray
    things: np.ndarray
    """What each shows."""

    def embedded(self, matrix: np.ndarray) -> np.ndarray:
        found = np.empty((len(self.descriptors), matrix.shape[1]), np.float32)
        for rows, some in zip(in_pieces(found, _MOST_ROWS), in_pieces(self.descriptors, _MOST_ROWS), strict=True):
            rows[:] = unit(some @ matrix - self.centre @ matrix)
        return found


def embed(seen: Sightings, groups: list[Group], width: int, emphasis: float, harder: np.ndarray | None) -> Embedded:
    """`emphasis` is the feature's say beside each earlier layer's. `harder` are the crops under hands and blur."""
    centre = seen.store_centre(seen.crops, seen.views[-1])
    # A guess may be a look-alike, whose difference from the product must not be learnt as noise.
    shown = [
        group.product if group.witness and group.product >= 0 else own_number
        for own_number, group in enumerate(groups, seen.products[-1] + 1)
    ]
    places = group_of_each(groups)
    things = np.array(shown, int)[places]
    # Each kind of catalogue view is moved to where the store's crops lie.
    kinds = [_Views(views, views.mean(axis=0), np.resize(seen.products, len(views))) for views in seen.views]
    crops = [_Views(own, centre, things) for own in (seen.crops, harder) if own is not None]
    matrix = _fit(*_sample([*kinds, *crops]), seen, width, emphasis)
    photos = unit(np.sum([seen.by_photo(views.embedded(matrix)) for views in kinds], axis=0))
    # One kind at a time, since a supermarket's embeddings take 300 MB.
    means = sum(class_means(own.embedded(matrix), places, len(groups)) for own in crops)
    return Embedded(Projection(centre, matrix), photos, unit(np.asarray(means)))


def _sample(kinds: list[_Views]) -> tuple[np.ndarray, np.ndarray]:
    """Centred descriptors and what they show. In a large range, all views of some of the things are enough."""
    stride = stride_for(sum(len(views.things) for views in kinds), _MOST_ROWS)
    rows = np.vstack([views.descriptors[views.things % stride == 0] - views.centre for views in kinds])
    things = np.concatenate([views.things for views in kinds])
    return rows, things[things % stride == 0] // stride


def _fit(rows: np.ndarray, labels: np.ndarray, seen: Sightings, width: int, emphasis: float) -> np.ndarray:
    # The parts come from different depths, and differ in size.
    deviations = rows.std(axis=0)
    sizes = [np.linalg.norm(deviations[seen.part(number)]) + 1e-9 for number in range(len(seen.parts))]
    sizes[0] /= emphasis
    units = np.repeat(sizes, seen.parts).astype(np.float32)
    rows = rows / units
    matrix = whitening(rows - class_means(rows, labels, labels.max() + 1)[labels], _FLOOR)
    if width < len(matrix):
        matrix = matrix @ _reduction(rows @ matrix, width)
    return (matrix / units[:, None]).astype(np.float32)


def _reduction(rows: np.ndarray, width: int) -> np.ndarray:
    """The main axes, and a random sample of all other directions: those tell a new product from the known ones."""
    axes = principal_axes(rows, width // 2)[1]
    rest = np.random.default_rng(0).standard_normal((len(axes), width - axes.shape[1]), np.float32)
    rest = np.linalg.qr(rest - axes @ (axes.T @ rest))[0]
    return np.hstack([axes, rest * np.sqrt((len(axes) - axes.shape[1]) / rest.shape[1])], dtype=np.float32)
