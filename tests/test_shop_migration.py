"""A shop folder of format 1, as a release wrote it."""

import json
import shutil
import time
from dataclasses import replace
from pathlib import Path

from retail_uda import Classifier
from retail_uda.export.details import update_details
from retail_uda.runs.folder import RunFolder
from retail_uda.shop.decisions import Decision
from tests.test_stored_formats import stored  # noqa: F401  # It unpacks the archive for each test.


def test_the_shop_is_migrated_by_its_first_change():
    [folder] = Path().glob("shop-*")
    index = json.loads((folder / "shop.json").read_text())
    watching = Classifier("finished/model.onnx")
    index["accept"] = {watching.info.id: 0.123}
    (folder / "shop.json").write_text(json.dumps(index))
    for place in ("labelled/007/a.jpg", "collected/b.jpg"):
        (folder / place).parent.mkdir(parents=True)
        shutil.copy("enrolled.png", folder / place)
    before = watching.products.list(removed=True)
    Classifier("finished/model.onnx").products.restore("milk")
    assert json.loads((folder / "shop.format-1.json").read_text()) == index
    assert json.loads((folder / "shop.json").read_text()) == {"format": 2}
    assert not watching.products.get("milk").removed
    products = Classifier("finished/model.onnx").products
    products.undo()
    assert products.list(removed=True) == before and watching.info.calibration.accept == 0.123
    assert [photo.name for photo in products.photos("007")] == ["a.jpg"] and (folder / "collected/b.jpg").exists()


def test_a_till_that_may_not_write_reads_the_shop(monkeypatch):
    def read_only(*_, **__):
        raise PermissionError

    before = sorted(Path().rglob("*"))
    monkeypatch.setattr(Path, "mkdir", read_only)  # Every write begins with it, and root ignores a folder's mode.
    till = Classifier("finished/model.onnx")
    assert [product.name for product in till.products.list()] == ["Biscuits", "Oats"]
    assert till.predict(["enrolled.png"])[0].product == "0042"
    assert sorted(Path().rglob("*")) == before


def test_a_price_change_on_the_model_keeps_its_threshold():
    run = RunFolder(Path("finished"))
    Classifier(run.model).products.set_threshold(0.321)
    run.write_record(replace(run.read_record(), decisions=[Decision("detail", "007", "price", "9", time.time())]))
    update_details(run)
    info = Classifier(run.model).info
    assert (info.details["007"]["price"], info.calibration.accept) == ("9", 0.321)
