"""The model file and the library."""

import io
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnx
import pytest
from PIL import Image

from export.client import Client
from retail_uda import Classifier, PhotoError, UserError, evaluate
from retail_uda.calibration.precision import recalibrate
from retail_uda.evaluation.comparison import compare
from retail_uda.evaluation.evaluator import Evaluation
from retail_uda.evaluation.metrics import Outcome
from retail_uda.export import export
from tests.helpers import HOSTILE_NAME, NEW_PACK, PRODUCTS, ROOT, command, crops_of, save, sure_crop

CROPS = [crop for pack in PRODUCTS.values() for crop in crops_of(pack, 5, seed=50)]
TRUTHS = [product for product in PRODUCTS for _ in range(5)]


def share(results, product):
    return np.mean([result.product == product for result in results])


def test_every_kind_of_input_gets_the_same_answer(classifier, tmp_path):
    crop = sure_crop(classifier, "007")
    path = save(crop, tmp_path / "crop.png")
    results = classifier.predict([path, str(path), path.read_bytes(), Image.open(io.BytesIO(path.read_bytes())), crop])
    results += classifier.predict([crop[..., ::-1]], bgr=True)
    assert {(result.product, result.status, round(result.confidence, 4)) for result in results} == {
        ("007", "accepted", round(results[0].confidence, 4))
    }
    assert (results[0].name, results[0].details) == ("Bond biscuits", {"barcode": "0012345678905"})
    assert len(results[0].candidates) == 3 and results[0].candidates[0].product == "007"


def test_non_products_are_not_accepted(classifier):
    frames = [np.full((50, 70, 3), grey, np.uint8) for grey in (0, 128, 255)]
    results = classifier.predict(frames)
    assert all(result.status != "accepted" and result.confidence < 0.1 for result in results)
    assert "unknown" in {result.status for result in results}


def test_a_grey_camera_is_told_of_and_never_rung_up(classifier, model):
    grey = np.asarray(Image.fromarray(sure_crop(classifier, "007")).convert("L").convert("RGB"))
    [result] = classifier.predict([grey])
    assert result.status != "accepted" and "no colour" in result.note and not classifier.predict(CROPS[:1])[0].note
    assert Client(str(model)).classify(grey)[2] == result.status


def test_bad_input(classifier):
    assert classifier.predict([]) == []
    with pytest.raises(UserError, match="Put it in a list"):
        classifier.predict(CROPS[0])
    with pytest.raises(PhotoError, match=r"missing\.jpg"):
        classifier.predict([CROPS[0], "missing.jpg"])
    assert [isinstance(result, PhotoError) for result in classifier.stream([b"x", CROPS[0]])] == [True, False]


def test_a_stream_is_lazy(classifier):
    endless = (CROPS[0] for _ in iter(int, 1))
    assert next(classifier.stream(endless)).product in PRODUCTS


def test_a_product_outside_the_range_or_removed_is_unknown(classifier):
    crop = sure_crop(classifier, "우유")
    [limited] = classifier.predict([crop], only=["007", "milk"])
    assert limited.status == "unknown" and {candidate.product for candidate in limited.candidates} == {"007", "milk"}
    classifier.products.remove("우유")
    assert classifier.predict([crop])[0].status == "unknown"
    classifier.products.restore("우유")
    assert classifier.predict([crop])[0].status == "accepted"
    with pytest.raises(UserError, match="'typo'"):
        classifier.predict([crop], only=["typo"])


def test_fused_frames_outvote_a_blank_but_two_products_are_not_accepted(classifier):
    crop, other = sure_crop(classifier, "우유"), sure_crop(classifier, "007")
    fused = classifier.fuse([crop, np.zeros_like(crop), crop])
    assert (fused.product, fused.status) == ("우유", "accepted")
    assert classifier.fuse([crop, other]).status == "unsure"


def test_enrolment_is_seen_by_others_survives_a_new_model_and_folds_into_one_file(classifier, model, run, tmp_path):
    watching, new = Classifier(model), crops_of(NEW_PACK, 20, seed=60)
    before = np.mean(np.array([result.product for result in watching.predict(CROPS)]) == TRUTHS)
    classifier.enrol("0042", crops_of(NEW_PACK, 5), name="Oats", confirm=True)
    classifier.products.rename("007", "Renamed")
    classifier.products.remove("milk")
    assert share(watching.predict(new), "0042") >= 0.8
    assert np.mean(np.array([result.product for result in watching.predict(CROPS)]) == TRUTHS) >= before - 0.1

    shutil.rmtree(classifier.shop.folder / "cache")
    shutil.copy(run / "model.onnx", model.with_name("retrained.onnx"))
    assert share(Classifier(model.with_name("retrained.onnx")).predict(new), "0042") >= 0.8

    export(run, tmp_path / "folded.onnx", shop=classifier.shop.folder)
    alone = Classifier(tmp_path / "folded.onnx")
    for ours, theirs in zip(watching.predict(new + CROPS), alone.predict(new + CROPS), strict=True):
        assert (ours.name, ours.status, ours.confidence) == (
            theirs.name,
            theirs.status,
            pytest.approx(theirs.confidence, abs=1e-3),
        )
    assert Client(str(tmp_path / "folded.onnx")).classify(sure_crop(alone, "milk"))[::2] == ("milk", "unknown")


