"""Who says what a store crop is: the artwork, the consensus, the groups and the teacher's kept descriptors."""

import json
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest

from retail_uda.config.recipes import settings_for
from retail_uda.demo.packs import draw_pack
from retail_uda.labelling import blocks, forecast
from retail_uda.labelling.artwork import ArtworkMatcher, agreement
from retail_uda.labelling.consensus import Opinions, Witness, label_crops, student_weight, twins_in_store
from retail_uda.labelling.descriptor_store import DescriptorStore
from retail_uda.labelling.groups import group_crops, most_useful_first
from retail_uda.labelling.labeller import Labeller
from retail_uda.labelling.opinions import Comparison, Sightings, compare, twins_in_catalogue
from retail_uda.labelling.spaces import nearest_others, neighbour_graph, principal_axes, whitening
from retail_uda.labelling.teacher import Teacher
from retail_uda.photos.cache import build_cache
from retail_uda.photos.folders import PhotoSet, read_labelled, read_unlabelled
from retail_uda.photos.synthesis.strangers import non_product
from retail_uda.photos.training_data import NONE_OF_OURS, UNLABELLED, TrainingData
from retail_uda.recognition.gallery import unit
from retail_uda.runs.folder import RunFolder
from retail_uda.training.batches import Batches
from tests.helpers import PRODUCTS, save

EACH = 20


def test_artwork_is_found_in_the_right_product_and_not_in_clutter(shop, tmp_path):
    strangers = [save(non_product(224, np.random.default_rng(n)), tmp_path / f"{n}.jpg") for n in range(5)]
    crops = read_unlabelled(shop / "crops") + PhotoSet([str(path) for path in strangers])
    sets = (read_labelled(shop / "catalogue"), PhotoSet(), crops)
    data = TrainingData(sorted(PRODUCTS), *(build_cache(photos, tmp_path / "cache") for photos in sets), [])
    shares = ArtworkMatcher(data, threads=2).shares(np.arange(45), data.references, np.zeros((45, 4)))
    found, truths = shares.max(axis=1) >= 0.2, np.repeat([0, 1, 2, 3, -1], [10, 10, 10, 10, 5])
    assert found.sum() >= 25 and (shares.argmax(axis=1) == truths)[found].all()


def test_a_later_block_finds_the_same_artwork_without_reading_the_catalogue_again(shop, tmp_path):
    sets = (read_labelled(shop / "catalogue"), PhotoSet(), read_unlabelled(shop / "crops"))
    data = TrainingData(sorted(PRODUCTS), *(build_cache(photos, tmp_path) for photos in sets), [])
    block, matcher = (np.arange(10, 16), data.references[1:], np.zeros((6, 3))), ArtworkMatcher(data, threads=1)
    expected = ArtworkMatcher(data, threads=1).shares(*block)
    matcher.shares(np.arange(1), data.references, np.zeros((1, 4)))
    data.source = None
    np.testing.assert_array_equal(matcher.shares(*block), expected)
    assert expected.max() >= 0.2


def test_plain_things_have_no_artwork(tmp_path):
    for product, shape in (("a", (200, 200)), ("b", (3, 900))):
        save(np.full((*shape, 3), 90, np.uint8), tmp_path / "plain" / product / "photo.png")
    plain = read_labelled(tmp_path / "plain")
    data = TrainingData("ab", *(build_cache(own, tmp_path) for own in (plain, PhotoSet(), plain.unlabelled())), [])
    assert not ArtworkMatcher(data, threads=1).shares(np.arange(2), data.references, np.zeros((2, 2))).any()


def test_the_same_print_in_other_colours_does_not_agree_but_another_lamp_does():
    face = cv2.resize(np.asarray(draw_pack(0).face.convert("RGBA")), (64, 64), interpolation=cv2.INTER_AREA)
    lamp = (face * [0.7, 0.62, 0.5, 1]).astype(np.uint8)
    assert agreement(face, lamp) > 0.8 and agreement(face, face[..., [1, 2, 0, 3]]) < 0.5 * agreement(face, lamp)


