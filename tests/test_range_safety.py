"""Damage, moved folders, new models and slow work: none of them may lose a change or ring up the wrong product."""

import os
import shutil
import sqlite3
import threading

import onnx
import pytest

from retail_uda import Classifier, UserError, pipeline
from retail_uda.export import export, exporter
from retail_uda.files import write_bytes
from retail_uda.recognition import embeddings
from retail_uda.runs.folder import RunFolder
from tests.helpers import NEW_PACK, crops_of, sure_crop

NEW = crops_of(NEW_PACK, 2)


@pytest.fixture
def changed(classifier):
    classifier.enrol("new", NEW, name="Oats")
    classifier.products.remove("milk")
    return classifier


@pytest.fixture
def office(given, run, train, shop, tmp_path):
    """A finished run with a catalogue and a shop of its own, and the settings that made it."""
    settings = {"source": shutil.copytree(shop / "catalogue", tmp_path / "catalogue"), "steps": 0, "target": None}
    folder = train("runs/first", **settings)
    shutil.copy(run / "model.onnx", folder)
    Classifier(folder / "model.onnx").products.remove("milk")
    return folder, settings


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-100])


def zero(path):
    path.write_bytes(bytes(path.stat().st_size))


def zero_the_list_of_changes(path):
    content = path.read_bytes()
    path.write_bytes(content[:8192] + bytes(4096) + content[12288:])


@pytest.mark.parametrize("damage", [cut_short, zero, zero_the_list_of_changes, os.remove])
def test_a_damaged_database_serves_its_last_good_range_until_repaired(cli, changed, model, damage):
    before = changed.predict(NEW), changed.products.list(removed=True)
    damage(changed.shop.folder / "shop.sqlite")
    for till in (changed, Classifier(model)):
        assert (till.predict(NEW), till.products.list(removed=True)) == before
        assert "last good copy is in use" in till.products.problems()[0]
    with pytest.raises(UserError, match="--repair"):
        changed.products.restore("milk")
    with pytest.raises(SystemExit, match="1"):
        cli("products", model, "--check")
    assert cli("products", model, "--repair", "--check") == "All is well.\n"
    assert changed.products.problems() == [] and changed.products.undo().undoes == 2


def test_with_no_good_copy_nothing_is_rung_up_until_the_shop_begins_afresh(changed, model):
    crop = sure_crop(changed, "우유")
    for path in changed.shop.folder.glob("*.sqlite"):
        zero(path)
    assert changed.predict([crop])[0].status == "accepted" and changed.products.get("milk").removed
    restarted = Classifier(model)
    assert restarted.predict([crop])[0].status == "unsure" and "backup" in restarted.products.problems()[0]
    assert "the model's again" in restarted.products.repair()[0]
    assert restarted.predict([crop])[0].status == "accepted" and restarted.products.problems() == []
    assert len([*(changed.shop.folder / "enrolled").iterdir()]) == 2


def test_a_damaged_cache_is_made_again(changed, model):
    for path in changed.shop.cache.rglob("*.f32"):
        zero(path)
    assert Classifier(model).predict(NEW) == changed.predict(NEW)


def test_a_new_network_with_the_same_teacher_does_not_ask_it_about_enrolled_photos(changed, model, monkeypatch):
    shutil.rmtree(changed.shop.cache / changed.info.network_id)
    monkeypatch.delattr(embeddings, "teachers_descriptor")
    assert Classifier(model).predict(NEW) == changed.predict(NEW)


def test_a_lost_photo_is_reported_and_repaired(changed, model, run, tmp_path):
    path = changed.shop.photo_path(changed.products.photos("new")[0].name)
    kept = shutil.move(path, tmp_path)
    assert Classifier(model).predict(NEW) == changed.predict(NEW)
    shutil.rmtree(changed.shop.cache)
    till = Classifier(model)
    assert till.predict(NEW)[1].product == "new" and "'new' are missing" in till.products.problems()[0]
    with pytest.raises(UserError, match="Nothing was written"):
        export(run, tmp_path / "shipped.onnx", shop=till.shop.folder)
    assert "Enrol new ones" in till.products.repair()[0]
    assert changed.products.problems() == [] and changed.products.get("new").enrolled_photos == 1
    shutil.move(kept, path)
    till.products.undo()
    assert till.products.get("new").enrolled_photos == 2


def test_a_database_of_a_later_release_is_refused(changed, model):
    sqlite3.connect(changed.shop.folder / "shop.sqlite").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(UserError, match="Upgrade retail-uda"):
        Classifier(model)


def test_abandoned_partial_files_are_cleaned_up(tmp_path):
    old, writing, others = (tmp_path / f".{name}.partial" for name in ("a" * 32, "b" * 32, "notes"))
    for path in (old, writing, others):
        path.touch()
    for path in (old, others):
        os.utime(path, (0, 0))
    write_bytes(tmp_path / "file", b"")
    assert [path.exists() for path in (old, writing, others)] == [False, True, True]


