"""From a camera's frames to one answer for each item."""

import threading
from dataclasses import replace

import cv2
import numpy as np
import pytest

from retail_uda import Tracker, Update, UserError
from retail_uda.recognition.items.sightings import Sighting
from tests.camera import ByColour, counter, crossing, film, hand, lying, pack


def play(composed, model=None, **how):
    """The items present at each tenth of a second, and the finished ones."""
    tracker = Tracker(model or ByColour(), wait=True, **how)
    updates = [tracker.push(frame, time) for frame, time in composed.frames(10)]
    finished = [item for update in updates for item in update.finished] + tracker.finish()
    return [update.present for update in updates], finished


def rung_up(items):
    return [item.result.product for item in items if item.result and item.result.status == "accepted"]


@pytest.mark.parametrize("keyboard", [False, True])
def test_an_item_is_answered_while_it_is_there_and_once_when_it_has_left(keyboard):
    shown = pack("juice", (0.3, -0.2, 0.5), (0.8, 0.5, 0.5), (2, 0.5, 0.5), (2.5, 0.5, 1.4))
    model = ByColour()
    present, [finished] = play(film(4, shown, keyboard=keyboard), model)
    [item] = present[15]
    assert rung_up([item, finished]) == ["juice", "juice"] and item.id == finished.id
    assert np.allclose(np.add(item.box[:2], item.box[2:]) / 2, (160, 90), atol=4)
    assert abs(item.box.area - 65**2) < 0.25 * 65**2
    assert (finished.start, finished.end) == pytest.approx((0.45, 2.35), abs=0.16)
    assert not any(present[25:]) and model.shown <= 12


@pytest.mark.parametrize("keyboard", [False, True])
@pytest.mark.parametrize("carried_off", [False, True])
def test_a_product_in_the_first_frame_clears_when_it_leaves(keyboard, carried_off):
    leaving = [(1.6, 1.2, 0.5)] * carried_off
    first = pack("juice", (0, 0.5, 0.5), (1, 0.5, 0.5), *leaving)
    present, finished = play(film(4.5, first, lying("yoghurt", 3, 4), keyboard=keyboard))
    assert not any(present[20:30]) and not any(present[40:])
    assert rung_up(present[35]) == ["yoghurt"]
    if not keyboard:
        assert rung_up(present[5]) == ["juice"] and rung_up(finished) == ["juice", "yoghurt"]


@pytest.mark.parametrize("gap", [0, 0.1, 0.2])
def test_a_look_alike_that_is_swapped_in_is_a_new_item(gap):
    present, finished = play(film(3.5, lying("juice", 0.25, 1.45), lying("look-alike", 1.45 + gap, 3)))
    assert rung_up(present[14]) == ["juice"] and rung_up(present[19]) == ["look-alike"]
    assert not any("juice" in rung_up(items) for items in present[15:])
    assert rung_up(finished) == ["juice", "look-alike"] and len({item.id for item in finished}) == len(finished) == 2


def test_an_item_that_is_turned_over_and_back_is_one_item():
    sides = lying("juice", 0.25, 1), lying("stranger", 1, 2), lying("juice", 2, 3)
    present, finished = play(film(3.5, *sides))
    assert not rung_up(present[15]) and present[25][0].id == present[8][0].id
    assert [(item.result.product, item.start, item.end) for item in finished] == [("juice", 0.3, 2.9)]


@pytest.mark.parametrize("keyboard", [False, True])
def test_an_unknown_product_that_lies_still_stays_an_item_and_is_finished_once(keyboard):
    present, [finished] = play(film(9, lying("stranger", 0.25, 8), keyboard=keyboard))
    assert {(item.id, item.result.status) for items in present[5:80] for item in items} == {(finished.id, "unknown")}
    assert all(present[5:80]) and not any(present[80:]) and finished.end < 6


def test_hands_shadows_and_light_are_not_items():
    reaching = [
        hand(n, (start, 0.5, 1.4), (start + 0.5, 0.5, 0.5), (start + 1, 0.6, 1.4)) for n, start in ((0, 0.3), (-1, 1.4))
    ]
    shadow = replace(crossing("juice", 2.5, size=0.7), shadow_only=True)
    composed = film(5, *reaching, shadow, keyboard=True)
    composed.light += [(3.9, 1, 0, 0), (4, 0.6, 0.08, 0.2)]
    present, finished = play(composed)
    assert not any(present) and not finished


def test_a_hand_with_no_arm_in_view_is_not_an_item_but_a_potato_is():
    potato = cv2.circle(np.zeros((100, 100, 4), np.uint8), (50, 50), 48, (190, 150, 100, 255), cv2.FILLED)
    fist = replace(hand(20, (0.3, 0.3, 0.5), (1, 0.7, 0.5)), arm=0)
    present, [item] = play(film(2.5, fist, replace(lying("stranger", 1.5, 2.2), cutout=potato)))
    assert not any(present[:15]) and item.start == 1.5


