"""After the last step: the gallery, and the thresholds that go with it."""

from dataclasses import dataclass, replace

import numpy as np

from retail_uda.calibration.embedding import Embedded, embed
from retail_uda.calibration.thresholds import KNOWN, STUDENT, TEACHER, Probes, fit_curve
from retail_uda.labelling.groups import Group
from retail_uda.labelling.opinions import Sightings
from retail_uda.models.readout import Readout
from retail_uda.recognition.decision import LOWEST_ACCEPTED, SURE, Calibration, decide
from retail_uda.recognition.gallery import FOR_THE_TEACHER, GUESSED, NOBODY, VOUCHED, Gallery
from retail_uda.recognition.scoring import score_embeddings

_STUDENT_WIDTH, _TEACHER_WIDTH = 384, 768
_SCALE = 30.0
_STUDENT_SHARE = 0.4
# Earlier layers also describe the background, which changes from day to day. The student has learnt to ignore it.
_TEACHER_EMPHASIS = 2.0
_FOLDS = 10
_FEWEST_PROBES = 30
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
) -> Readout:
    """`names` are the groups' ids. A student of weight 0 has no say in a second look."""
    encoders = [
        (student, _STUDENT_WIDTH, 1.0, STUDENT),
        *([(teacher, _TEACHER_WIDTH, _TEACHER_EMPHASIS, TEACHER)] if teacher else []),
    ]
    looks = [embed(seen.sightings, groups, width, emphasis, seen.harder) for seen, width, emphasis, _ in encoders]
    products = student.sightings.products
    strangers = [look.projection(seen.non_products) for (seen, *_), look in zip(encoders, looks, strict=True)]
    # Half of the non-products join the gallery as nobody's, and the others test it.
    kept = len(strangers[-1]) // 2
    prototypes = [
        np.vstack([_with_store_lengths(look, products, groups), own[:kept], look.groups])
        for look, own in zip(looks, strangers, strict=True)
    ]
    strangers, first_group = [own[kept:] for own in strangers], len(products) + kept
    gallery = Gallery(
        np.hstack(prototypes, dtype=np.float32),
        np.array([*products, *[NOBODY] * kept, *(max(group.product, NOBODY) for group in groups)]),
        np.array([*_catalogue_bars(products, groups, bool(teacher)), *[VOUCHED] * kept, *map(_bar, groups)]),
        [""] * first_group + names,
        prototypes[0].shape[1],
    )
    probes = [
        _probes(seen.sightings, look, groups, first_group) for (seen, *_), look in zip(encoders, looks, strict=True)
    ]
    curves = [
        fit_curve(gallery, prototypes[at], probes[at], strangers[at], twins, strictness)
        for at, (*_, strictness) in enumerate(encoders)
    ]
    share = 1 - _STUDENT_SHARE * student_weight if teacher else 0.0
    calibration = Calibration(_SCALE, SURE, KNOWN, curves[0], curves[1] if teacher else None, share, twins=twins)
    nothing = score_embeddings(gallery, calibration, strangers[0][: len(strangers[-1])], strangers[-1].__getitem__)
    floor = max(LOWEST_ACCEPTED, float(nothing.confidences.max()) + 0.01)
    calibration = replace(calibration, floor=floor, unrelated=_unrelated(gallery, calibration, probes))
    return Readout(looks[0].projection, looks[1].projection if teacher else None, gallery, calibration, None)


def share_rung_up(readout: Readout, student: Witnessed, teacher: Witnessed | None, groups: list[Group]) -> float:
    """The share of the store's crops that is accepted while their own group is missing from the gallery."""
    gallery, accepted = readout.gallery, 0
    students = readout.student(student.sightings.crops)
    teachers = readout.teacher(teacher.sightings.crops) if teacher and readout.teacher else students
    first_group = len(gallery.owners) - len(groups)
    for fold in range(min(_FOLDS, len(groups))):
        crops = np.concatenate([group.crops for group in groups[fold::_FOLDS]])
        prototypes = gallery.prototypes.copy()
        prototypes[first_group + fold :: _FOLDS] = 0
        rest = replace(gallery, prototypes=prototypes)
        scores = score_embeddings(rest, readout.calibration, students[crops], teachers[crops].__getitem__)
        accepted += int((decide(scores, readout.calibration) == "accepted").sum())
    return accepted / len(students)


def _bar(group: Group) -> float:
    return VOUCHED if group.witness else GUESSED


def _catalogue_bars(photo_products: np.ndarray, groups: list[Group], has_teacher: bool) -> np.ndarray:
    """The student has learnt to move crops toward the product that it guessed, so there it is no witness."""
    if has_teacher:
        guessed = [group.product for group in groups if not group.witness]
        return np.where(np.isin(photo_products, guessed), GUESSED, FOR_THE_TEACHER)
    return np.full(len(photo_products), GUESSED if groups else VOUCHED)


def _vouched_crops(groups: list[Group]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their rows, their products and the numbers of their groups."""
    found = [
        (crop, group.product, number)
        for number, group in enumerate(groups)
        if group.witness and group.product >= 0
        for crop in group.crops
    ]
    rows, products, numbers = np.array(found, int).reshape(-1, 3).T
    return rows, products, numbers


def _with_store_lengths(look: Embedded, photo_products: np.ndarray, groups: list[Group]) -> np.ndarray:
    """A crop resembles other crops more than any catalogue photo, which would hide the products that have no crops."""
    rows, products, numbers = _vouched_crops(groups)
    owners = np.array([group.product for group in groups])
    to_photo, to_group = [], []
    for row, product, number in zip(rows, products, numbers, strict=True):
        others = np.flatnonzero(owners == product)
        if len(others := others[others != number]):
            to_photo.append((look.photos[photo_products == product] @ look.crops[row]).max())
            to_group.append((look.groups[others] @ look.crops[row]).mean())
    if len(to_photo) < _FEWEST_PROBES:
        return look.photos
    return look.photos * np.clip(np.median(to_group) / max(np.median(to_photo), 0.1), 1, 1.5)


def _probes(seen: Sightings, look: Embedded, groups: list[Group], first_group: int) -> Probes:
    rows, products, numbers = _vouched_crops(groups)
    if len(rows) >= _FEWEST_PROBES:
        return Probes(look.crops[rows], products, first_group + numbers)
    # Views of the catalogue are easier than real crops, so their thresholds are cautious.
    views = seen.views[-1]
    embeddings = look.projection(views - views.mean(axis=0) + look.projection.centre)
    return Probes(embeddings, np.resize(seen.products, len(views)), np.full(len(views), -1))


def _unrelated(gallery: Gallery, calibration: Calibration, probes: list[Probes]) -> float:
    rows = np.arange(0, count := min(len(own.products) for own in probes), -(-count // 500))
    student, teacher = (own.embeddings[rows] for own in (probes[0], probes[-1]))
    similar = score_embeddings(gallery, calibration, student, lambda asked: teacher[asked], thorough=True).similar
    return float(np.quantile(similar[np.arange(similar.shape[1]) != probes[0].products[rows, None]], _UNRELATED))
