"""Review and check, on the minute run."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from export.client import Client
from retail_uda import Classifier, UserError
from retail_uda.export import export, exporter
from retail_uda.photos.reading import read_photo
from retail_uda.recognition.gallery import NOBODY
from retail_uda.runs.folder import RunFolder
from retail_uda.runs.inputs import open_photos
from tests.helpers import HOSTILE_NAME, PRODUCTS, save, sure_crop


@pytest.fixture
def own_run(run, tmp_path):
    return shutil.copytree(run, tmp_path / "runs" / "first")


def truth_of(photo):
    return [*PRODUCTS][int(Path(photo).name[0])]


def test_every_crop_is_in_one_question_and_answers_hold_at_once_until_undone(cli, own_run, shop, tmp_path):
    model = own_run / "model.onnx"
    lines = [json.loads(line) for line in cli("review", model, "--json").splitlines()]
    assert sorted(photo for line in lines for photo in line["photos"]) == sorted(map(str, (shop / "crops").iterdir()))
    watching, [first, second, *_] = Classifier(model), lines
    photos = [first["photos"][0], second["photos"][0]]
    before = watching.predict(photos)
    other = next(product for product in ("007", "milk") if product != before[0].product)
    (tmp_path / "answers.csv").write_text(f"Monday\nProduct;Group\n{other};{first['group']}\n;{second['group']}\n")
    said = cli("review", model, "--answers", tmp_path / "answers.csv")
    assert "Answered 2 questions. Taken as none of ours, for want of a product: 1." in said
    assert len(watching.review.questions()) == len(lines) - 2 == watching.review.progress().left
    gallery = watching.info.gallery
    owners = [gallery.owners[gallery.groups.index(line["group"])] for line in (first, second)]
    assert owners == [watching.info.products.index(other), NOBODY] and watching.predict(photos)[0] != before[0]
    assert watching.predict(photos)[1].status != "accepted"
    cli("products", model, "--undo")
    assert watching.predict(photos) == before and len(watching.review.questions()) == len(lines)


def test_true_answers_raise_the_share_rung_up_reach_the_bare_client_and_feed_the_next_run(
    own_run, shop, train, monkeypatch
):
    classifier, crops = Classifier(own_run / "model.onnx"), sorted((shop / "crops").iterdir())
    # By first looks, since what a random teacher seconds differs from one processor to the next.
    before, questions = classifier.predict(crops, quick=True), classifier.review.questions()
    classifier.review.answer({question.group: truth_of(question.photos[0]) for question in questions})
    after, progress = classifier.predict(crops, quick=True), classifier.review.progress()
    accepted = [sum(result.status == "accepted" for result in results) for results in (before, after)]
    assert accepted[1] > accepted[0] and progress.now > progress.before and progress.left == 0

    monkeypatch.setattr(exporter, "build_graph", lambda _: None)  # The same graph, and quicker.
    monkeypatch.setattr(exporter, "with_teacher", lambda *_: onnx.load(classifier.path))
    export(own_run, folded := own_run.with_name("folded.onnx"))
    client = Client(str(folded))
    statuses = [client.classify(np.asarray(read_photo(crop)))[2] for crop in crops]
    assert np.mean(np.array(statuses) == [result.status for result in classifier.predict(crops)]) >= 0.9

    later = train("runs/second", from_run=own_run, steps=0, **{"machine.cache": own_run.with_name("cache")})
    data, _ = open_photos_of(later)
    answered = {photo: truth_of(question.photos[0]) for question in questions for photo in question.photos}
    assert [data.products[label] for label in data.staff_labels] == [answered[str(crop)] for crop in crops]


def open_photos_of(run):
    folder = RunFolder(run)
    folder.hands.parent.mkdir()
    np.savez(folder.hands)
    return open_photos(folder.read_record(), folder)


def test_mistakes_in_the_answers_change_nothing(cli, own_run, tmp_path):
    classifier = Classifier(own_run / "model.onnx")
    for table, message in (
        ("group,answer\n", "needs the columns"),
        ("group,product,Product\n{0},007,milk\n", "once each"),
        ("group,product\n", "no answers"),
        ("group,product\nnone,007\n", "no group 'none'"),
        ("group,product\n,007\n", "Line 2 .* no group"),
        ("group,product\n{0},7\n", "no product '7'.* zeros of '007'"),
        ("group,product\n{0},7.04091E+12\n", "lost its digits"),
        ("group,product\n{0},007\n{0},milk\n", "Line 3 .* second"),
    ):
        (tmp_path / "answers.csv").write_text(table.format(classifier.review.questions(1)[0].group))
        with pytest.raises(SystemExit, match=message):
            cli("review", own_run / "model.onnx", "--answers", tmp_path / "answers.csv")
    assert classifier.products.history() == []


def test_a_lone_model_says_what_reviewing_needs(classifier, run):
    with pytest.raises(UserError, match=r"copy its groups\.json"):
        classifier.review.questions()
    shutil.copy(run / "groups.json", classifier.path.parent)
    assert classifier.review.questions()


def test_the_stores_page_names_products_as_text_beside_their_crops(run):
    page = (run / "report.html").read_text()
    assert "will be rung up" in page and "Bond biscuits" in page and "&lt;img src=x" in page
    assert HOSTILE_NAME not in page and "://" not in page
    assert page.index("cannot be told apart") < page.index("match nothing") < page.index("Products with crops")
    for anchor, count in re.findall(r'href="#(.*?)">.*?: (\d+)', page):
        assert f'<h2 id="{anchor}">' in page and int(count) > 0
    assert "Products with crops</a>: 4" in page and "Products without crops: none" in page
    assert re.search(r'title="\d-\d.jpg, of the group g\w+"', page)
    assert page.count('class="catalogue"') >= 4 and page.count('class="rung"') >= 10


def test_check(cli, classifier, tmp_path):
    crop = sure_crop(classifier, "007")
    verdicts = [classifier.check([crop], product=product).verdict for product in PRODUCTS]
    assert verdicts[0] == "match" and "match" not in verdicts[1:] and "mismatch" in verdicts
    assert classifier.check([np.zeros_like(crop)], product="007").verdict == "unsure"
    line = json.loads(cli("check", classifier.path, "--product", "007", save(crop, tmp_path / "a.png"), "--json"))
    assert (line["verdict"], line["seen"]["name"]) == ("match", "Bond biscuits")
    with pytest.raises(UserError, match="no product 'typo'"):
        classifier.check([crop], product="typo")
