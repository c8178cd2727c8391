"""Each benchmark on a small tree of its true layout, and the table."""

import csv
import shutil

import numpy as np
import pytest

from retail_uda import UserError, pipeline
from retail_uda.photos.public_sets import BENCHMARKS, read_task
from retail_uda.shell import shell_line
from retail_uda.tables.cells import Cell, Score, last_and_oracle
from retail_uda.tables.published import published
from tests.helpers import NO_ARTWORK, flags, metrics_of, save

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


def test_retail71_takes_the_shipped_mix_and_scores_by_level(train, few_views, tmp_path):
    root = write_tree(tmp_path / "data", "retail71")
    assert "/02/train/" in read_task("retail71", root, None, ("O", "M")).source.paths[0]
    run = train(
        source=None,
        target=None,
        benchmark="retail71",
        root=root,
        method="sdat+rs",
        evaluations=1,
        **{"views.levels": ("O", "M")} | NO_ARTWORK,
    )
    last = metrics_of(run)[-1]
    assert (list(last["test"]["levels"]), last["validation"]["images"]) == (["easy", "medium", "hard"], 71)


def test_the_oracle_is_chosen_on_validation_where_there_is_one():
    entries = [
        {"test": {"accuracy": test}, "validation": {"accuracy": valid}}
        for test, valid in ((0.9, 0.1), (0.6, 0.8), (0.5, 0.7))
    ]
    assert last_and_oracle(entries, "accuracy") == (0.5, 0.6)
    assert last_and_oracle([{"test": entry["test"]} for entry in entries], "accuracy") == (0.5, 0.9)


@pytest.fixture
def table(cli, tmp_path):
    def call(benchmark, *words):
        root = tmp_path / "data"
        if not root.exists():
            write_tree(root, benchmark)
        return cli("table", "--benchmark", benchmark, "--root", root, "--out", tmp_path / "out", *words)

    return call


def test_a_cell_runs_once_in_a_process_and_keeps_only_its_scores(table, given, tmp_path):
    words = ["--methods", "sdat+nvc", "--seeds", 0, "--flags"]
    words.append(shell_line(flags(backbone=given["backbone"], steps=2, evaluations=2)))
    printed = table("visda", *words)
    [cell] = (tmp_path / "out").glob("visda-*")
    scores = [100 * entry["test"]["mean_class_accuracy"] for entry in metrics_of(cell) if "test" in entry]
    assert printed.splitlines()[2:] == [
        f"| sdat+nvc | last step | {scores[1]:.1f} |",
        f"| sdat+nvc | oracle | {max(scores):.1f} |",
        "| sdat+nvc | published (ViT-base) | 91.4 |",
    ]
    assert {path.name for path in cell.glob("[!.]*")} == {"run.json", "metrics.jsonl", "tensorboard", "train.log"}
    said = (cell / "train.log").read_text()
    assert "12 classes" in said and not any(word in said for word in ("products", "store", "Calibrating", "Exporting"))
    assert table("visda", *words) == printed == (tmp_path / "out" / "visda.md").read_text()
    assert (cell / "train.log").read_text() == said


def test_our_own_recipe_is_scored_as_train_scores_it(table, train, few_views, given, tmp_path, monkeypatch):
    monkeypatch.setattr(Cell, "measure", lambda cell, _: pipeline.measure(cell.settings))
    own = {"backbone": given["backbone"], "steps": 2, "self_training.rounds": 1, **NO_ARTWORK}
    printed = table("visda", "--methods", "default", "--seeds", 0, "--csv", "--flags", shell_line(flags(**own)))
    run = train(source=None, target=None, benchmark="visda", root=tmp_path / "data", **own)
    [cell] = (tmp_path / "out").glob("visda-default-*")
    assert metrics_of(cell)[-1]["test"] == (scores := metrics_of(run)[-1]["test"])
    assert printed.splitlines()[1] == f"default,last step,{100 * scores['mean_class_accuracy']:.1f}"


def test_the_table_is_methods_by_tasks_over_seeds_and_shows_what_failed(table, tmp_path, monkeypatch):
    def score(cell):
        own = cell.settings
        last = {"A:W": 0.9, "W:A": 0.7}[own.task] + 0.02 * own.seed
        return (
            None if (own.method, own.task, own.seed, own.steps) == ("ssrt", "W:A", 1, 2) else Score(last, last + 0.01)
        )

    def fail(cell, _):
        cell.run.path.mkdir(parents=True)
        cell.log_file.write_text("Error: The loss became NaN")
        return 1

    monkeypatch.setattr(Cell, "score", score)
    monkeypatch.setattr(Cell, "measure", fail)
    monkeypatch.setattr("retail_uda.tables.table.read_task", lambda *_: None)
    words = ["--methods", "sdat", "ssrt", "--tasks", "amazon:webcam", "W:A", "--seeds", 0, 1, "--flags", "--steps 2"]
    with pytest.raises(SystemExit, match="lacks 'ssrt on W:A with seed 1'"):
        table("office31", *words)
    assert (tmp_path / "out" / "office31.md").read_text().splitlines()[:6] == [
        "| method | figure | A:W | W:A | mean |",
        "| --- | --- | --- | --- | --- |",
        "| sdat | last step | 91.0 ± 1.4 | 71.0 ± 1.4 | 81.0 ± 1.4 |",
        "| sdat | oracle | 92.0 ± 1.4 | 72.0 ± 1.4 | 82.0 ± 1.4 |",
        "| sdat | published (ViT-base) | 98.9 | 84.9 | 91.9 |",
        "| ssrt | last step | 91.0 ± 1.4 |  |  |",
    ]
    rows = list(csv.reader((tmp_path / "out" / "office31.csv").read_text("utf-8-sig").splitlines()))
    assert rows[1:3] == [["sdat", "last step", "91.0", "71.0", "81.0"], ["sdat", "last step sd", "1.4", "1.4", "1.4"]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--flags", "--seed 1"], "sets '--seed'"),
        (["--flags", "--backbone 'tiny"], "no closing quotation"),
        (["--methods", "sdat", "magic"], "no method 'magic'"),
        (["--tasks", "A:B"], "needs a --task"),
        (["--flags", "--refinement.no-safe"], "Get it from"),
    ],
)
def test_the_tables_mistakes_are_refused_before_any_run(cli, words, message, tmp_path):
    with pytest.raises(SystemExit, match=message):
        cli("table", "--benchmark", "office31", "--root", tmp_path, "--out", tmp_path / "out", *words)
    assert not (tmp_path / "out").exists()


def test_published_figures_are_found_by_size_and_never_for_part_of_a_mean():
    assert published("retail71", "vit_tiny_patch16_224", "sdat+rs+nvc", ["S:T"]) == ("tiny", 94.5)
    assert published("office31", "tiny", "ssrt", BENCHMARKS["office31"].tasks) == ("base", 93.5)
    assert published("domainnet", "base", "ssrt", ["clp:inf"]) == ("base", None)
