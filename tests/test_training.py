"""Whole runs in this process."""

import json
import os
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import retail_uda
from retail_uda import Classifier, UserError, pipeline
from retail_uda.config.recipes import METHODS
from retail_uda.demo.packs import draw_pack
from retail_uda.export import export
from retail_uda.runs.folder import RunFolder
from retail_uda.shop.folder import Shop
from retail_uda.training import length, updates
from retail_uda.training.loop import Loop
from retail_uda.training.trainer import Trainer
from tests.helpers import (
    MINUTE,
    NEW_PACK,
    NO_ARTWORK,
    PRODUCTS,
    assert_same_weights,
    crops_of,
    metrics_of,
    save,
    weights_of,
)

WITH_ARTWORK = {"warm_start.match_artwork": True}
EVERY_STEP = {"machine.log_every": 1, "machine.checkpoint_seconds": 0}


@pytest.fixture
def train(train, few_views):
    return lambda name="run", **changes: train(name, **NO_ARTWORK | changes)


@pytest.fixture
def interrupt(monkeypatch):
    """Press Ctrl-C once, as the given step begins."""

    def at(stop):
        step = Trainer.step

        def interrupted(self, number, *rest):
            if number == stop:
                monkeypatch.setattr(Trainer, "step", step)
                raise KeyboardInterrupt
            return step(self, number, *rest)

        monkeypatch.setattr(Trainer, "step", interrupted)
        return pytest.raises(KeyboardInterrupt)

    return at


@pytest.fixture
def own_photos(shop, tmp_path):
    copied = shutil.copytree(shop, tmp_path / "photos")
    return {"source": copied / "catalogue", "target": copied / "crops"}


def test_the_default_recipe_learns_and_leaves_a_whole_run(run):
    report, record = (json.loads((run / name).read_text()) for name in ("report.json", "run.json"))
    assert report["scores"]["test"]["levels"]["easy"]["accuracy"] >= 0.9
    assert set(report["scores"]["test"]["levels"]["hard"]) >= {"negative_accuracy", "negative_confidence"}
    assert (report["never_seen_in_store"], report["cannot_tell_apart"]) == ([], [])
    assert (record["format"], record["settings"]["batch_size"], record["versions"]["torch"][0]) == (2, 8, "2")
    assert [entry["step"] for entry in metrics_of(run) if "test" in entry] == [150, 300]
    board = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.step for event in board.Scalars("test/accuracy")] == [150, 300]
    assert not (run / "cache").exists()


@pytest.mark.parametrize("method", [None, *METHODS, "ssrt+nvc+mcc+mixup+vat+rs"])
def test_every_method_trains_resumes_exactly_and_exports(method, train, interrupt, shop):
    settings = {"method": method, "refinement.interval": 2, "model.bottleneck": 32, **EVERY_STEP}
    settings |= WITH_ARTWORK if method is None else {}
    whole = train("whole", **settings)
    with interrupt(3):
        train("broken", **settings)
    broken = train("broken", **settings)
    assert_same_weights(whole, broken)
    assert [entry["step"] for entry in metrics_of(broken)] == [1, 2, 3, 4]
    if method not in (None, "sdat", "ssrt"):  # Every other method has the network of one of these.
        return
    export(broken, broken / "model.onnx")
    assert Classifier(broken / "model.onnx").predict([shop / "crops" / "0-0.jpg"])[0].product in PRODUCTS


def test_labels_that_are_scored_never_reach_the_model(train, shop, own_photos):
    for number, path in enumerate(sorted(own_photos["target"].iterdir())):
        (folder := path.parent / f"{number // 7}").mkdir(exist_ok=True)
        path.rename(folder / path.name)
    assert_same_weights(train("plain"), train("scored", test=shop / "test", evaluations=4, target=own_photos["target"]))


