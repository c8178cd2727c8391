"""From embeddings to a status, with thresholds that calibration really fitted."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies

from retail_uda.calibration.precision import lowest_safe_confidence
from retail_uda.calibration.readout import Witnessed, fit_readout
from retail_uda.labelling.consensus import Witness
from retail_uda.labelling.groups import Group
from retail_uda.labelling.opinions import Sightings
from retail_uda.recognition import comparing
from retail_uda.recognition.checking import verdict
from retail_uda.recognition.comparing import Prototypes
from retail_uda.recognition.decision import LOWEST_ACCEPTED, decide
from retail_uda.recognition.gallery import FOR_THE_TEACHER, GUESSED, NOBODY, VOUCHED, Gallery, unit
from retail_uda.recognition.scoring import score_embeddings

WIDTH, PRODUCTS, GUESSED_FOR = 96, 12, 5
TWINS = [8, 9]
# Things 0 to 11 are the range, in families of two. 12 resembles 0 and 13 resembles 2. The rest are other things.
_RNG = np.random.default_rng(0)
_FAMILIES = _RNG.normal(size=(12, WIDTH))[[*np.arange(12) // 2, 0, 1, 6, 6, 7]]
THINGS = _FAMILIES + _RNG.normal(size=_FAMILIES.shape)


def views(things, seed):
    noise = np.random.default_rng(seed).normal(0, 0.5, (len(things), WIDTH))
    return (THINGS[list(things)] + noise).astype(np.float32)


@pytest.fixture(scope="module")
def readout():
    return fitted(student_weight=1)


def catalogue_photos(seed, shared=0):
    """A catalogue is another domain: each photo differs from its crops, and all may have something in common."""
    own = np.random.default_rng(seed + 9).normal(0, 1.5, (PRODUCTS, WIDTH))
    return views(range(PRODUCTS), seed + 1) + (own + shared).astype(np.float32)


def fitted(student_weight, shared=0):
    """The store also holds thing 13, whose crops are guessed to be product 2."""
    things = np.repeat([*range(PRODUCTS), 13], 20)
    groups = [
        Group(rows, 2 if thing == 13 else thing, Witness(2 * (thing not in (GUESSED_FOR, 13))), {}, False, 0)
        for rows in np.arange(len(things)).reshape(-1, 5)
        for thing in [things[rows[0]]]
    ]

    def witnessed(seed):
        photos, nothing = catalogue_photos(seed, shared), np.random.default_rng(seed).normal(size=(64, WIDTH))
        seen = Sightings([WIDTH], np.arange(PRODUCTS), photos, photos[:0], views(things, seed))
        return Witnessed(seen, nothing.astype(np.float32))

    names = [f"g{n}" for n in range(len(groups))]
    return fit_readout(witnessed(1), witnessed(3), groups, names, [TWINS], student_weight)[0]


def look(readout, thing, gallery=None, student_sees=None, asked=None):
    student = readout.student(views([thing if student_sees is None else student_sees] * 40, 100))
    teacher = readout.teacher(views([thing] * 40, 101))

    def ask(rows):
        (asked if asked is not None else []).extend(rows)
        return teacher[rows]

    return score_embeddings(gallery or readout.gallery, readout.calibration, student, ask)


def statuses(readout, *how, **more):
    return set(decide(look(readout, *how, **more), readout.calibration))


def test_vouched_products_are_accepted_and_mostly_without_the_teacher(readout):
    vouched, asked = [own for own in range(TWINS[0]) if own != GUESSED_FOR], []
    assert all(statuses(readout, own, asked=asked) == {"accepted"} for own in vouched)
    assert len(asked) < 40 * len(vouched) / 2


@pytest.mark.parametrize("thing", [GUESSED_FOR, *TWINS])
def test_a_guess_and_a_twin_are_named_but_asked_about(readout, thing):
    assert set(look(readout, thing).probabilities.argmax(axis=1)) == {thing} and statuses(readout, thing) == {"unsure"}


@pytest.mark.parametrize("thing", [GUESSED_FOR, *TWINS])
def test_the_teacher_is_not_asked_where_it_could_not_change_the_status(readout, thing):
    look(readout, thing, asked=(asked := []))
    assert not asked


def test_a_products_centre_leaves_out_other_products_and_enrolments():
    rows = np.float32([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]])
    gallery = Gallery(
        rows, np.array([0, 0, 0, 1]), np.array([VOUCHED, VOUCHED, 0.5, VOUCHED]), [*"ab", "", "c"], 3, 1.0
    )
    np.testing.assert_allclose(gallery.student_similarities(rows[::2]), [[0.707, 0.707, 0, 0], [0, 0, 1, 1]], atol=1e-3)


def test_no_threshold_rings_up_a_twin(readout):
    lowest = replace(readout.calibration, accept=LOWEST_ACCEPTED)
    assert set(decide(look(readout, TWINS[0]), lowest)) == {"unsure"} and readout.calibration.floor >= LOWEST_ACCEPTED


@pytest.mark.parametrize("thing", [12, 13, 16])
def test_what_the_catalogue_lacks_is_not_accepted_even_from_the_store(readout, thing):
    assert "accepted" not in statuses(readout, thing)


def test_where_the_student_cannot_follow_the_teacher_answers(readout):
    assert set(look(readout, 3, student_sees=16).probabilities.argmax(axis=1)) == {3}
    assert statuses(fitted(student_weight=0), 3, student_sees=16) == {"accepted"}


def test_answers_vouch_for_a_group_correct_its_like_and_can_be_undone(readout):
    own, stray = [f"g{4 * GUESSED_FOR + n}" for n in range(4)], [f"g{4 * PRODUCTS + n}" for n in range(4)]
    answered = readout.gallery.with_answers(dict.fromkeys(own, GUESSED_FOR) | dict.fromkeys(stray[:2], NOBODY))
    assert statuses(readout, GUESSED_FOR, answered) == {"accepted"}
    assert set(look(readout, 2, answered).probabilities.argmax(axis=1)) == {2}
    assert statuses(readout, 13, answered) == {"unknown"}
    assert statuses(readout, GUESSED_FOR, answered.with_answers({}, undone=own)) == {"unsure"}


def test_an_enrolled_product_is_rung_up_and_its_look_alike_is_not(readout):
    photos = np.hstack([readout.student(views([14] * 5, 7)), readout.teacher(views([14] * 5, 8))])
    gallery = readout.gallery.with_enrolled({PRODUCTS: photos})
    assert np.mean(decide(look(readout, 14, gallery), readout.calibration) == "accepted") > 0.8
    assert set(look(readout, 15, gallery).probabilities.argmax(axis=1)) == {PRODUCTS}
    assert "accepted" not in statuses(readout, 15, gallery)


def test_a_synced_photo_becomes_the_prototype_that_training_makes_of_it():
    readout = fitted(student_weight=1, shared=3)
    photos = np.hstack([readout.student(catalogue_photos(1, 3)), readout.teacher(catalogue_photos(3, 3))])
    trained, synced = readout.gallery, readout.gallery.with_catalogue_photos({PRODUCTS: photos[:2]})
    assert (synced.prototypes[-2:] * trained.prototypes[:2]).sum(axis=1).min() / 2 > 0.99
    assert (photos[:2] * trained.prototypes[:2]).sum(axis=1).max() / 2 < 0.8
    assert (synced.owners[-2:].tolist(), synced.bars[-2:].tolist()) == ([PRODUCTS] * 2, [FOR_THE_TEACHER] * 2)


@pytest.mark.parametrize(("group", "bar"), [("crops", GUESSED), ("", VOUCHED)])
def test_without_a_teacher_a_synced_photo_rings_up_only_where_a_trained_one_may(group, bar):
    gallery = Gallery(np.float32([[1, 0]]), np.array([0]), np.array([VOUCHED]), [group], 2, 0.0, np.zeros(2))
    synced = gallery.with_catalogue_photos({1: [np.float32([0, 0.5])]})
    assert (synced.prototypes[1].tolist(), synced.bars[1]) == ([0, 1], bar)


@given(strategies.lists(strategies.tuples(strategies.integers(0, 2), strategies.integers(0, PRODUCTS)), max_size=5))
def test_an_edited_gallery_compares_as_one_that_was_made_so(readout, edits):
    gallery, groups = readout.gallery, [group for group in readout.gallery.groups if group]
    photos = np.hstack([readout.student(views(range(14), 5)), readout.teacher(views(range(14), 6))])
    for number, (kind, product) in enumerate(edits):
        gallery = [
            gallery.with_enrolled({product: photos[number : number + 2]}),
            gallery.with_catalogue_photos({product: photos[[number]]}),
            gallery.with_answers({groups[3 * product + number]: product - 1}),
        ][kind]
    afresh, (student, teacher) = replace(gallery, origin=None), np.hsplit(photos, [gallery.student_width])
    np.testing.assert_allclose(gallery.student_similarities(student), afresh.student_similarities(student), atol=1e-5)
    np.testing.assert_allclose(*(own.teacher_similarities(teacher[0]) for own in (gallery, afresh)), atol=1e-5)


def test_an_answer_centres_only_the_two_products_that_it_is_about(readout, monkeypatch):
    gallery, crop, centred = readout.gallery, readout.student(views([0], 5)), []
    gallery.student_similarities(crop)
    monkeypatch.setattr(comparing, "Prototypes", lambda rows: centred.append(len(rows)) or Prototypes(rows))
    gallery.with_answers({gallery.groups[-1]: 7}).student_similarities(crop)
    assert centred == [np.isin(gallery.owners, [2, 7]).sum()]


def test_a_check_accuses_only_what_is_clearly_another_product(readout):
    def checked(thing, scanned):
        return verdict(look(readout, thing).fused(), scanned, readout.calibration)

    assert [checked(0, 0), checked(0, 6), checked(16, 6), checked(*TWINS)] == ["match", "mismatch", "unsure", "match"]


def test_49_right_answers_do_not_show_98_percent():
    assert [lowest_safe_confidence(np.ones(n), np.ones(n, bool), 0.98) for n in (49, 149, 186)] == [None, None, 1]


def test_a_model_just_under_the_precision_seldom_passes():
    rng = np.random.default_rng(0)
    found = [lowest_safe_confidence(rng.random(1000), rng.random(1000) < 0.899, 0.9) for _ in range(400)]
    assert np.mean([threshold is not None for threshold in found]) <= 0.06


@given(strategies.lists(strategies.tuples(strategies.sampled_from([0.2, 0.5, 1.0]), strategies.booleans()), min_size=1))
def test_a_safe_threshold_reaches_its_precision(answers):
    confidences, right = map(np.array, zip(*answers * 5, strict=True))
    threshold = lowest_safe_confidence(confidences, right, 0.6)
    assert threshold is None or right[confidences >= threshold].mean() >= 0.6


@pytest.mark.parametrize("shape", [(WIDTH,), (1, WIDTH), (1, 1, WIDTH)])
def test_among_thousands_a_lone_crop_finds_its_nearest_prototypes_exactly_as_a_batch_does(shape):
    rng = np.random.default_rng(0)
    families = rng.normal(size=(100, WIDTH)).repeat(50, axis=0)
    rows = np.float32(unit(families + rng.normal(0, 0.1, families.shape)) * rng.uniform(1, 1.35, (5000, 1)))
    prototypes, crops = Prototypes(rows), np.float32(unit(families[::500] + rng.normal(size=(10, WIDTH))))
    for crop, expected in zip(crops, prototypes.similarities(crops), strict=True):
        found, nearest = prototypes.similarities(crop.reshape(shape)), np.argsort(-expected)[:100]
        assert (found.shape, found.dtype) == ((*shape[:-1], 5000), np.float32)
        np.testing.assert_allclose(found.ravel()[nearest], expected[nearest], atol=1e-6)
        np.testing.assert_allclose(found.ravel(), expected, atol=0.01)