def test_nothing_is_accepted_while_photos_are_embedded_in_the_background(changed, model, monkeypatch):
    crop, go, embed = sure_crop(changed, "007"), threading.Event(), embeddings.students_embedding
    shutil.rmtree(changed.shop.cache)
    monkeypatch.setattr(embeddings, "students_embedding", lambda *given: go.wait(20) and embed(*given))
    till = Classifier(model, wait=False)
    try:
        assert till.predict([crop])[0].status == "unsure" and "still being taken in" in till.products.problems()[0]
        till.products.remove("007")
        assert till.predict([crop])[0].status == "unknown"
    finally:
        go.set()
    for thread in threading.enumerate():
        if thread.name == "range":
            thread.join()
    assert till.predict(NEW) == changed.predict(NEW) and till.products.problems() == []


def test_another_till_takes_an_edit_without_embedding(changed, model, monkeypatch):
    till = Classifier(model)
    changed.enrol("new", crops_of(NEW_PACK, 1, seed=1))
    changed.enrol("newer", crops_of(NEW_PACK + 1, 1))
    monkeypatch.delattr(embeddings, "students_embedding")
    assert till.predict(NEW) == changed.predict(NEW) and till.info.products[4:] == ["new", "newer"]


def test_the_later_decision_holds(classifier, run, tmp_path, monkeypatch):
    # The same file, and quicker.
    monkeypatch.setattr(exporter, "build_graph", lambda _: None)
    monkeypatch.setattr(exporter, "with_teacher", lambda *_: onnx.load(run / "model.onnx"))
    head = Classifier(shutil.copy(run / "model.onnx", tmp_path))
    milk = sure_crop(classifier, "milk")
    classifier.products.remove("milk", "우유")
    classifier.products.restore("milk")
    classifier.products.rename("007", "The till's")
    head.products.rename("007", "Head office's")
    head.products.remove("milk", "Café au lait")
    head.products.label_crops({"a1": "007", "b2": ""}, "Reviewed")
    classifier.enrol("milk", [milk])
    classifier.products.label_crops({"a1": "milk"}, "Reviewed")
    export(run, shipped := classifier.path.with_name("shipped.onnx"), shop=head.shop.folder)
    till = Classifier(shipped, replaces=classifier)
    assert [result.status for own in (classifier, till) for result in own.predict([milk])] == ["unknown"] * 2
    assert [(product.product, product.name) for product in till.products.list()] == [("007", "Head office's")]
    assert till.info.crop_labels == {"a1": "milk", "b2": ""}
    till.products.restore("milk")
    assert not Classifier(shipped).products.get("milk").removed
    head.products.undo(2)
    assert not Classifier(shipped, shop=head.shop.folder).products.get("milk").removed


def test_a_moved_run_finds_its_shop_or_says_so(run, tmp_path):
    folder = shutil.copytree(run, tmp_path / "runs" / "first")
    Classifier(folder / "model.onnx").products.remove("milk")
    model = shutil.move(folder, tmp_path / "moved") / "model.onnx"
    assert Classifier(model).products.get("milk").removed
    renamed = Classifier(model).shop.folder.rename(tmp_path / "runs" / "renamed")
    assert Classifier(model).shop.folder == renamed
    with pytest.raises(UserError, match=r"no shop folder '.*renamd'.* are in '.*renamed'"):
        Classifier(model, shop=tmp_path / "runs" / "renamd")
    hidden = (tmp_path / "runs").rename(tmp_path / "elsewhere") / "renamed"
    with pytest.raises(UserError, match="has a shop with changes"):
        Classifier(model)
    assert Classifier(model, shop=hidden).products.get("milk").removed


def test_training_finds_the_shop_of_a_renamed_catalogue_and_takes_its_corrections(office, train, tmp_path):
    folder, settings = office
    classifier = Classifier(folder / "model.onnx")
    classifier.enrol("JU-100/1L", NEW)
    classifier.shop.correct("JU-100/1L", classifier.products.picture("JU-100/1L"))
    settings["source"] = settings["source"].rename(tmp_path / "renamed")
    with pytest.raises(UserError, match="no shop folder"):
        train("runs/second", **settings, shop=tmp_path / "shpo")
    second = RunFolder(train("runs/second", **settings, labelled=classifier.shop.labelled))
    record = second.read_record()
    assert (record.removed, [*record.shop_photos.corrections]) == (["milk"], ["JU-100/1L"])
    assert "JU-100/1L" in record.products and '"store_crops": 3' in second.report_json.read_text()


def test_a_price_change_changes_the_price_and_nothing_else(office, train, monkeypatch):
    folder, settings = office
    before = Classifier(folder / "model.onnx")
    before.enrol("new", NEW)
    before.products.rename("007", "Staff's name")
    before.products.set_threshold(0.432)
    table = settings["source"] / "products.csv"
    table.write_text("id,name,barcode,price\n007,Bond biscuits,0012345678905,2.49\n")
    monkeypatch.delattr(pipeline, "export")
    monkeypatch.delattr(embeddings, "students_embedding")
    train("runs/first", **settings)
    after = Classifier(folder / "model.onnx")
    assert after.info.details["007"] == before.info.details["007"] | {"price": "2.49"}
    assert (after.info.calibration.accept, after.info.removed) == (0.432, ["milk"]) and after.info.id != before.info.id
    assert [result.confidence for result in after.predict(NEW)] == [result.confidence for result in before.predict(NEW)]
