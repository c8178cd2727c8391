"""How alike is alike enough: thresholds from crops that an independent witness vouches for, and from strangers.

Each such crop is scored twice. Without its own group, it is a new crop of a known product. Without its whole product,
it is the look-alike that the catalogue lacks.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from retail_uda.recognition.decision import SURE, Curve
from retail_uda.recognition.gallery import GUESSED, Gallery

KNOWN = 1 - SURE
_HIGHEST_KNOWN, _MARGIN = 0.6, 0.05
_ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Strictness:
    lead: float
    impostors: float
    """The share of left-out products' crops that may pass."""
    own_share: float
    """The threshold is at least this share of the true crops' median evidence."""


# The student has learnt to part the products that it is tested on here, so its impostors are too easy.
STUDENT = Strictness(lead=1.0, impostors=0.01, own_share=0.72)
TEACHER = Strictness(lead=0.0, impostors=0.015, own_share=0.7)


@dataclass(frozen=True)
class Probes:
    """Embeddings of known products, for one encoder."""

    embeddings: np.ndarray
    products: np.ndarray
    own_rows: np.ndarray
    """The prototype that each is a part of, or -1."""


def fit_curve(
    gallery: Gallery,
    prototypes: np.ndarray,
    probes: Probes,
    non_products: np.ndarray,
    twins: list[list[int]],
    strictness: Strictness,
) -> Curve:
    """Familiarity is `KNOWN` where non-products end, and `SURE` where look-alikes do."""
    curve = Curve(0, 0, strictness.lead)
    true, impostors = [], []
    for start in range(0, len(probes.products), _ROWS_AT_ONCE):
        embeddings, products, own_rows = (values[start : start + _ROWS_AT_ONCE] for values in vars(probes).values())
        similarities = embeddings @ prototypes.T
        similarities[np.arange(len(prototypes)) == own_rows[:, None]] = -1
        true.append(curve.evidence(gallery.by_product(similarities)[:, :-1], products))
        similarities[gallery.owners == products[:, None]] = -1
        similar = gallery.by_product(similarities)[:, :-1]
        guesses = similar.argmax(axis=1)
        could_ring_up = (gallery.bars[similarities.argmax(axis=1)] < GUESSED) & ~np.isin(guesses, twins)
        impostors.append(np.where(could_ring_up, curve.evidence(similar, guesses), -1))
    similar = gallery.by_product(non_products @ prototypes.T)
    strange = curve.evidence(similar[:, :-1], similar[:, :-1].argmax(axis=1))
    uncaught = strange[similar[:, :-1].max(axis=1) > similar[:, -1]]
    sure = max(
        np.quantile(np.concatenate(impostors), 1 - strictness.impostors),
        strictness.own_share * np.median(np.concatenate(true)),
        uncaught.max(initial=0) + _MARGIN,
    )
    known = min(np.quantile(strange, 0.99), _HIGHEST_KNOWN * sure)
    return replace(curve, midpoint=float(sure + known) / 2, slope=2 * math.log(SURE / KNOWN) / float(sure - known))
