"""From embeddings to scores: a first look by the student and, where that is not sure, a second with the teacher."""

from collections.abc import Callable, Sequence

import numpy as np

from retail_uda.photos.reading import Pixels, is_grey
from retail_uda.recognition.decision import GREY_TRUST, GUESS_TRUST, SURE, TWIN_TRUST, Calibration, Curve, Scores
from retail_uda.recognition.gallery import VOUCHED, Gallery
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.runtime import Runtime

# What the student knows but the teacher does not, such as a pack behind a hand, is worth a question.
_STUDENT_ALONE = 0.5


def score_crops(runtime: Runtime, info: ModelInfo, squares: Sequence[Pixels], *, thorough: bool = False) -> Scores:
    """Score crops against `info`, the model's range with the shop's changes. A `thorough` look asks the teacher."""
    embeddings, probabilities = runtime.student(squares)
    scores = score_embeddings(
        info.gallery,
        info.calibration,
        embeddings,
        lambda rows: runtime.teacher([squares[row] for row in rows]),
        # A trained head knows nothing of what was added since.
        probabilities if info.head and info.gallery is runtime.info.gallery else None,
        thorough,
    )
    grey = [info.colour and is_grey(square) for square in squares]
    return scores._replace(trust=np.where(grey, GREY_TRUST, scores.trust)) if any(grey) else scores


def score_embeddings(
    gallery: Gallery,
    calibration: Calibration,
    student: np.ndarray,
    ask_teacher: Callable[[np.ndarray], np.ndarray] | None = None,
    head: np.ndarray | None = None,
    thorough: bool = False,
) -> Scores:
    """`ask_teacher` gives the teacher's embeddings of some rows. It is slow, and asked only about doubtful crops."""
    similarities = gallery.student_similarities(student)
    judged = np.full_like(similarities, VOUCHED) if calibration.teacher else similarities
    scores = _look(gallery, calibration, calibration.student, similarities, similarities, judged, head)
    doubtful = np.flatnonzero(thorough | (scores.confidences.max(axis=1) < SURE))
    if calibration.teacher and ask_teacher and len(doubtful):
        teachers, share = gallery.teacher_similarities(ask_teacher(doubtful)), calibration.teacher_share
        joint = share * teachers + (1 - share) * similarities[doubtful]
        second = _look(gallery, calibration, calibration.teacher, joint, teachers, teachers, None)
        agree = second.probabilities.argmax(axis=1) == scores.probabilities[doubtful].argmax(axis=1)
        students = np.minimum(scores.familiarity[doubtful], _STUDENT_ALONE) * agree
        second = second._replace(familiarity=np.maximum(second.familiarity, students))
        for values, better in zip(scores, second, strict=True):
            values[doubtful] = better
    return scores


def _look(
    gallery: Gallery,
    calibration: Calibration,
    curve: Curve,
    ranked: np.ndarray,
    measured: np.ndarray,
    judged: np.ndarray,
    head: np.ndarray | None,
) -> Scores:
    """Of the similarities to all prototypes, `ranked` choose, `measured` go on the curve, `judged` meet the bars."""
    with_nobody = gallery.by_product(ranked)
    similar = with_nobody[:, :-1]
    probabilities = softmax(similar * calibration.scale) if head is None else head
    guesses = probabilities.argmax(axis=1)
    familiarity = curve.familiarity(similar if measured is ranked else gallery.by_product(measured)[:, :-1], guesses)
    familiarity *= 1 - softmax(with_nobody * calibration.scale)[:, -1]
    nearest = gallery.nearest_of(ranked, guesses)
    trust = np.where(judged[np.arange(len(nearest)), nearest] >= gallery.bars[nearest], 1.0, GUESS_TRUST)
    if calibration.twins:
        trust[np.isin(guesses, calibration.twins)] = TWIN_TRUST
    return Scores(probabilities, familiarity, trust, similar)


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