def test_the_test_photos_do_not_change_the_length(train, shop, monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr(length, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(pipeline, "time", length.time)
    runs = [train(str(bool(test)), steps=None, minutes=2, test=test) for test in (None, shop / "test")]
    assert len({RunFolder(run).read_record().steps for run in runs}) == 1


def test_timing_the_steps_leaves_no_trace_in_the_weights(train, shop):
    student = {"backbone": str(shop / "cnn" / "model.safetensors"), **NO_ARTWORK}
    timed = train("timed", steps=None, minutes=0.001, **student)
    assert_same_weights(timed, train(steps=RunFolder(timed).read_record().steps, **student))


def test_the_python_call_trains_as_the_command_does(train, given, tmp_path):
    retail_uda.train(out=tmp_path / "called", steps=4, **given, **NO_ARTWORK, **MINUTE | {"model": {"side": 32}})
    assert_same_weights(tmp_path / "called", train())


def test_loader_processes_change_nothing_and_are_forked_only_for_steps(train, monkeypatch):
    forks, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: forks.append(1) or fork())
    one_round = {"self_training.rounds": 1}
    assert_same_weights(train("alone", **one_round), train("helped", **one_round, **{"machine.workers": 2}))
    assert len(forks) == 2 * 2  # For the steps before the round, and for those after it.


def test_fp16_resumes_with_its_loss_scale(train, interrupt, monkeypatch, tmp_path):
    monkeypatch.setattr(updates, "_FIRST_LOSS_SCALE", 2.0**19)  # The first steps overflow, and lower it.
    settings = {"method": "source-only+vat", "steps": 8, "machine.precision": "fp16", **EVERY_STEP}
    with interrupt(6):
        train("broken", **settings)
    assert 2**13 < weights_of(tmp_path / "broken")["scaler.scale"] < 2**19
    assert_same_weights(train("broken", **settings), train("whole", **settings))


def test_other_settings_are_refused(train):
    before = weights_of(run := train())
    with pytest.raises(UserError, match="--seed was 0, not 1"):
        train(seed=1)
    torch.testing.assert_close(weights_of(run), before)


def test_a_run_resumes_on_the_photos_it_began_with_then_says_that_they_changed(train, interrupt, own_photos):
    whole = train("whole", **own_photos, **EVERY_STEP)
    with interrupt(2):
        train(**own_photos, **EVERY_STEP)
    (own_photos["target"] / "0-0.jpg").unlink()
    assert_same_weights(whole, train(**own_photos, **EVERY_STEP))
    with pytest.raises(UserError, match="target photos have changed"):
        train(**own_photos)


def test_a_finished_run_takes_in_a_changed_table_and_ignores_touched_photos(train, own_photos):
    run = RunFolder(train(**own_photos))
    (own_photos["target"] / "0-0.jpg").touch()
    (own_photos["source"] / "products.csv").write_text("id,price,aisle\n007,2.49,4\n")
    train(**own_photos)
    assert run.read_record().details == {"007": {"price": "2.49"}}
    train(**own_photos, **{"columns.keep": ["aisle"]})
    assert run.read_record().details == {"007": {"price": "2.49", "aisle": "4"}}


def test_a_published_method_calibrates_on_a_sample_of_a_large_target(train):
    report = json.loads((train(method="dann", **{"self_training.most_crops": 10}) / "report.json").read_text())
    assert (sum(report["crops_by_witness"].values()), report["store_crops"]) == (10, 40)


def test_added_terms_see_the_crops_that_have_no_label(train, monkeypatch):
    labels, draw = [], Trainer.draw
    monkeypatch.setattr(Trainer, "draw", lambda self, *rest: labels.extend(rest[-1][2].tolist()) or draw(self, *rest))
    train(**{"nvc.weight": 0.5}, **WITH_ARTWORK)
    assert min(labels) == -1 < max(labels)


def test_a_grey_camera_gets_a_model_without_colour(train, own_photos, shop, monkeypatch):
    # After so few steps the student knows nothing, and would withhold what the artwork vouches for.
    monkeypatch.setattr("retail_uda.labelling.consensus._LEAST_PROBABILITY", 0)
    for path in own_photos["target"].iterdir():
        Image.open(path).convert("L").save(path)
    export(run := train(**own_photos, **WITH_ARTWORK), run / "model.onnx")
    photo = Image.open(shop / "test" / "easy" / "007" / "0.jpg")
    colour, grey = Classifier(run / "model.onnx").predict([photo, photo.convert("L")])
    assert (grey.note, grey.product, grey.confidence) == (
        "",
        colour.product,
        pytest.approx(colour.confidence, abs=0.02),
    )
    assert json.loads((run / "report.json").read_text())["crops_by_witness"]["artwork"] >= 10


def test_several_targets_with_a_recording_and_without_the_test_set_of_a_scan_log(train, shop, tmp_path):
    scanned = tmp_path / "scanned"
    for part in ("labelled/007", "test/007", "unlabelled"):
        save(crops_of(0, 1, seed=len(part))[0], scanned / part / "crop.jpg")
    (scanned / "items.csv").touch()
    run = train(target=[shop / "crops", scanned, recording_of_one_pack(tmp_path / "lane.mp4")], steps=0)
    groups = json.loads((run / "groups.json").read_text())["groups"]
    photos = {photo: group["witness"] for group in groups for photo in group["photos"]}
    assert photos[str(scanned / "labelled" / "007" / "crop.jpg")] == "staff"
    assert (
        str(scanned / "unlabelled" / "crop.jpg") in photos and str(scanned / "test" / "007" / "crop.jpg") not in photos
    )
    assert any(photo.startswith(str(run / "recorded")) for photo in photos)


def recording_of_one_pack(path):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, (320, 240))
    pack = np.asarray(draw_pack(0).face.resize((70, 100)))[..., ::-1]
    for number in range(40):
        frame = np.full((240, 320, 3), 120, np.uint8)
        if 15 <= number < 30:
            frame[70:170, 8 * number - 60 : 8 * number + 10] = pack
        writer.write(frame)
    writer.release()
    return path


def test_nan_stops_and_keeps_the_last_good_checkpoint(train, tmp_path):
    with pytest.raises(UserError, match=r"NaN .* last good checkpoint"):
        train(method="source-only", steps=20, **{"optimizer.lr": 1e30}, **EVERY_STEP)
    assert all(tensor.isfinite().all() for tensor in weights_of(tmp_path / "run").values())