@pytest.mark.parametrize("product", ["", "..", "line\nbreak", "x" * 300])
def test_what_cannot_be_an_id_is_refused(classifier, product):
    with pytest.raises(UserError, match="cannot be a product's id"):
        classifier.enrol(product, CROPS[:1])
    assert not classifier.shop.folder.exists()


def test_processes_enrol_at_once_without_torch_or_network(classifier, model, tmp_path):
    def enrol(number):
        photo = save(crops_of(NEW_PACK + number, 1)[0], tmp_path / f"{number}.jpg")
        return command(
            "enrol",
            model,
            "--product",
            f"0{number}",
            photo,
            env=os.environ | {"PYTHONPATH": str(ROOT / "tests" / "offline"), "PYTHONPROFILEIMPORTTIME": "1"},
        )

    with ThreadPoolExecutor(3) as pool:
        assert not any(
            "torch" in done.stderr or "tried to connect" in done.stderr for done in pool.map(enrol, range(3))
        )
    assert {product.product for product in classifier.products.list()} == {*PRODUCTS, "00", "01", "02"}


def test_the_bare_client_gets_the_librarys_answer_at_any_size(classifier, model):
    client, alike = Client(str(model)), []
    for crop, size in zip(CROPS, [(224, 224), (100, 61), (20, 25), (640, 480)] * 5, strict=True):
        crop = np.asarray(Image.fromarray(crop).resize(size))
        [result] = classifier.predict([crop])
        product, confidence, _ = client.classify(crop)
        assert product == result.product
        alike.append(confidence == pytest.approx(result.confidence, abs=0.05))
    # The library resizes in 8 bits and the graph in floats, so a crop at a threshold may get another turn or look.
    assert alike.count(False) <= 2


def test_the_file_stands_alone_and_names_no_local_path(model, shop):
    onnx.checker.check_model(model)
    assert not any(os.fsencode(path) in model.read_bytes() for path in (shop, ROOT, sys.prefix))


def test_files_that_are_not_our_model(model):
    whole = onnx.load(model)
    model.write_bytes(model.read_bytes()[:5000])
    with pytest.raises(UserError, match="cut short"):
        Classifier(model)
    for metadata, message in (({}, "not one that retail-uda made"), ({"retail_uda": '{"format": 99}'}, "Upgrade")):
        onnx.helper.set_model_props(whole, metadata)
        onnx.save(whole, model)
        with pytest.raises(UserError, match=message):
            Classifier(model)


def test_evaluate_matches_by_name_and_reports_by_level(cli, model, shop, tmp_path):
    shutil.copytree(shop / "test", tmp_path / "test", ignore=shutil.ignore_patterns("007"))
    (tmp_path / "test" / "hard" / "milk" / "broken.jpg").write_bytes(b"")
    scores = json.loads(cli("evaluate", model, tmp_path / "test", "--json", "--report", tmp_path / "report.html"))
    assert (scores["images"], scores["skipped"], list(scores["levels"])) == (45, 1, ["easy", "medium", "hard"])
    assert scores["levels"]["easy"]["accuracy"] >= 0.9 and 0 < scores["coverage"] <= 1
    page = (tmp_path / "report.html").read_text()
    assert "&lt;img src=x" in page and HOSTILE_NAME not in page and "://" not in page


def test_predict_prints_a_line_for_each_photo_and_fails_after_a_bad_one(model, shop):
    done = command("predict", model, "nothing.jpg", shop / "test" / "easy" / "007", "--json", check=False)
    bad, *good = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, set(bad), len(good)) == (1, {"path", "error"}, 5) and "runs on" in done.stderr
    assert set(good[0]) >= {"path", "product", "confidence", "status", "candidates", "model"}


def test_a_worse_model_is_caught_even_on_one_product(cli, model, shop):
    old = Evaluation(
        [Outcome(product, product, path=f"{product}{n}") for product in "ab" for n in range(20)], [], "old"
    )
    slip = replace(old, outcomes=[replace(old.outcomes[0], product="b"), *old.outcomes[1:]])
    assert not compare(slip, old)["worse"]
    broken, mended = (replace(old, outcomes=[replace(o, product=said) for o in old.outcomes]) for said in "ab")
    assert (compare(broken, mended)["worse"], compare(broken, mended)["worse_products"]) == (True, ["b"])
    assert "Not worse than" in cli("evaluate", model, shop / "test", "--against", model)


def test_labelled_crops_recalibrate_this_model(classifier, model, shop):
    evaluation = evaluate(classifier, shop / "test")
    with pytest.raises(UserError, match="No threshold"):
        recalibrate(classifier, evaluation, 0.999)
    threshold = recalibrate(classifier, evaluation, 0.9)
    after = evaluate(Classifier(model), shop / "test").scores
    assert Classifier(model).info.calibration.accept == threshold
    assert after["precision"] >= 0.9 and after["coverage"] >= evaluation.scores["coverage"]
    assert classifier.info.calibration.floor <= threshold < 0.9
