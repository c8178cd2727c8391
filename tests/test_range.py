"""Changing the range: the history, the checks at enrolment, stores' lists and `sync`."""

import json
import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import onnx
import pytest

from retail_uda import Classifier, UserError
from retail_uda.cli.options import parse
from retail_uda.cli.predict import Options as PredictOptions
from retail_uda.cli.train import read_settings
from retail_uda.demo.packs import draw_pack
from retail_uda.demo.store import catalogue_photo
from retail_uda.export.details import set_info
from retail_uda.photos.folders import read_labelled
from retail_uda.photos.reading import to_jpeg
from retail_uda.recognition.enrol_checks import DoubtfulEnrolment
from retail_uda.recognition.gallery import FOR_THE_TEACHER, NOBODY, Gallery
from tests.helpers import NEW_PACK, PRODUCTS, crops_of, save, sure_crop

NEW = crops_of(NEW_PACK, 3)


def on_sale(classifier):
    return {product.product for product in classifier.products.list()}


def test_a_removed_product_outlives_the_enrolment_of_its_look_alike(classifier):
    classifier.enrol("A", NEW, confirm=True)
    classifier.products.remove("A")
    classifier.enrol("B", crops_of(NEW_PACK, 2, seed=1))
    assert (classifier.products.get("A").removed, len(classifier.products.photos("A"))) == (True, 3)
    assert "accepted" not in {result.status for result in classifier.predict(NEW) if result.product == "B"}
    classifier.products.restore("A")
    assert "A" in {result.product for result in classifier.predict(NEW)}


def test_undo_steps_back_and_keeps_later_changes(classifier):
    products = classifier.products
    products.enrol("JU-100/1L", NEW, name="Juice", barcode="42", price="1.99", confirm=True)
    products.rename("007", "First")
    products.rename("007", "Second")
    first, *rest = products.photos("JU-100/1L")
    products.delete_photo("JU-100/1L", first.name)
    assert products.photos("JU-100/1L") == rest and products.get("JU-100/1L").enrolled_photos == 2
    assert [products.undo().undoes for _ in range(2)] == [4, 3]
    assert products.get("007").name == "First" and products.photo("JU-100/1L", first.name)[:2] == b"\xff\xd8"
    with pytest.raises(UserError, match="undone already"):
        products.undo(3)
    undone = products.undo(1)
    assert on_sale(classifier) == set(PRODUCTS) and products.get("007").name == "First"
    products.undo(undone.number)
    assert products.get("JU-100/1L").details == {"barcode": "42", "price": "1.99"}
    assert [change.number for change in products.history() if change.undone] == [undone.number, 4, 3]
    products.rename("007", "Third")
    with pytest.raises(UserError, match="Later changes have replaced"):
        products.undo(2)


def test_corrections_can_be_withdrawn_and_brought_back(classifier):
    shop, products = classifier.shop, classifier.products
    products.enrol("JU-100/1L", NEW[:1])
    save(NEW[1], shop.labelled / "milk" / "by hand.jpg")
    name = shop.correct("JU-100/1L", to_jpeg(NEW[2]))
    assert shop.corrections().products == read_labelled(shop.labelled).products == ["JU-100/1L", "milk"]
    products.delete_photo("milk", "by hand.jpg")
    assert shop.corrections().products == read_labelled(shop.labelled).products == ["JU-100/1L"]
    products.undo(), products.undo()
    assert shop.corrections().paths == read_labelled(shop.labelled).paths == [str(shop.labelled / "milk/by hand.jpg")]
    assert shop.correction_path("JU-100/1L", name).exists()


def test_crop_labels_are_one_change(classifier):
    classifier.shop.label_crops({"a1": "milk", "b2": ""}, "Reviewed")
    classifier.products.label_crops({"a1": "007"}, "Reviewed again")
    assert classifier.info.crop_labels == classifier.shop.read().crop_labels == {"a1": "007", "b2": ""}
    classifier.products.undo()
    assert classifier.info.crop_labels == {"a1": "milk", "b2": ""}
    classifier.products.undo()
    assert classifier.info.crop_labels == {}