def test_a_black_first_frame_and_a_nudged_camera_leave_no_item_behind():
    tracker = Tracker(ByColour(), wait=True)
    for frame, time in film(2, keyboard=True).frames(10):
        assert tracker.push(np.roll(frame, 4 * (time > 1), axis=1) * (time > 0.3), time) == Update([], [])


def test_the_crop_of_a_held_item_leaves_out_the_arm():
    steps = (0.3, 1.3), (0.8, 0.35), (1.5, 0.35), (2, 1.3)
    held = pack("juice", *((time, 0.5, y) for time, y in steps)), hand(3, *((time, 0.5, y + 0.35) for time, y in steps))
    present, finished = play(film(2.5, *held))
    assert rung_up(finished) == ["juice"] and len(finished) == 1 and present[12][0].box.bottom < 110


def test_two_apart_and_two_in_a_row_are_each_rung_up():
    apart = crossing("juice", 0.3, y=0.22, size=0.25), crossing("yoghurt", 0.4, y=0.76, size=0.25)
    _, finished = play(film(4.5, *apart, crossing("juice", 2), crossing("juice", 2.6)), early=False)
    assert rung_up(finished) == ["juice", "yoghurt", "juice", "juice"]


@pytest.mark.parametrize(("other", "drop"), [("yoghurt", 0), ("stranger", 0.2), ("juice", 0), ("look-alike", 0.03)])
def test_two_that_touch_are_never_accepted(other, drop):
    present, finished = play(film(2, lying("juice", 0.3, 1.5, x=0.42), lying(other, 0.3, 1.5, x=0.58, y=0.5 + drop)))
    assert len(finished) == 1 and not rung_up(finished) and not any(map(rung_up, present))


def test_two_rough_shapes_at_an_angle_are_two_and_a_banana_is_one():
    pair, banana = np.zeros((2, 120, 160), np.uint8)
    pouch = [(20, 95), (30, 45), (40, 42), (42, 28), (54, 30), (53, 44), (64, 48), (56, 100)]
    box = [(54, 100), (54, 86), (86, 69), (88, 60), (96, 63), (122, 48), (130, 62)]
    for part in (pouch, box):
        cv2.fillPoly(pair, [np.array(part)], 1)
    cv2.ellipse(banana, (80, 20), (65, 65), 0, 30, 150, 1, 16)
    sightings = [Sighting(mask > 0, np.zeros_like(mask, bool), None) for mask in (pair, banana)]
    assert [sighting.touching for sighting in sightings] == [True, False]


def test_an_item_that_another_is_pushed_against_is_in_doubt_until_they_part():
    visitor = pack("yoghurt", (1, 1.2, 0.5), (1.8, 0.55, 0.5), (2.5, 0.55, 0.5), (3.3, 1.2, 0.5))
    present, finished = play(film(4.5, lying("juice", 0.3, 4, x=0.4), visitor))
    assert [item.touching for item in present[22]] == [True, True] and not rung_up(present[22])
    assert rung_up(present[37]) == ["juice"] and sorted(rung_up(finished)) == ["juice", "yoghurt"]


def test_views_that_disagree_are_not_accepted():
    class Wavering(ByColour):
        def predict(self, crops, only=None, quick=False):
            return [
                replace(result, product=str(n), status="accepted") for n, result in enumerate(super().predict(crops))
            ]

    turning = replace(lying("juice", 0, 0), path=[(0.3, 0.5, 0.5, 0), (2, 0.5, 0.5, 120)])
    _, [item] = play(film(2.5, turning), Wavering(), early=False)
    assert item.result.status == "unsure" and not item.touching and len(item.crops) == 3


def test_a_slow_model_does_not_stall_the_following_and_frames_may_share_one_array():
    may_answer = threading.Event()

    class Slow(ByColour):
        def predict(self, crops, only=None, quick=False):
            assert not crops or may_answer.wait(30)
            return super().predict(crops)

    tracker, shared, updates = Tracker(Slow()), counter(), []
    for frame, time in film(3.5, crossing("juice", 0.3), crossing("yoghurt", 1.7)).frames(10):
        shared[:] = frame[..., ::-1]
        updates.append(tracker.push(shared, time, bgr=True))
    assert [[(item.id, item.result) for item in updates[n].present] for n in (9, 23)] == [[(1, None)], [(2, None)]]
    may_answer.set()
    assert rung_up(tracker.finish()) == ["juice", "yoghurt"]


def test_time_may_not_go_back_and_a_new_frame_size_starts_afresh():
    tracker = Tracker(ByColour(), wait=True)
    for frame, time in film(1, lying("juice", 0.3, 2)).frames(10):
        tracker.push(frame, time)
    with pytest.raises(UserError, match="never goes back"):
        tracker.push(counter(), 0.5)
    update = tracker.push(counter()[:100, :100, 0], 1)
    assert not update.present and rung_up(update.finished) == ["juice"]
