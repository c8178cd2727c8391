"""Files that a release wrote must open in every later one. Never make an archive again: add a migration.

Each holds a finished and an unfinished run of a minute random network on drawn photos, and their shop.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from export.client import Client
from retail_uda import Classifier, UserError, pipeline
from retail_uda.config.recipes import OUR_RECIPE
from retail_uda.export import export
from retail_uda.photos.reading import read_photo
from retail_uda.runs.folder import RunFolder

each_format = pytest.mark.parametrize("stored", [1, 2], indirect=True)


@pytest.fixture(autouse=True)
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"format-{getattr(request, 'param', 1)}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def assert_answers_as_then(model):
    Path("none").mkdir(exist_ok=True)
    for photo, (product, confidence) in json.loads(Path("answers.json").read_text()).items():
        [result] = Classifier(model, shop="none").predict([photo])
        assert (result.product, result.confidence) == (product, pytest.approx(confidence, abs=0.02))


@each_format
def test_the_model_file():
    assert_answers_as_then("finished/model.onnx")
    for photo, (product, _) in json.loads(Path("answers.json").read_text()).items():
        assert Client("finished/model.onnx").classify(np.asarray(read_photo(photo)))[0] == product


@each_format
def test_the_finished_checkpoint():
    export(Path("finished"), Path("again.onnx"), fold=False)
    assert_answers_as_then("again.onnx")


@each_format
def test_the_unfinished_checkpoint(monkeypatch):
    monkeypatch.setattr(pipeline, "export", lambda *_, **__: None)
    run = RunFolder(Path("unfinished"))
    assert run.read_checkpoint().step == 2
    pipeline.train(run.read_record().settings)
    assert run.read_checkpoint().step == 4


@each_format
def test_the_shop():
    classifier = Classifier("finished/model.onnx")
    assert [(product.product, product.name) for product in classifier.products.list()] == [
        ("007", "Biscuits"),
        ("0042", "Oats"),
    ]
    assert classifier.predict(["enrolled.png"])[0].product == "0042"


def test_the_command_that_began_a_format_1_run_resumes_it_under_todays_defaults(monkeypatch):
    monkeypatch.setattr(pipeline, "export", lambda *_, **__: None)
    run = RunFolder(Path("unfinished"))
    pipeline.train(run.read_record().settings.changed({name: OUR_RECIPE[name] for name in ("teacher", "model.frozen")}))
    assert run.read_checkpoint().step == 4 and run.read_record().settings.teacher == "none"


@pytest.mark.parametrize("stored", [2], indirect=True)
def test_answers_and_history():
    classifier = Classifier("finished/model.onnx")
    assert classifier.review.progress().answered == 1 and classifier.products.undo().undoes == 4
    assert classifier.review.progress().answered == 0


def test_a_later_format_is_refused():
    for path in (next(Path().glob("shop-*/shop.json")), Path("unfinished/run.json")):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    for opening in (lambda: Classifier("finished/model.onnx"), RunFolder(Path("unfinished")).read_record):
        with pytest.raises(UserError, match="Upgrade retail-uda"):
            opening()
