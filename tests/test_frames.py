"""Whole stills, and the commands that read stills, recordings and cameras."""

import json
import threading

import cv2
import numpy as np
import pytest

from retail_uda import PhotoError, UserError, find, watch
from retail_uda.photos.folders import read_labelled
from retail_uda.recognition.items.stills import sight_stills
from retail_uda.recognition.items.video import Video
from tests.camera import ByColour, counter, crossing, film, lying
from tests.helpers import real_data, save

PLACES = [("juice", 0.2, 0.3), ("yoghurt", 0.8, 0.6), ("juice", 0.5, 0.5), ("yoghurt", 0.25, 0.7), ("juice", 0.7, 0.3)]


def stills(keyboard=False):
    packs = (lying(product, n, n + 1, x, y) for n, (product, x, y) in enumerate(PLACES))
    return [frame for frame, _ in film(len(PLACES), *packs, keyboard=keyboard).frames(1)]


def centre(box):
    return pytest.approx(((box[0] + box[2]) / 640, (box[1] + box[3]) / 360), abs=0.02)


@pytest.mark.parametrize(("count", "keyboard"), [(1, False), (2, False), (5, False), (5, True)])
def test_find_needs_no_empty_frame(count, keyboard):
    for [item], (product, x, y) in zip(find(ByColour(), stills(keyboard)[:count]), PLACES[:count], strict=True):
        assert (item.result.product, item.result.status, centre(item.box)) == (product, "accepted", (x, y))


def test_find_takes_two_apart_an_empty_frame_and_a_bad_photo():
    [(both, _)] = film(1, lying("yoghurt", 0, 1, x=0.7), lying("juice", 0, 1, x=0.3)).frames(1)
    two, none, bad = find(ByColour(), [both, counter(), b"text"])
    assert [item.result.product for item in two] == ["juice", "yoghurt"] and none == [] and isinstance(bad, PhotoError)
    with pytest.raises(UserError, match="Put it in a list"):
        next(find(ByColour(), both))


def test_real_frames_show_one_pack_each():
    frames = read_labelled(real_data("counter") / "store").paths
    assert np.mean([len(still.sightings) == 1 for still in sight_stills(frames)]) > 0.97


def test_predict_find_and_watch_print_a_line_for_each_item(cli, model, classifier, tmp_path):
    paths = [save(frame, tmp_path / "frames" / f"{n}.png") for n, frame in enumerate([*stills(), counter()])]
    lines = [json.loads(line) for line in cli("predict", model, tmp_path / "frames", "--find", "--json").splitlines()]
    assert [(line["path"], centre(line["box"])) for line in lines] == [
        (str(path), (x, y)) for path, (_, x, y) in zip(paths, PLACES, strict=False)
    ]
    left, top, right, bottom = lines[0]["box"]
    assert lines[0]["product"] == classifier.predict([stills()[0][top:bottom, left:right]])[0].product
    assert cli("predict", model, paths[0], "--find").split("\t")[4].count(",") == 3

    video = film(3.5, crossing("juice", 0.3), crossing("yoghurt", 2)).write(tmp_path / "lane.mp4", 10)
    lines = [json.loads(line) for line in cli("watch", model, video, "--json").splitlines()]
    assert np.allclose([(line["start"], line["end"]) for line in lines], [(0.4, 1.4), (2.1, 3.1)], atol=0.15)
    assert all("status" in line and "path" not in line for line in lines)
    with pytest.raises(SystemExit, match="does not exist"):
        cli("watch", model, tmp_path / "missing.mp4")


class Camera:
    """Stands in for OpenCV's. Each frame waits for its turn."""

    def __init__(self, frames):
        self.frames, self.turn, self.drained = iter(frames), threading.Semaphore(0), threading.Event()

    def isOpened(self):
        return True

    def read(self):
        self.turn.acquire()
        frame = next(self.frames, None)
        return frame is not None, frame

    def release(self):
        self.drained.set()


def test_a_camera_gives_its_newest_frame_and_says_when_it_stops(monkeypatch):
    camera = Camera(np.full((8, 8, 3), n, np.uint8) for n in range(10))
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: camera)
    frames = iter(Video("0"))
    camera.turn.release()
    assert next(frames)[0].max() == 0
    camera.turn.release(10)
    camera.drained.wait(30)
    assert next(frames)[0].max() == 9
    with pytest.raises(UserError, match="No more frames come from camera 0"):
        next(frames)


def test_an_item_in_view_is_answered_when_a_stream_stops_and_its_password_is_not_shown(monkeypatch):
    frames = list(film(1, lying("juice", 0.3, 2)).frames(10))

    def newest(video):
        yield from ((frame[..., ::-1].copy(), seconds) for frame, seconds in frames)
        raise UserError(f"No more frames come from {video.name}.")

    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: Camera([]))
    monkeypatch.setattr(Video, "_newest", newest)
    items = watch(ByColour(), "rtsp://till:secret@camera.invalid/lane?key=secret")
    assert next(items).result.product == "juice"
    with pytest.raises(UserError, match=r"from 'rtsp://camera.invalid/lane'"):
        next(items)


def test_predict_keeps_to_a_stores_range(cli, model, classifier, shop):
    classifier.products.set_range(["milk"], store="north")
    line = json.loads(cli("predict", model, shop / "crops" / "0-0.jpg", "--store", "north", "--json"))
    assert [candidate["product"] for candidate in line["candidates"]] == ["milk"]