@pytest.mark.parametrize(
    ("product", "details", "existing", "offer"),
    [
        ("milk", {}, "milk", "restore"),
        ("new", {"barcode": "12345678905"}, "007", "add"),
        ("012345678905", {}, "007", "add"),
        ("new", {"name": "bond  BISCUITS"}, "007", "add"),
        ("new", {"name": "우유"}, "우유", "add"),
    ],
)
def test_an_enrolment_that_is_another_product_is_refused(classifier, product, details, existing, offer):
    classifier.products.remove("milk")
    with pytest.raises(DoubtfulEnrolment) as doubt:
        classifier.enrol(product, NEW[:1], **details)
    assert (doubt.value.existing, doubt.value.offer, len(classifier.products.history())) == (existing, offer, 1)
    classifier.enrol(product, NEW[:1], **details, confirm=True)
    assert product in on_sale(classifier)


def test_photos_of_another_product_or_of_nothing_are_refused(classifier):
    known = sure_crop(classifier, "우유")
    for product, photos in (("007", [known]), ("twin", [known] * 3)):
        with pytest.raises(DoubtfulEnrolment, match="the till sees '우유'"):
            classifier.enrol(product, photos)
    grain = np.random.default_rng(0).normal(0, 8, (240, 320, 3))
    counter = (np.linspace(60, 190, 320)[:, None] + grain).astype(np.uint8)
    with pytest.raises(DoubtfulEnrolment, match="Photo 2 shows no product"):
        classifier.enrol("new", [NEW[0], counter])
    assert not classifier.shop.folder.exists()
    classifier.enrol("우유", [known])


def test_a_patterned_counter_is_refused_only_where_the_student_and_the_teacher_agree(classifier, monkeypatch):
    def enrol(photo, **likeness_to_non_products):
        """A random teacher knows no wood, so these are the figures of a real model."""
        for look, likeness in likeness_to_non_products.items():

            def similarities(gallery, embeddings, likeness=likeness):
                return np.where(gallery.owners == NOBODY, likeness, 0.08) + 0 * embeddings[..., :1]

            monkeypatch.setattr(Gallery, f"{look}_similarities", similarities)
        classifier.enrol("new", [photo])

    wood, packshot, blurred_product = NEW
    with pytest.raises(DoubtfulEnrolment, match="Photo 1 shows no product"):
        enrol(wood, student=0.35, teacher=0.47)
    enrol(packshot, student=0.4, teacher=0.21)
    enrol(blurred_product, student=0.12, teacher=0.47)
    assert classifier.products.get("new").enrolled_photos == 2


def test_a_confirmed_enrolment_moves_the_photos_from_a_mistyped_id(classifier):
    classifier.enrol("tpyo", NEW[:2])
    with pytest.raises(DoubtfulEnrolment, match="enrolled as 'tpyo'"):
        classifier.enrol("typo", NEW[:2])
    classifier.enrol("typo", NEW[:2], confirm=True)
    assert classifier.info.products[4:] == ["typo"]
    classifier.products.undo()
    assert classifier.info.products[4:] == ["tpyo"]


def test_a_stores_range_is_a_stored_list(cli, classifier, model, tmp_path):
    milk = sure_crop(classifier, "milk")
    (tmp_path / "own.txt").write_text("007\n우유\nnot yet\n", "utf-8")
    (tmp_path / "north.csv").write_text("SKU;Stock\nmilk;4\n")
    cli("products", model, "--range", tmp_path / "north.csv", "--store", "north")
    north = classifier.products.range_of("north")
    assert [candidate.product for candidate in classifier.predict([milk], only=north)[0].candidates] == ["milk"]
    assert "milk\tnot stocked" in cli("products", model, "--range", tmp_path / "own.txt")
    assert classifier.predict([milk])[0].status == "unknown"
    classifier.enrol("new", NEW[:1])
    assert classifier.products.range_of() == {"007", "우유", "not yet", "new"}
    cli("products", model, "--whole-range")
    assert classifier.predict([milk])[0].product == "milk" and "not stocked" not in cli("products", model)
    with pytest.raises(UserError, match="There are: 'north'"):
        classifier.products.range_of("nroth")


