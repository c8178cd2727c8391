"""From the witnesses' opinions to a label for each store crop, with who vouches for it.

All opinions choose the label. But a model that was trained on its own guesses would only vouch for those, so a label
counts as evidence only where staff, the artwork or the frozen teacher bear it out.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import sparse

from retail_uda.labelling.spaces import spread
from retail_uda.photos.training_data import NONE_OF_OURS, UNLABELLED
from retail_uda.recognition.scoring import softmax

_ARTWORK_WEIGHT = 0.6
_SHARPNESS = 15.0
_LABEL_REACH, _EVIDENCE_REACH = 0.7, 0.85
_BALANCE, _LEAST_BOOST = 0.6, 0.5
_CLEAR_TO_TEACHER = 0.55
_SOME_ARTWORK, _ENOUGH_ARTWORK, _ENOUGH_FIT = 0.15, 0.18, 0.35
_ARTWORK_LEAD, _JOINT_LEAD = 0.05, 0.08
# A crop must reach this share of what its product's best crops do.
_ARTWORK_SHARE, _TEACHER_SHARE = 0.76, 0.6
_LEAST_PROBABILITY = 0.75
_ANCHORS, _ANCHOR_REACH, _ANCHORED = 0.4, 0.9, 0.045
_TWIN_CROPS, _TWIN_GAP = 4, 0.055
# So that a question to staff always has some to choose from.
_FEWEST_CLAIMED = 5


class Witness(IntEnum):
    """Who says what a crop is."""

    GUESS = 0
    TEACHER = 1
    ARTWORK = 2
    STAFF = 3


@dataclass(frozen=True)
class Opinions:
    """Crops by products, each about on the scale of a cosine."""

    teacher: np.ndarray | None
    artwork: np.ndarray
    student: np.ndarray | None
    """Weighted by how far the student can be trusted."""
    staff: np.ndarray
    """Each crop's product, `UNLABELLED` or `NONE_OF_OURS`."""

    def claimed(self) -> np.ndarray:
        """The products that come first for some crop. Thousands of others would each take a little probability."""
        scores = _scores(self)
        behind = (scores.max(axis=1, keepdims=True) - scores).min(axis=0)
        behind[self.staff[self.staff >= 0]] = 0
        return np.sort(np.argsort(behind, kind="stable")[: max(_FEWEST_CLAIMED, np.count_nonzero(behind == 0))])

    def about(self, products: np.ndarray) -> Opinions:
        """Only these columns, which are in rising order and include those that staff have named."""
        teacher, student = (own if own is None else own[:, products] for own in (self.teacher, self.student))
        return Opinions(teacher, self.artwork[:, products], student, columns_of(self.staff, products))


@dataclass(frozen=True)
class Labels:
    """One entry for each store crop."""

    products: np.ndarray
    """The best guess, or `NONE_OF_OURS`."""
    probabilities: np.ndarray
    """Crops by products."""
    witnesses: np.ndarray
    doubted: np.ndarray
    """Other crops fit this product much better, so this may be a look-alike that the catalogue lacks."""
    artwork: np.ndarray
    """How well the product's artwork shows in this crop and in its neighbours, from 0 to 1."""

    def to_train_on(self, threshold: float) -> np.ndarray:
        """Each crop's product, or `UNLABELLED` where learning it could teach a mistake."""
        likely = (self.probabilities.max(axis=1) >= threshold) & ~self.doubted
        return np.where((likely | (self.witnesses > Witness.GUESS)) & (self.products >= 0), self.products, UNLABELLED)


def label_crops(opinions: Opinions, graph: sparse.csr_array) -> Labels:
    probabilities = _probabilities(opinions, graph)
    products, staff = probabilities.argmax(axis=1), opinions.staff
    # A cube lets the clearest views speak for their neighbours, in which a hand may hide the artwork.
    artwork, artwork_lead = _own_and_lead(np.cbrt(spread(graph, opinions.artwork**3, _EVIDENCE_REACH)), products)
    best_artwork, fit = _best_of_product(artwork, products), artwork
    weak = (best_artwork >= _SOME_ARTWORK) & (artwork < _ARTWORK_SHARE * best_artwork)
    by_artwork = (artwork >= _ENOUGH_ARTWORK) & (artwork_lead >= _ARTWORK_LEAD)
    by_teacher = np.zeros_like(by_artwork)
    if opinions.teacher is not None:
        similarity, lead = _own_and_lead(spread(graph, opinions.teacher, _EVIDENCE_REACH), products)
        fit = artwork + similarity
        weak |= similarity < _TEACHER_SHARE * _best_of_product(similarity, products)
        by_artwork &= lead > 0
        by_teacher = (lead + _ARTWORK_WEIGHT * artwork_lead >= _JOINT_LEAD) & (fit >= _ENOUGH_FIT)
    strangers = spread(graph, (staff == NONE_OF_OURS).astype(np.float32), _EVIDENCE_REACH)
    doubted = _apart_from_best(np.where(weak, -1, fit), products, graph) | (strangers > 0.25)
    # Through the probability, the student can withhold a label that the witnesses put first. It cannot grant one.
    clear = ~doubted & ~weak & (probabilities.max(axis=1) >= _LEAST_PROBABILITY)
    by_staff = staff != UNLABELLED
    witnesses = np.select(
        [by_staff, clear & by_artwork, clear & by_teacher], [Witness.STAFF, Witness.ARTWORK, Witness.TEACHER]
    )
    return Labels(np.where(by_staff, staff, products), probabilities, witnesses, doubted & ~by_staff, artwork)


