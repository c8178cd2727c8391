"""What the library takes: live sources, refilled buffers and other processes."""

import pickle

import numpy as np
import pytest
from PIL import Image

from retail_uda.photos.reading import read_square
from tests.helpers import PRODUCTS, crops_of

FRAMES = [read_square(crops_of(pack, 1)[0], 64) for pack in PRODUCTS.values()]


def refilled_array(_):
    frame = np.empty_like(FRAMES[0])
    for pixels in FRAMES:
        frame[:] = pixels
        yield frame


def rewritten_file(folder):
    for pixels in FRAMES:
        Image.fromarray(pixels).save(folder / "frame.png")
        yield folder / "frame.png"


def confidences(results):
    return pytest.approx([result.confidence for result in results], abs=1e-4)


@pytest.mark.parametrize("camera", [refilled_array, rewritten_file])
def test_each_frame_gets_its_own_answer(classifier, camera, tmp_path):
    expected = classifier.predict(FRAMES)
    assert len({result.confidence for result in expected}) == len(FRAMES)
    for answer in (classifier.predict, classifier.stream):
        assert [result.confidence for result in answer(camera(tmp_path))] == confidences(expected)
    assert [classifier.fuse(camera(tmp_path)).confidence] == confidences([classifier.fuse(FRAMES)])


def test_a_live_source_is_answered_at_once_and_files_at_rest_in_batches(classifier):
    for how, left in (({}, 39), ({"live": False}, 8)):
        next(classifier.stream(source := iter(FRAMES * 10), **how))
        assert len(list(source)) == left


def test_a_running_stream_follows_the_range(classifier):
    stream = classifier.stream(iter([FRAMES[0]] * 2))
    classifier.products.rename(next(stream).product, "Renamed")
    assert next(stream).name == "Renamed"


def test_a_pickled_classifier_answers_alike(classifier):
    classifier.products.rename("007", "Renamed")
    assert pickle.loads(pickle.dumps(classifier)).predict(FRAMES) == classifier.predict(FRAMES)


def test_enrolment_keeps_each_frame_of_a_refilled_array(classifier):
    classifier.enrol("new", refilled_array(None), confirm=True)
    assert classifier.products.get("new").enrolled_photos == len(FRAMES)