def store(teacher, artwork=None, student=None, staff=None):
    """Clusters of crops, with one row of each opinion for each cluster."""
    rng = np.random.default_rng(0)
    space = unit(np.repeat(np.eye(len(teacher), 16), EACH, axis=0) + rng.normal(0, 0.05, (len(teacher) * EACH, 16)))

    def rows(opinion):
        return np.repeat(np.float32(opinion), EACH, axis=0) + rng.normal(0, 0.003, (len(space), len(teacher[0])))

    opinions = Opinions(
        rows(teacher),
        rows(artwork).clip(0) if artwork else np.zeros((len(space), len(teacher[0]))),
        rows(student) if student else None,
        np.full(len(space), UNLABELLED) if staff is None else staff,
    )
    return opinions, label_crops(opinions, neighbour_graph(space)), space


def by_cluster(values):
    return [np.bincount(own + 2).argmax() - 2 for own in values.astype(int).reshape(-1, EACH)]


def test_a_students_own_guess_chooses_a_label_but_never_vouches_for_it():
    _, labels, _ = store([[0.7, 0.2, 0.1], [0.1, 0.5, 0.5]], student=[[0.9, 0, 0], [0, 0, 0.9]])
    assert by_cluster(labels.products) == [0, 2]
    assert by_cluster(labels.witnesses) == [Witness.TEACHER, Witness.GUESS]


def test_the_artwork_vouches_where_the_teacher_hardly_leads():
    _, labels, _ = store([[0.6, 0.55], [0.1, 0.7]], artwork=[[0.5, 0.1], [0, 0.5]])
    assert by_cluster(labels.witnesses) == [Witness.ARTWORK] * 2


@pytest.mark.parametrize(("similarity", "artwork"), [(0.7, 0.2), (0.62, 0.45)])
def test_a_look_alike_that_the_catalogue_lacks_is_neither_vouched_for_nor_trained_on(similarity, artwork):
    _, labels, _ = store([[0.7, 0.1], [similarity, 0.1], [0.1, 0.7]], artwork=[[0.5, 0], [artwork, 0], [0, 0.5]])
    assert by_cluster(labels.products) == [0, 0, 1]
    assert not labels.witnesses[EACH : 2 * EACH].any()
    assert by_cluster(labels.to_train_on(0.6)) == [0, UNLABELLED, 1]


def test_what_staff_say_stands_and_none_of_ours_is_not_trained_on():
    staff = np.repeat([1, NONE_OF_OURS, UNLABELLED], EACH)
    _, labels, _ = store([[0.7, 0.1]] * 3, staff=staff)
    assert by_cluster(labels.products) == [1, NONE_OF_OURS, 0]
    assert by_cluster(labels.to_train_on(0.6))[:2] == [1, UNLABELLED]


def test_a_skewed_store_is_not_forced_into_balance():
    _, labels, _ = store([[0.7, 0.2, 0.2, 0.2]] * 3 + [[0.2, 0.7, 0.2, 0.2]])
    assert by_cluster(labels.products) == [0, 0, 0, 1]


def test_only_products_that_a_crop_or_staff_put_first_are_claimed():
    teacher = 0.7 * np.eye(40)[[3, 8, 12, 20, 25, 31]] + 0.3 * np.eye(40)[9]
    opinions, before, space = store(teacher.tolist(), staff=np.array([36, NONE_OF_OURS, *[UNLABELLED] * 118]))
    claimed = opinions.claimed()
    assert claimed.tolist() == [3, 8, 12, 20, 25, 31, 36]
    after = label_crops(opinions.about(claimed), neighbour_graph(space))
    assert after.products[:2].tolist() == [6, NONE_OF_OURS]
    np.testing.assert_array_equal(claimed[after.products[EACH:]], before.products[EACH:])
    assert store([[0.1, 0.7, 0.2, 0.3, 0.4, 0.5]])[0].claimed().tolist() == [1, 2, 3, 4, 5]


