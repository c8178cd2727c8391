"""Which looks a crop gets: turns, and the teacher's."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from export import client
from retail_uda.recognition.crop import read_crop, turned
from retail_uda.recognition.decision import Calibration, Curve, decide
from retail_uda.recognition.gallery import FOR_THE_TEACHER, VOUCHED, Gallery, unit
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.projection import Projection
from retail_uda.recognition.scoring import score_crops

SIDE = 8
PACKS = np.random.default_rng(0).integers(256, size=(2, SIDE, SIDE, 3), dtype=np.uint8)


def pixels_as_embeddings(squares):
    """An encoder that knows a pack only upright."""
    return unit(np.reshape(squares, (len(squares), -1)).astype(np.float32) - 127.5)


@pytest.fixture
def runtime():
    """The student may ring up the first pack by itself. The second takes the teacher."""
    rows, curve, shown = pixels_as_embeddings(PACKS), Curve(0.5, 20, 0), []
    width = rows.shape[1]
    gallery = Gallery(np.hstack([rows, rows]), np.arange(2), np.array([VOUCHED, FOR_THE_TEACHER]), ["", ""], width)
    calibration = Calibration(30, 0.9, 0.1, curve, curve, 0.6, turns=True)
    as_it_is = Projection(np.zeros(width), np.eye(width))
    return SimpleNamespace(
        info=ModelInfo("", ["a", "b"], SIDE, SIDE, "bicubic", calibration, gallery, as_it_is),
        student=lambda squares: (pixels_as_embeddings(squares), None),
        teacher=lambda squares: shown.extend(squares) or pixels_as_embeddings(squares),
        shown=shown,
    )


def statuses(runtime, photos, info=None, **how):
    info = info or runtime.info
    scores = score_crops(runtime, info, [read_crop(photo, info) for photo in photos], **how)
    return decide(scores, info.calibration).tolist()


@pytest.mark.parametrize("turns", range(4))
def test_a_pack_is_rung_up_any_way_up_and_the_teacher_sees_it_upright(runtime, turns):
    assert statuses(runtime, [np.rot90(pack, turns) for pack in PACKS]) == ["accepted"] * 2
    np.testing.assert_array_equal(runtime.shown, PACKS[1:])


def smooth_pack(side=64):
    """Round, since a slant cuts off the corners."""
    colours = np.asarray(Image.fromarray(PACKS[0][:4, :4]).resize((side, side)), float) - 127.5
    within = np.hypot(*np.indices((side, side)) - (side - 1) / 2) < 0.45 * side
    return (127.5 + colours * within[..., None]).astype(np.uint8)


@pytest.mark.parametrize("degrees", [45, 135, 225, 315])
def test_a_slanted_pack_is_rung_up(runtime, degrees):
    pack = Image.fromarray(smooth_pack())
    rows = pixels_as_embeddings([np.asarray(pack), np.tile(PACKS[1], (8, 8, 1))])
    gallery = Gallery(rows, np.arange(2), np.full(2, VOUCHED), ["", ""], rows.shape[1])
    calibration = Calibration(30, 0.9, 0.1, Curve(0.7, 40, 0), turns=True)
    info = ModelInfo("", ["a", "b"], 64, 64, "bicubic", calibration, gallery)
    assert statuses(runtime, [pack.rotate(degrees, fillcolor=(127,) * 3)], info) == ["accepted"]


SLANTS = {"library": lambda square: turned(square, [1])[0], "sample client": client._slanted}


def test_the_sample_client_slants_a_crop_as_the_library_does():
    square = np.asarray(Image.fromarray(PACKS[0]).resize((96, 96)))
    assert np.abs(client._slanted(square) - turned(square, [1])[0].astype(float)).mean() < 0.5


@pytest.mark.parametrize("slant", SLANTS.values(), ids=SLANTS)
def test_a_slant_leaves_no_ripple_on_fine_print(slant):
    def stripes(places):
        return 128 + 100 * np.sin(places * np.pi / 2)

    down, across = np.indices((96, 96)) - 47.5
    slanted = slant(np.uint8(np.dstack([stripes(across).round()] * 3)))[..., 0]
    exact = stripes((across - down) * 0.5**0.5 / 1.15)
    assert np.abs(slanted - exact)[24:72, 24:72].max() < 4


def test_a_model_that_was_not_calibrated_for_turns_tries_none(runtime):
    upright_only = replace(runtime.info, calibration=replace(runtime.info.calibration, turns=False))
    assert statuses(runtime, [np.rot90(PACKS[0])], upright_only) == ["unknown"]


def test_a_quick_look_leaves_the_teacher_out(runtime):
    assert statuses(runtime, PACKS, quick=True) == ["accepted", "unsure"] and not runtime.shown


@pytest.mark.parametrize(
    ("students", "teachers", "status", "asked"),
    [
        pytest.param(1.0, 0.0, "accepted", False, id="beyond doubt"),
        pytest.param(0.65, 0.55, "accepted", True, id="seconded, though the second look alone is not sure"),
        pytest.param(0.65, 0.45, "unsure", True, id="a look-alike that only the student falls for"),
    ],
)
def test_an_answer_that_is_sure_but_not_certain_needs_the_teacher(runtime, students, teachers, status, asked):
    own, other = pixels_as_embeddings(PACKS)[0], pixels_as_embeddings([PACKS[0][::-1]])[0]
    unrelated = unit(other - own * (own @ other))

    def resembling(similarity):
        return (similarity * own + (1 - similarity**2) ** 0.5 * unrelated)[None]

    runtime.student = lambda squares: (resembling(students).repeat(len(squares), axis=0), None)
    runtime.teacher = lambda squares: runtime.shown.extend(squares) or resembling(teachers)
    assert statuses(runtime, PACKS[:1]) == [status] and bool(runtime.shown) == asked


def test_a_crop_on_its_side_is_turned_before_it_is_seconded(runtime):
    def knows_it_fairly_well_any_way_up(squares):
        own = pixels_as_embeddings(PACKS)[0]
        return unit(pixels_as_embeddings(squares) + 0.85 * own), None

    runtime.student = knows_it_fairly_well_any_way_up
    sideways = [read_crop(np.rot90(PACKS[0]), runtime.info)]
    assert 0.9 < score_crops(runtime, runtime.info, sideways, quick=True).confidences.max() < 0.99
    assert statuses(runtime, [np.rot90(PACKS[0])]) == ["accepted"] and not runtime.shown
