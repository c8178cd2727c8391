"""Each benchmark on a small tree of its true layout, and the table script."""

import csv
import shutil

import numpy as np
import pytest

from benchmarks import table
from retail_uda import UserError
from retail_uda.photos.public_sets import BENCHMARKS, read_task
from tests.helpers import flags, metrics_of, save

LAYOUTS = {
    "office31": ("A:W", ["amazon/images", "webcam/images"]),
    "officehome": ("Ar:Rw", ["Art", "Real_World"]),
    "visda": (None, ["train", "validation"]),
    "domainnet": ("clipart:skt", ["clipart", "sketch"]),
    "retail71": (
        None,
        [f"retail71/{mix}/{split}" for mix in ("0", "02") for split in ("train", "validation")]
        + [f"test/{level}/validation" for level in "123"],
    ),
}


def write_tree(root, name):
    classes, rng = [f"{number + 1:03}" for number in range(BENCHMARKS[name].classes)], np.random.default_rng(0)
    for folder in LAYOUTS[name][1]:
        for label in classes:
            save(rng.integers(256, size=(8, 8, 3), dtype=np.uint8), root / folder / label / "a.jpg")
        (root / folder / "category.txt").write_text("whatever")
        if folder.startswith("test/"):
            (root / folder).with_name("train").mkdir()
        if name == "domainnet":
            lines = [f"{folder}/{label}/a.jpg {number}\n" for number, label in enumerate(classes)]
            (root / f"{folder}_train.txt").write_text("".join(lines))
            (root / f"{folder}_test.txt").write_text("".join(lines[:100]))
    return root


@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_layout_is_read_and_a_missing_one_explained(name, tmp_path):
    task, classes = LAYOUTS[name][0], BENCHMARKS[name].classes
    with pytest.raises(UserError, match=r"should lie in .* Get it from https://"):
        read_task(name, tmp_path, task)
    found = read_task(name, write_tree(tmp_path, name), task)
    assert (len(found.source), len(found.target), found.target.products) == (classes, classes, [])
    assert len(found.scored["test"]) == {"domainnet": 100, "retail71": 3 * 71}.get(name, classes)


def test_domainnet_scores_a_class_that_its_training_list_lacks(tmp_path):
    listed = write_tree(tmp_path, "domainnet") / "clipart_train.txt"
    lines = listed.read_text().splitlines(keepends=True)
    for lacking in (50, 327):
        listed.write_text("".join(lines[:lacking] + lines[lacking + 1 :]))
        found = read_task("domainnet", tmp_path, "clp:skt")
        assert (len(found.source), len(found.scored["test"])) == (344, 100)
    listed.write_text("".join(lines[:300]))
    with pytest.raises(UserError, match="300 classes, not 345"):
        read_task("domainnet", tmp_path, "clp:skt")


def test_an_incomplete_set_or_a_wrong_task_is_refused(tmp_path):
    shutil.rmtree(write_tree(tmp_path, "office31") / "webcam" / "images" / "005")
    with pytest.raises(UserError, match="lacks the classes '005'"):
        read_task("office31", tmp_path, "A:W")
    with pytest.raises(UserError, match="'A:D'"):
        read_task("office31", tmp_path, "A:A")


def test_retail71_takes_the_shipped_mix_and_scores_by_level(train, tmp_path):
    root = write_tree(tmp_path / "data", "retail71")
    assert "/02/train/" in read_task("retail71", root, None, ("O", "M")).source.paths[0]
    run = train(
        source=None,
        target=None,
        benchmark="retail71",
        root=root,
        method="sdat+rs",
        evaluations=1,
        **{"views.levels": ("O", "M")},
    )
    last = metrics_of(run)[-1]
    assert (list(last["test"]["levels"]), last["validation"]["images"]) == (["easy", "medium", "hard"], 71)


def test_the_oracle_is_chosen_on_validation_where_there_is_one():
    entries = [
        {"test": {"accuracy": test}, "validation": {"accuracy": valid}}
        for test, valid in ((0.9, 0.1), (0.6, 0.8), (0.5, 0.7))
    ]
    assert table.last_and_oracle(entries, "accuracy") == (0.5, 0.6)
    assert table.last_and_oracle([{"test": entry["test"]} for entry in entries], "accuracy") == (0.5, 0.9)


def test_the_table_runs_a_cell_once_and_marks_what_is_published(given, tmp_path, capsys):
    root, extra = write_tree(tmp_path / "data", "visda"), flags(backbone=given["backbone"], steps=2, evaluations=2)

    def run_table():
        table.main("visda", root, tmp_path / "out", methods=["sdat+nvc"], seeds=[0], flags=" ".join(extra))
        [checkpoint] = (tmp_path / "out").rglob("checkpoint.safetensors")
        return checkpoint.stat().st_mtime_ns

    assert run_table() == run_table()
    assert "published" in capsys.readouterr().out
    row, _ = csv.DictReader((tmp_path / "out" / "visda.csv").read_text("utf-8-sig").splitlines())
    assert (row["published (ViT-base)"], row["seeds"]) == ("91.4", "1") and float(row["oracle"]) >= float(
        row["last step"]
    )
