"""After the last step: the gallery, and the thresholds that go with it."""

from dataclasses import dataclass, replace

import numpy as np

from retail_uda.calibration.embedding import Embedded, embed
from retail_uda.calibration.thresholds import FIRST_LOOK, KNOWN, SECOND_LOOK, Probes, fit_curve
from retail_uda.labelling.groups import Group, group_of_each
from retail_uda.labelling.opinions import Sightings
from retail_uda.models.readout import Readout
from retail_uda.recognition.decision import LOWEST_ACCEPTED, SURE, Calibration, Scores, decide
from retail_uda.recognition.gallery import GUESSED, NOBODY, VOUCHED, Gallery, catalogue_bar
from retail_uda.recognition.scoring import score_embeddings
from retail_uda.rows import stride_for

_STUDENT_WIDTH, _TEACHER_WIDTH = 384, 768
_SCALE = 30.0
_CENTRING = 0.7
_STUDENT_SHARE = 0.4
# Earlier layers also describe the background, which changes from day to day. The student has learnt to ignore it.
_TEACHER_EMPHASIS = 2.0
_FEWEST_PROBES, _MOST_PROBES, _PROBES_FOR_UNRELATED = 30, 5000, 500
_UNRELATED = 0.965


@dataclass(frozen=True)
class Witnessed:
    """What one encoder has seen."""

    sightings: Sightings
    non_products: np.ndarray
    harder: np.ndarray | None = None
    """The crops once more, under hands and blur."""


def fit_readout(
    student: Witnessed,
    teacher: Witnessed | None,
    groups: list[Group],
    names: list[str],
    twins: list[list[int]],
    student_weight: float = 1.0,
) -> tuple[Readout, float | None]:
    """`names` are the groups' ids. A student of weight 0 has no say in a second look.

    Also returns the share of the store's crops that is accepted while their own group is missing from the gallery.
    """
    seen, products = [student, teacher] if teacher else [student], student.sightings.products
    looks = [embed(student.sightings, groups, _STUDENT_WIDTH, 1.0, student.harder)]
    if teacher:
        looks.append(embed(teacher.sightings, groups, _TEACHER_WIDTH, _TEACHER_EMPHASIS, None))
    count = len(seen[-1].non_products)
    nothing = [look.projection(own.non_products[:count]) for own, look in zip(seen, looks, strict=True)]
    # Half of the non-products join the gallery as nobody's, and the others test it.
    kept, strangers = count // 2, _probes([own[count // 2 :] for own in nothing], NOBODY)
    parts = [np.vstack([look.photos, own[:kept], look.groups]) for look, own in zip(looks, nothing, strict=True)]
    gallery = Gallery(
        np.hstack(parts, dtype=np.float32),
        np.array([*products, *[NOBODY] * kept, *(max(group.product, NOBODY) for group in groups)]),
        np.array([*_catalogue_bars(products, groups, bool(teacher)), *[VOUCHED] * kept, *map(_bar, groups)]),
        [""] * (len(products) + kept) + names,
        parts[0].shape[1],
        _CENTRING,
        _catalogue_shift(seen, looks),
        bool(teacher and len(teacher.sightings.scenes)),
    )
    crops = _crops(seen, looks, groups, gallery)
    probes = crops.pick(np.flatnonzero((gallery.bars[crops.own_rows] == VOUCHED) & (crops.products != NOBODY)))
    if len(probes.products) < _FEWEST_PROBES:
        probes = _catalogue_views(seen, looks).at_most(_MOST_PROBES)
    share = 1 - _STUDENT_SHARE * student_weight if teacher else 0.0
    first = fit_curve(gallery, probes, strangers, twins, FIRST_LOOK)
    second = fit_curve(gallery, probes, strangers, twins, SECOND_LOOK, share) if teacher else None
    calibration = Calibration(_SCALE, SURE, KNOWN, first, second, share, twins=twins)
    floor = max(LOWEST_ACCEPTED, float(_scores(gallery, calibration, strangers).confidences.max()) + 0.01)
    calibration = replace(calibration, floor=floor, unrelated=_unrelated(gallery, calibration, probes))
    readout = Readout(looks[0].projection, looks[1].projection if teacher else None, gallery, calibration, None)
    statuses = [decide(_scores(rest, calibration, some), calibration) for rest, some in crops.held_out(gallery)]
    return readout, float(np.mean(np.concatenate(statuses) == "accepted")) if groups else None


def _scores(gallery: Gallery, calibration: Calibration, probes: Probes, thorough: bool = False) -> Scores:
    return score_embeddings(gallery, calibration, probes.student, probes.teacher.__getitem__, thorough=thorough)


def _bar(group: Group) -> float:
    return VOUCHED if group.witness else GUESSED


def _catalogue_bars(photo_products: np.ndarray, groups: list[Group], has_teacher: bool) -> np.ndarray:
    """The student has learnt to move crops toward the product that it guessed, so there it is no witness."""
    guessed = [group.product for group in groups if not group.witness]
    return np.where(np.isin(photo_products, guessed), GUESSED, catalogue_bar(has_teacher, bool(groups)))


def _catalogue_shift(seen: list[Witnessed], looks: list[Embedded]) -> np.ndarray:
    """Of the views that a sync will mostly embed: scenes, for an encoder that has seen any."""
    means = [look.projection(own.sightings.views[-1]).mean(axis=0) for own, look in zip(seen, looks, strict=True)]
    return np.concatenate(means, dtype=np.float32)


def _probes(looks: list[np.ndarray], products: np.ndarray | int, own_rows: np.ndarray | int = -1) -> Probes:
    student, teacher = looks[0], looks[1] if len(looks) > 1 else looks[0][:, :0]
    return Probes(student, teacher, np.resize(products, len(student)), np.resize(own_rows, len(student)))


def _crops(seen: list[Witnessed], looks: list[Embedded], groups: list[Group], gallery: Gallery) -> Probes:
    """An even sample of a large store's."""
    stride = stride_for(len(seen[0].sightings.crops), _MOST_PROBES)
    own_rows = len(gallery.owners) - len(groups) + group_of_each(groups)[::stride]
    embedded = [look.projection(own.sightings.crops[::stride]) for own, look in zip(seen, looks, strict=True)]
    return _probes(embedded, gallery.owners[own_rows], own_rows)


def _catalogue_views(seen: list[Witnessed], looks: list[Embedded]) -> Probes:
    """They are easier than real crops, so their thresholds are cautious."""
    views = [own.sightings.views[-1] for own in seen]
    moved = [
        look.projection(own[: min(map(len, views))] - own.mean(axis=0) + look.projection.centre)
        for own, look in zip(views, looks, strict=True)
    ]
    return _probes(moved, seen[0].sightings.products)


def _unrelated(gallery: Gallery, calibration: Calibration, probes: Probes) -> float:
    probes = probes.at_most(_PROBES_FOR_UNRELATED)
    similar = _scores(gallery, calibration, probes, thorough=True).similar
    return float(np.quantile(similar[np.arange(similar.shape[1]) != probes.products[:, None]], _UNRELATED))