def twins_in_store(opinions: Opinions, labels: Labels) -> set[tuple[int, int]]:
    """Pairs of products whose crops show the artwork of both, and of which the witnesses favour neither."""
    products, twins = labels.products, set()
    for product in np.unique(products[products >= 0]):
        artwork = opinions.artwork[products == product].mean(axis=0)
        rival = int(np.where(np.arange(len(artwork)) == product, -1, artwork).argmax())
        rows, pair = np.isin(products, (product, rival)), [int(product), rival]
        rows &= opinions.artwork[:, pair].min(axis=1) >= _SOME_ARTWORK
        gaps = [np.abs(np.diff(own[rows][:, pair])) for own in (opinions.artwork, opinions.teacher) if own is not None]
        if rows.sum() >= _TWIN_CROPS and np.median(gaps, axis=1).mean() < _TWIN_GAP:
            twins.add((min(pair), max(pair)))
    return twins


def student_weight(teacher: np.ndarray, student: np.ndarray, graph: sparse.csr_array) -> float:
    """A student that learnt from scenes alone is a good witness of packs and a poor one of loose goods.

    How often it agrees with the teacher tells which.
    """
    teachers, students = (spread(graph, opinion, _EVIDENCE_REACH).argmax(axis=1) for opinion in (teacher, student))
    return float(np.interp(np.mean(teachers == students), (0.45, 0.65), (0, 1)))


def columns_of(labels: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Each label's place among `products`. Those that name no product stay as they are."""
    return np.where(labels >= 0, np.searchsorted(products, labels), labels)


def _scores(opinions: Opinions) -> np.ndarray:
    teacher, student = opinions.teacher, opinions.student
    if teacher is not None and student is not None:
        # The student has practised on dark and blurred views, in which the teacher recognises little.
        student = student * (_CLEAR_TO_TEACHER / teacher.max(axis=1, keepdims=True).clip(0.2)).clip(1) ** 2
    return sum(opinion for opinion in (teacher, student) if opinion is not None) + _ARTWORK_WEIGHT * opinions.artwork


def _probabilities(opinions: Opinions, graph: sparse.csr_array) -> np.ndarray:
    own = _balanced(softmax(_SHARPNESS * _scores(opinions)))
    by_staff = opinions.staff >= 0
    certain = np.arange(own.shape[1]) == opinions.staff[by_staff, None]
    own[by_staff] = 5 * certain  # What staff say outweighs the opinions of several neighbours.
    mixed = spread(graph, own, _LABEL_REACH)
    mixed[by_staff] = certain
    return mixed / mixed.sum(axis=1, keepdims=True)


def _balanced(probabilities: np.ndarray) -> np.ndarray:
    """A nudge toward products that no crop has claimed. No more than that: real stores are skewed."""
    boosts, balanced = np.ones(probabilities.shape[1], np.float32), probabilities
    for _ in range(10):
        boosts = (boosts / (balanced.mean(axis=0) * len(boosts) + 0.05)) ** _BALANCE
        boosts = boosts.clip(_LEAST_BOOST)
        balanced = probabilities * boosts
        balanced /= balanced.sum(axis=1, keepdims=True)
    return balanced


def _apart_from_best(fit: np.ndarray, products: np.ndarray, graph: sparse.csr_array) -> np.ndarray:
    """A product is one thing. Where two unconnected clusters of crops claim it, the weaker may be a look-alike."""
    is_own = np.unique(products) == products[:, None]
    anchors = is_own & (fit >= _best_of_product(fit, products, 1 - _ANCHORS).clip(0))[:, None]
    return spread(graph, anchors.astype(np.float32), _ANCHOR_REACH)[is_own] < _ANCHORED


def _own_and_lead(scores: np.ndarray, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_own = np.arange(scores.shape[1]) == products[:, None]
    return scores[is_own], scores[is_own] - np.where(is_own, -1, scores).max(axis=1)


def _best_of_product(values: np.ndarray, products: np.ndarray, quantile: float = 0.9) -> np.ndarray:
    """For each crop, that quantile of the values of its product's crops."""
    best = {product: np.quantile(values[products == product], quantile) for product in np.unique(products)}
    return np.array([best[product] for product in products])