def test_products_with_one_artwork_are_twins():
    teacher = [[0.7, 0.69, 0.1, 0.1], [0.69, 0.7, 0.1, 0.1], [0.1, 0.1, 0.7, 0.6]]
    opinions, labels, _ = store(teacher, artwork=[[0.4, 0.39, 0, 0], [0.39, 0.4, 0, 0], [0, 0, 0.4, 0.2]])
    assert twins_in_store(opinions, labels) == {(0, 1)}


def test_a_student_counts_only_where_it_mostly_agrees_with_the_teacher():
    opinions, _, space = store(np.eye(4).tolist())
    graph, teacher = neighbour_graph(space), opinions.teacher
    assert (
        student_weight(teacher, teacher, graph) == 1 and student_weight(teacher, teacher[:, [0, 2, 3, 1]], graph) == 0
    )


def test_groups_hold_each_crop_once_and_the_doubtful_are_asked_about_first():
    _, labels, space = store([[0.7, 0.1, 0.1], [0.1, 0.5, 0.49]])
    groups = most_useful_first(group_crops(labels, space), space)
    assert sorted(np.concatenate([group.crops for group in groups])) == list(range(2 * EACH))
    assert len(groups) == 2 * EACH // 5 and all(len(set(group.crops // EACH)) == 1 for group in groups)
    assert (groups[0].witness, groups[-1].witness) == (Witness.GUESS, Witness.TEACHER)


def test_an_opinion_crosses_the_shift_between_catalogue_and_store():
    rng = np.random.default_rng(0)
    photos, truths = rng.normal(size=(4, 32)).astype(np.float32), np.repeat(np.arange(4), 15)
    crops = (photos[truths] + 4 * photos[0] + rng.normal(0, 0.3, (60, 32))).astype(np.float32)
    seen = Sightings([32], np.arange(4), photos, photos[:0], crops)
    assert ((unit(crops) @ unit(photos).T).argmax(axis=1) == 0).all()
    assert (compare(seen).by_product().argmax(axis=1) == truths).mean() > 0.9


def test_products_that_the_store_lacks_do_not_pull_the_catalogues_centre_away():
    rng = np.random.default_rng(0)
    departments = np.repeat(1.5 * rng.normal(size=(2, 256)), [10, 190], axis=0)
    photos, truths = np.float32(departments + rng.normal(size=(200, 256))), np.repeat(np.arange(10), 30)
    crops = np.float32(photos[truths] + rng.normal(0, 0.3, (300, 256)))
    seen = Sightings([256], np.arange(200), photos, photos[:0], crops)
    first = compare(seen)
    second = compare(seen.within(np.arange(300), np.arange(200), first.demand()))
    before, after = (np.median(own.by_product()[np.arange(300), truths]) for own in (first, second))
    assert before < 0.6 and after > 0.85


def test_a_block_keeps_each_photos_scenes_and_widens_its_crops():
    rows = np.arange(12, dtype=np.float32)[:, None]
    seen = Sightings([1], np.array([0, 1, 1, 2]), rows[:4], rows[4:], np.float16(rows))
    block = seen.within(np.array([3, 7]), np.array([1, 2]))
    assert (block.products.tolist(), block.plain.ravel().tolist()) == ([0, 0, 1], [1, 2, 3])
    assert block.by_photo(block.scenes).ravel().tolist() == [7, 8, 9]
    assert (block.crops.ravel().tolist(), block.crops.dtype) == ([3, 7], np.float32)


def test_twins_are_found_anywhere_in_a_large_catalogue(monkeypatch):
    monkeypatch.setattr("retail_uda.labelling.opinions._PRODUCTS_AT_ONCE", 7)
    photos = np.random.default_rng(0).normal(size=(20, 64)).astype(np.float32)[[*range(20), 3, 15]]
    assert twins_in_catalogue(Sightings([32, 32], np.arange(22), photos, photos[:0], photos[:0])) == {(3, 20), (15, 21)}