def test_a_second_process_is_turned_away(train, tmp_path):
    with RunFolder(tmp_path / "run").claimed(), pytest.raises(UserError, match="Another process"):
        train()


def test_somebodys_files_are_not_overwritten(train, tmp_path):
    save(Image.new("RGB", (9, 9)), tmp_path / "run" / "cache" / "mine.png")
    with pytest.raises(UserError, match="is not a run"):
        train()


def test_a_full_disk_costs_no_checkpoint(train, tmp_path, monkeypatch):
    save_step = Loop._save

    def fail_at_three(self, step):
        with monkeypatch.context() as patch:
            if step == 3:
                patch.setattr("os.fsync", lambda _: open("/dev/full", "wb", buffering=0).write(b"x"))  # noqa: SIM115
            save_step(self, step)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(Loop, "_save", fail_at_three)
        train(**EVERY_STEP)
    assert RunFolder(tmp_path / "run").read_checkpoint().step == 2
    assert_same_weights(train(), train("whole"))


def test_messy_photos_are_reported_and_cost_no_run(train, own_photos, caplog):
    source, target = own_photos.values()
    shutil.copytree(source / "007", source / "007 large")
    (source / "milk" / "broken.JPG").write_bytes(b"not a photo")
    for path in target.iterdir():
        if path.name not in ("2-0.jpg", "2-1.jpg", "2-2.jpg"):
            path.unlink()
    report = json.loads((train(**own_photos, **WITH_ARTWORK) / "report.json").read_text())
    assert "broken.JPG" in report["skipped_photos"][0] and "Skipped 1 of the 6 source photos" in caplog.text
    assert len(report["same_photo_under_several_products"]) == 1
    assert ["007", "007 large"] in report["cannot_tell_apart"]
    assert "우유" in report["never_seen_in_store"] and "milk" not in report["never_seen_in_store"]


def test_a_first_day_without_store_crops_turns_minutes_into_steps_once(train):
    run = train(target=None, steps=None, minutes=0.01)
    steps = RunFolder(run).read_record().steps
    assert metrics_of(run)[-1]["step"] == steps >= 20
    assert_same_weights(run, train("by steps", target=None, steps=steps))


def test_from_an_earlier_run_with_products_added_dropped_enrolled_and_labelled(train, run, own_photos, tmp_path, shop):
    earlier = shutil.copytree(run, tmp_path / "earlier")
    shutil.rmtree(own_photos["source"] / "milk")
    Classifier(earlier / "model.onnx").enrol("new", crops_of(NEW_PACK, 5), name="Brand new", confirm=True)
    other = {"model.normalisation": "imagenet", "model.side": 64, "teacher": "siglip", **WITH_ARTWORK}
    later = train(from_run=earlier, labelled=shop / "test" / "easy", steps=0, **own_photos, **other)
    record, network, _ = RunFolder(later).read_finished()
    assert record.products == ["007", "Café au lait", "new", "우유"]
    assert record.details["new"] == {"name": "Brand new"}
    assert Shop.of_model(later / "model.onnx").folder == Shop.of_model(earlier / "model.onnx").folder
    before = RunFolder(earlier).read_finished().network.encoder
    torch.testing.assert_close(network.encoder.state_dict(), before.state_dict())
    assert json.loads((later / "report.json").read_text())["store_crops"] == 40 + 15 + 5
    assert record.settings.model.normalisation == "backbone"
    assert (later / "teacher.onnx").read_bytes() == (earlier / "teacher.onnx").read_bytes()
    export(later, later / "model.onnx")
    dropped = Classifier(later / "model.onnx").predict(sorted((shop / "crops").glob("2-*")))
    assert "accepted" not in {result.status for result in dropped}


def test_a_warm_start_may_precede_a_published_method(train, shop):
    def accuracy(warm):
        start = {"warm_start.enabled": warm, **WITH_ARTWORK}
        run = train(str(warm), method="sdat", steps=0, test=shop / "test" / "easy", **start)
        return metrics_of(run)[-1]["test"]["accuracy"]

    assert accuracy(True) > accuracy(False)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"backbone": "resnet-18"}, "is not tiny, small, base"),
        ({"teacher": "nobody"}, "--teacher 'nobody' is not"),
        ({"method": "sdat", "target": None}, "--target"),
        ({"source": "nowhere"}, "nowhere' does not exist"),
        ({"minutes": 1}, "not both"),
        ({"method": "sdat+magic"}, "no method 'sdat\\+magic'"),
        ({"batch_size": 1}, "--batch-size cannot be 1"),
        ({"nvc.temperature": float("nan")}, "--nvc.temperature cannot be"),
        ({"method": "sdat+nvc", "nvc.tile": 5}, "does not divide"),
    ],
)
def test_mistakes_are_named_and_do_not_spoil_the_folder(train, changes, message):
    with pytest.raises(UserError, match=message):
        train(**changes)
    if "backbone" in changes or "nvc.tile" in changes:
        assert RunFolder(train()).read_checkpoint().step == 4