def test_the_command_line_removes_both_shows_the_history_and_undoes(cli, classifier, model):
    with pytest.raises(SystemExit, match="no product 'typo'"):
        cli("products", model, "--rename", "007", "A", "--remove", "typo")
    cli("products", "--remove", "007", "--remove", "milk", model, "--rename", "007", "A", "--rename", "milk", "B")
    assert on_sale(classifier) == {"Café au lait", "우유"}
    history = [json.loads(line)["summary"] for line in cli("products", model, "--history", "--json").splitlines()]
    assert history == ["Removed '007', 'milk'", "Renamed 'milk' to 'B'", "Renamed '007' to 'A'"]
    cli("products", model, "--undo", 1)
    assert cli("products", model, "--undo").splitlines()[::2] == ["007\ttrained\tBond biscuits", "milk\ttrained\tB"]


def test_no_flag_drops_a_repeated_value():
    words = ["model.onnx", "a.jpg", "--only", "1", "2", "--json", "--only=3", "--json"]
    assert parse(PredictOptions, "predict", words).only == ("1", "2", "3")
    assert read_settings(["--columns.keep", "a", "--columns.keep", "b"]).columns.keep == ("a", "b")
    for flag in ("--seed", "--workers", "--from", "--nvc.weight"):
        with pytest.raises(UserError, match=f"{flag} is given twice"):
            read_settings([flag, "1", flag, "2"])


def test_sync_takes_a_weeks_changes_and_leaves_staffs_alone(cli, classifier, model, shop, tmp_path):
    products, catalogue = classifier.products, shutil.copytree(shop / "catalogue", tmp_path / "catalogue")
    assert cli("sync", model, catalogue) == "Nothing has changed.\n"
    products.enrol("own", crops_of(NEW_PACK + 1, 1))
    products.rename("007", "Staff's name")
    products.remove("우유")
    shutil.move(catalogue / "milk", tmp_path)
    save(catalogue_photo(draw_pack(NEW_PACK)), catalogue / "0042" / "front.png")
    (catalogue / "products.csv").write_text("id,name,barcode,Price,cost\n007,Bond biscuits,1,2.49,1\n0042,Oats,2,3,1\n")
    said = cli("sync", model, catalogue)
    assert "added\t0042\ndropped\tmilk\n" in said and "Price: '' to '2.49'" in said and "change 4" in said
    assert on_sale(classifier) == {"007", "Café au lait", "own", "0042"}
    assert (products.get("007").name, products.get("0042").details) == ("Staff's name", {"barcode": "2", "Price": "3"})
    assert classifier.predict([catalogue / "0042" / "front.png"])[0].name == "Oats"
    assert products.sync(catalogue).change is None

    table = tmp_path / "table" / "week.csv"
    table.parent.mkdir()
    table.write_text("id,name,price\n007,Bond II,2.99\nmilk,,1\n0042,Oats,3\nCafé au lait,,\nbare,,\n", "utf-8")
    synced = products.sync(table)
    assert (synced.restored, synced.without_photo, synced.dropped) == (["milk"], ["bare"], [])
    assert (products.get("007").name, products.get("007").details["Price"]) == ("Bond II", "2.99")
    products.undo(), products.undo()
    assert on_sale(classifier) == {"007", "Café au lait", "milk", "own"}
    assert products.get("007").details == {"barcode": "0012345678905"}