def test_blocks_hold_each_crop_once_with_its_product_and_that_products_look_alike(monkeypatch):
    for name, limit in {"_MOST_CROPS": 50, "_MOST_GUESSES": 10, "_MOST_PRODUCTS": 30}.items():
        monkeypatch.setattr(blocks, name, limit)
    rng = np.random.default_rng(0)
    photos = unit(rng.normal(size=(50, 64)).repeat(2, axis=0) + rng.normal(0, 0.3, (100, 64)))
    truths = np.concatenate([rng.integers(100, size=300), np.zeros(120, int)])  # One product sells far the most.
    staff = np.where(np.arange(len(truths)) == 7, 99, UNLABELLED)
    crops = unit(photos[truths] + rng.normal(0, 0.05, (len(truths), 64)))
    found = blocks.split_store(Comparison(crops, photos, np.arange(100)), staff)
    assert sorted(np.concatenate([block.crops for block in found])) == list(range(len(truths)))
    for block in found:
        assert len(block.crops) <= 50 and len(block.products) == 30
        assert {*truths[block.crops], *truths[block.crops] ^ 1} <= set(block.products)
        assert 7 not in block.crops or 99 in block.products


def test_a_store_in_blocks_is_labelled_as_staff_said(train, shop, monkeypatch):
    for name, limit in {"_MOST_CROPS": 25, "_MOST_GUESSES": 2, "_MOST_PRODUCTS": 3}.items():
        monkeypatch.setattr(blocks, name, limit)
    monkeypatch.setattr("retail_uda.labelling.sightings._MOST_IN_FULL_PRECISION", 25)
    groups = json.loads((train(labelled=shop / "test" / "easy") / "groups.json").read_text())["groups"]
    assert sum(len(group["photos"]) for group in groups) == 60 and {len(group["candidates"]) for group in groups} == {3}
    said = [(own["product"], Path(path)) for own in groups if own["witness"] == "staff" for path in own["photos"]]
    assert len(said) == 20 and all(product == path.parent.name for product, path in said)


@pytest.mark.parametrize(("large_range", "share"), [(4, 1.0), (3, 0.6)])
def test_in_a_large_range_the_student_keeps_its_say(train, shop, large_range, share, monkeypatch):
    monkeypatch.setattr("retail_uda.labelling.labeller.student_weight", lambda *_: 0.0)
    monkeypatch.setattr("retail_uda.labelling.labeller.LARGE_RANGE", large_range)
    finished = RunFolder(train(teacher=str(shop / "teacher.safetensors"))).read_finished()
    assert finished.readout.calibration.teacher_share == share


def test_the_forecast_counts_every_picture_that_the_teacher_is_shown(train, shop, few_views, monkeypatch):
    shown, foreseen, describe = [], [], Teacher.descriptors

    def counting(self, paint, count, *rest):
        shown.append(count)
        return describe(self, paint, count, *rest)

    def at_a_second_each(labeller, _):
        teacher = mock.Mock(side=56, at_once=1)
        foreseen.append(forecast._teachers_seconds(labeller, teacher))
        return 0

    monkeypatch.setattr(Teacher, "descriptors", counting)
    monkeypatch.setattr(forecast, "_seconds", lambda _: 1)
    monkeypatch.setattr("retail_uda.pipeline.labelling_seconds", at_a_second_each)
    train(teacher=str(shop / "teacher.safetensors"))
    assert foreseen == [sum(shown)]


@pytest.mark.parametrize(("products", "share"), [(2000, 0.05), (2001, 0.76)])
def test_in_a_large_range_most_scenes_show_what_the_store_sells(products, share, monkeypatch):
    painter = mock.Mock(**{"harder.return_value": np.zeros(1)})
    monkeypatch.setattr("retail_uda.training.batches.Painter", lambda *_: painter)
    data, sold = mock.Mock(products=range(products), crop_count=400), np.arange(100) * 7
    batches = Batches(data, settings_for(), np.tile(sold, 4), rank=0, ranks=1)
    shown = np.concatenate([batches[step].labels for step in range(50)])
    assert np.isin(shown, sold).mean() == pytest.approx(share, abs=0.02) and len(set(shown) - set(sold)) > 150


