"""How alike is alike enough: thresholds from crops that an independent witness vouches for, and from strangers.

Each such crop is scored twice. Without its own group, it is a new crop of a known product. Without its whole product,
it is the look-alike that the catalogue lacks.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from retail_uda.recognition.decision import SURE, Curve
from retail_uda.recognition.gallery import GUESSED, Gallery
from retail_uda.rows import in_pieces, stride_for

KNOWN = 1 - SURE
_HIGHEST_KNOWN, _MARGIN = 0.6, 0.05
_FOLDS, _ROWS_AT_ONCE = 8, 512


@dataclass(frozen=True)
class Strictness:
    lead: float
    impostors: float
    """The share of left-out products' crops that may pass."""
    own_share: float
    """The threshold is at least this share of the true crops' median evidence."""


# The student has learnt to part the products that it is tested on here, so its impostors are too easy.
FIRST_LOOK = Strictness(lead=1.0, impostors=0.01, own_share=0.66)
SECOND_LOOK = Strictness(lead=0.5, impostors=0.015, own_share=0.69)


@dataclass(frozen=True)
class Probes:
    """Embeddings to try the gallery with. Without a teacher, `teacher` has no columns."""

    student: np.ndarray
    teacher: np.ndarray
    products: np.ndarray
    own_rows: np.ndarray
    """The prototype that each is a part of, or -1."""

    def pick(self, rows: np.ndarray) -> Probes:
        return Probes(*(values[rows] for values in vars(self).values()))

    def at_most(self, count: int) -> Probes:
        return self.pick(np.arange(0, len(self.products), stride_for(len(self.products), count)))

    def held_out(self, gallery: Gallery) -> Iterator[tuple[Gallery, Probes]]:
        """Some of them at a time, with the gallery as it would be had it never seen them."""
        for fold in range(_FOLDS):
            rows = np.flatnonzero(self.own_rows % _FOLDS == fold)
            rest = gallery.without(np.setdiff1d(self.own_rows[rows], -1))
            for some in in_pieces(rows, _ROWS_AT_ONCE):
                yield rest, self.pick(some)

    def similarities(self, gallery: Gallery, teacher_share: float) -> np.ndarray:
        students = (1 - teacher_share) * gallery.student_similarities(self.student)
        return students + teacher_share * gallery.teacher_similarities(self.teacher) if teacher_share else students


def fit_curve(
    gallery: Gallery,
    probes: Probes,
    non_products: Probes,
    twins: list[list[int]],
    strictness: Strictness,
    teacher_share: float = 0.0,
) -> Curve:
    """Familiarity is `KNOWN` where non-products end, and `SURE` where look-alikes do."""
    curve = Curve(0, 0, strictness.lead)
    true, impostors = [], []
    for rest, some in probes.held_out(gallery):
        similarities = some.similarities(rest, teacher_share)
        true.append(curve.evidence(rest.by_product(similarities)[:, :-1], some.products))
        similarities[rest.owners == some.products[:, None]] = -1
        similar = rest.by_product(similarities)[:, :-1]
        guesses = similar.argmax(axis=1)
        could_ring_up = (rest.bars[similarities.argmax(axis=1)] < GUESSED) & ~np.isin(guesses, twins)
        impostors.append(np.where(could_ring_up, curve.evidence(similar, guesses), -1))
    similar = gallery.by_product(non_products.similarities(gallery, teacher_share))
    strange = curve.evidence(similar[:, :-1], similar[:, :-1].argmax(axis=1))
    uncaught = strange[similar[:, :-1].max(axis=1) > similar[:, -1]]
    sure = max(
        np.quantile(np.concatenate(impostors), 1 - strictness.impostors),
        strictness.own_share * np.median(np.concatenate(true)),
        uncaught.max(initial=0) + _MARGIN,
    )
    known = min(np.quantile(strange, 0.99), _HIGHEST_KNOWN * sure)
    return replace(curve, midpoint=float(sure + known) / 2, slope=2 * math.log(SURE / KNOWN) / float(sure - known))