def test_synced_photos_count_as_a_catalogues_and_staffs_as_the_cameras(classifier, model, shop, tmp_path):
    catalogue, known = shutil.copytree(shop / "catalogue", tmp_path / "catalogue"), len(classifier.info.gallery.owners)
    for name, pack in {"front": NEW_PACK, "back": NEW_PACK + 1}.items():
        save(catalogue_photo(draw_pack(pack)), catalogue / "0042" / f"{name}.png")
    classifier.products.sync(catalogue)
    synced = classifier.info.gallery
    assert synced.bars[known:].tolist() == [FOR_THE_TEACHER] * 2
    assert synced.catalogue_shift.shape == (synced.width,) and synced.teacher_saw_scenes

    classifier.enrol("by staff", [catalogue / "0042" / "front.png"], confirm=True)
    classifier.products.undo()
    shutil.rmtree(classifier.shop.cache)
    for again in (classifier, Classifier(model)):
        np.testing.assert_allclose(again.info.gallery.prototypes, synced.prototypes, atol=1e-5)
    classifier.enrol("0042", NEW, confirm=True)
    assert len(bars := classifier.info.gallery.bars[known:]) == 3 and bars.tolist().count(FOR_THE_TEACHER) == 2


@pytest.mark.parametrize(("has_shift", "saw_scenes", "looks"), [(True, True, 9), (True, False, 1), (False, False, 3)])
def test_a_sync_shows_the_teacher_what_training_did(model, shop, tmp_path, has_shift, saw_scenes, looks):
    """A stored model may know nothing of its catalogue's views."""
    stored, info = onnx.load(model), Classifier(model).info
    shift = info.gallery.catalogue_shift if has_shift else None
    set_info(stored, replace(info, gallery=replace(info.gallery, catalogue_shift=shift, teacher_saw_scenes=saw_scenes)))
    onnx.save(stored, model)
    catalogue, classifier = shutil.copytree(shop / "catalogue", tmp_path / "catalogue"), Classifier(model)
    save(catalogue_photo(draw_pack(NEW_PACK)), catalogue / "0042" / "front.png")
    runtime = classifier.live.runtime
    with mock.patch.object(runtime, "teacher", wraps=runtime.teacher) as teacher:
        classifier.products.sync(catalogue)
    assert [len(call.args[0]) for call in teacher.call_args_list] == [looks]
    assert (classifier.info.gallery.bars[-1] == FOR_THE_TEACHER) == has_shift


def test_sync_refuses_to_drop_most_of_the_range(classifier, tmp_path):
    (tmp_path / "part.csv").write_text("id,price\n007,1\n")
    with pytest.raises(UserError, match="lacks most of the products"):
        classifier.products.sync(tmp_path / "part.csv")
    assert len(classifier.products.sync(tmp_path / "part.csv", confirm=True).dropped) == 3
    assert on_sale(Classifier(classifier.path)) == {"007"}


def test_removed_and_dropped_products_are_scored_by_whether_they_are_refused(cli, classifier, model, shop, tmp_path):
    older = shutil.copy(model, tmp_path / "older.onnx")
    Classifier(older).enrol("gone", crops_of(NEW_PACK, 2))
    test = shutil.copytree(shop / "test" / "easy", tmp_path / "test")
    save(sure_crop(classifier, "007"), test / "gone" / "rung up.png")
    classifier.products.remove("milk")
    scores = json.loads(cli("evaluate", model, test, "--against", older, "--json"))
    assert set(scores["products"]) == set(scores["against"]["products"]) == {"007", "Café au lait", "우유"}
    assert (scores["images"], scores["against"]["dropped"]) == (15, ["gone", "milk"]) and scores["precision"] < 1
    assert scores["off_sale"]["products"]["gone"] == {"images": 1, "unknown": 0, "unsure": 0, "accepted": 1}
    assert scores["off_sale"]["products"]["milk"]["accepted"] == 0
    assert "1 of their 6 photos are RUNG UP" in cli("evaluate", model, test, "--against", older)