@pytest.mark.parametrize(
    ("crops", "on_gpu", "rounds"), [(3000, False, [25, 50, 75]), (100_000, False, [25]), (100_000, True, [25, 50, 75])]
)
def test_a_cpu_labels_a_large_store_anew_only_once(crops, on_gpu, rounds):
    data = mock.Mock(products="ab", labels=np.arange(2), references=np.arange(2), crop_count=crops, hands=[])
    record = mock.Mock(settings=settings_for(teacher="none"))
    assert Labeller(record, mock.Mock(), data, mock.Mock(on_gpu=on_gpu)).rounds(100) == rounds


@pytest.mark.parametrize("count", [6, 200])
def test_whitening_shrinks_only_the_directions_that_vary(count):
    differences = np.random.default_rng(0).normal(size=(count, 8)).astype(np.float32) * np.eye(8, dtype=np.float32)[0]
    np.testing.assert_allclose(whitening(differences, 1), np.diag([1 / 3] + [1] * 7), atol=1e-4)


@pytest.mark.parametrize("most", [None, 3, 40])
@pytest.mark.parametrize("count", [60, 700])
def test_rounding_adds_no_axis_to_rows_that_span_only_five(count, most):
    rng = np.random.default_rng(0)
    rows = np.float32(rng.normal(size=(count, 5)) @ rng.normal(size=(5, 500)))
    variances, axes = principal_axes(rows, most)
    expected = np.linalg.svd(np.float64(rows), compute_uv=False)[: min(5, most or 5)] ** 2 / count
    np.testing.assert_allclose(variances, expected, rtol=1e-4)
    np.testing.assert_allclose(axes.T @ axes, np.eye(len(expected)), atol=1e-4)


def test_a_sample_of_the_crops_finds_its_neighbours_among_all_of_them():
    rows = unit(np.random.default_rng(0).normal(size=(2500, 8)))
    everyones, sampled = (np.sort(nearest_others(rows, 3, stride)[0]) for stride in (1, 7))
    np.testing.assert_array_equal(sampled, everyones[::7])
    assert (everyones != np.arange(2500)[:, None]).all()


def test_two_runs_share_one_store_of_descriptors(tmp_path):
    one, other = (DescriptorStore(tmp_path / "kept.bin", 2) for _ in range(2))
    for number, store in enumerate((one, other, one)):
        store.add([bytes([number] * 16)], [np.full(2, number)])
    assert [one[bytes([2] * 16)].tolist(), other[bytes([1] * 16)].tolist()] == [[2, 2], [1, 1]]
    assert DescriptorStore(tmp_path / "kept.bin", 2)[bytes(16)].tolist() == [0, 0]


def test_the_teacher_sees_each_picture_once_even_after_a_crash(run, tmp_path, monkeypatch):
    pictures = np.random.default_rng(0).integers(256, size=(3, 56, 56, 3), dtype=np.uint8)
    first = Teacher(run / "teacher.onnx", tmp_path / "first", [], 2).descriptors(pictures.__getitem__, 3, "")
    [kept] = (tmp_path / "first").glob("*.bin")
    kept.write_bytes(kept.read_bytes()[:-10])
    seen, glance = [], Teacher.glance
    monkeypatch.setattr(Teacher, "glance", lambda self, shown: seen.extend(shown) or glance(self, shown))
    for folder, earlier in (("first", []), ("next week", [tmp_path / "first"])):
        again = Teacher(run / "teacher.onnx", tmp_path / folder, earlier, 1).descriptors(pictures.__getitem__, 3, "")
        np.testing.assert_array_equal(again, first)
    assert len(seen) == 1
