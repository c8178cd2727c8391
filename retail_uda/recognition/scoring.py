"""From crops to scores: a first look by the student and, where that is not sure, a second with the teacher."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from retail_uda.photos.reading import is_grey, squash
from retail_uda.recognition.crop import Crop, turned
from retail_uda.recognition.decision import GREY_TRUST, GUESS_TRUST, SURE, TWIN_TRUST, Calibration, Curve, Scores
from retail_uda.recognition.gallery import GUESSED, VOUCHED, Gallery
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.runtime import Runtime

Ask = Callable[[np.ndarray], np.ndarray]
"""Gives embeddings for some rows of the crops."""

# What the student knows but the teacher does not, such as a pack behind a hand, is worth a question.
_STUDENT_ALONE = 0.5
# The student learnt to part the range's products, and is blind to a look-alike that the range lacks. So short of
# being beyond doubt, its answer stands only if a second look gives the same product this much confidence.
_BEYOND_DOUBT, _SECONDED = 0.99, 0.8
# A crop is turned only where that fits clearly better, since each try gives a wrong product another chance.
_TURN_MARGIN = 0.05
_TRIES = ((2, 4, 6), (1, 3, 5, 7))
"""In eighths of a turn: the quarter turns, and then the slants between them."""


def score_crops(
    runtime: Runtime, info: ModelInfo, crops: Sequence[Crop], *, quick: bool = False, thorough: bool = False
) -> Scores:
    """Score crops against `info`, the model's range with the shop's changes.

    A `quick` look never asks the teacher, and a `thorough` one always does.
    """
    embeddings, head = runtime.student([crop.square for crop in crops])
    upright, eighths = embeddings.copy(), np.zeros(len(crops), int)

    def try_turns(tries: tuple[int, ...], rows: np.ndarray) -> np.ndarray:
        tried, _ = runtime.student([square for row in rows for square in turned(crops[row].square, tries)])
        each_way = np.hstack([upright[rows, None], tried.reshape(len(rows), len(tries), -1)])
        fits = info.gallery.student_similarities(each_way)[..., info.gallery.owners >= 0].max(axis=2)
        fits[:, 0] += _TURN_MARGIN
        best = fits.argmax(axis=1)
        upright[rows] = each_way[np.arange(len(rows)), best]
        eighths[rows] = np.where(best, np.array(tries)[best - 1], eighths[rows])
        return upright[rows]

    def ask_teacher(rows: np.ndarray) -> np.ndarray:
        assert info.teacher
        squares = [squash(crops[row].picture, info.side, info.resample) for row in rows]
        squares = [turned(square, [turn])[0] for square, turn in zip(squares, eighths[rows].tolist(), strict=True)]
        return info.teacher(runtime.teacher(squares))

    # A trained head knows nothing of what was added since.
    head = head if info.head and info.gallery is runtime.info.gallery else None
    turning = [partial(try_turns, tries) for tries in _TRIES if info.calibration.turns]
    asking = None if quick else ask_teacher
    scores = score_embeddings(info.gallery, info.calibration, embeddings, asking, head, thorough, turning)
    grey = [info.colour and is_grey(crop.square) for crop in crops]
    return scores._replace(trust=np.where(grey, GREY_TRUST, scores.trust)) if any(grey) else scores


def score_embeddings(
    gallery: Gallery,
    calibration: Calibration,
    student: np.ndarray,
    ask_teacher: Ask | None = None,
    head: np.ndarray | None = None,
    thorough: bool = False,
    turning: Sequence[Ask] = (),
) -> Scores:
    """Only doubtful crops are turned upright, and the slow teacher sees only those whose status it could change."""
    similarities = gallery.student_similarities(student)
    scores = _first_look(gallery, calibration, similarities, head)
    has_teacher = bool(calibration.teacher and ask_teacher)
    for turn_upright in turning:
        # The teacher would not second a crop that lies on its side.
        if len(rows := np.flatnonzero(~_is_recognised(scores) | (has_teacher & _is_unconfirmed(scores)))):
            similarities[rows] = gallery.student_similarities(turn_upright(rows))
            scores.put(rows, _first_look(gallery, calibration, similarities[rows], None))
    if calibration.teacher and ask_teacher:
        # The teacher cannot make more than a guess of a guess.
        nearest = gallery.nearest_of(similarities, scores.probabilities.argmax(axis=1))
        settled = (scores.trust != GUESS_TRUST) | ((gallery.bars[nearest] == GUESSED) & gallery.is_group[nearest])
        doubtful = thorough | ~(_is_recognised(scores) & settled)
        if len(rows := np.flatnonzero(doubtful | _is_unconfirmed(scores))):
            first = scores.pick(rows)
            second = _second_look(gallery, calibration, first, similarities[rows], ask_teacher(rows))
            seconded = second.confidences[np.arange(len(rows)), first.probabilities.argmax(axis=1)] >= _SECONDED
            replaced = doubtful[rows] | ~seconded
            scores.put(rows[replaced], second.pick(replaced))
    return scores


def _is_recognised(scores: Scores) -> np.ndarray:
    return scores.probabilities.max(axis=1) * scores.familiarity >= SURE


def _is_unconfirmed(scores: Scores) -> np.ndarray:
    return (scores.trust == 1) & (scores.confidences.max(axis=1) < _BEYOND_DOUBT)


def _first_look(gallery: Gallery, calibration: Calibration, students: np.ndarray, head: np.ndarray | None) -> Scores:
    judged = np.full_like(students, VOUCHED) if calibration.teacher else students
    return _look(gallery, calibration, calibration.student, students, judged, head)


def _second_look(
    gallery: Gallery, calibration: Calibration, first: Scores, students: np.ndarray, embeddings: np.ndarray
) -> Scores:
    assert calibration.teacher
    teachers, share = gallery.teacher_similarities(embeddings), calibration.teacher_share
    joint = share * teachers + (1 - share) * students
    second = _look(gallery, calibration, calibration.teacher, joint, teachers, None)
    agree = second.probabilities.argmax(axis=1) == first.probabilities.argmax(axis=1)
    students_own = np.minimum(first.familiarity, _STUDENT_ALONE) * agree
    return second._replace(familiarity=np.maximum(second.familiarity, students_own))


def _look(
    gallery: Gallery,
    calibration: Calibration,
    curve: Curve,
    similarities: np.ndarray,
    judged: np.ndarray,
    head: np.ndarray | None,
) -> Scores:
    """`judged` are the similarities that must meet the bars."""
    with_nobody = gallery.by_product(similarities)
    similar = with_nobody[:, :-1]
    probabilities = softmax(similar * calibration.scale) if head is None else head
    guesses = probabilities.argmax(axis=1)
    familiarity = curve.familiarity(similar, guesses)
    familiarity *= 1 - softmax(with_nobody * calibration.scale)[:, -1]
    nearest = gallery.nearest_of(similarities, guesses)
    trust = np.where(judged[np.arange(len(nearest)), nearest] >= gallery.bars[nearest], 1.0, GUESS_TRUST)
    if calibration.twins:
        trust[np.isin(guesses, calibration.twins)] = TWIN_TRUST
    return Scores(probabilities, familiarity, trust, similar)


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
