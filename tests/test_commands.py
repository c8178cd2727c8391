"""The commands that no other file covers, and the docs' own."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from functools import partial
from importlib import import_module

import numpy as np
import pytest
from PIL import Image

from retail_uda.cli import COMMANDS
from retail_uda.cli.options import parse
from retail_uda.cli.train import read_settings
from retail_uda.demo import store
from retail_uda.photos.folders import read_labelled
from retail_uda.photos.reading import read_square
from retail_uda.photos.synthesis.hands import drawn_hands, load_hands
from retail_uda.photos.synthesis.levels import Degrader
from retail_uda.runs.inputs import check_settings
from tests.helpers import ROOT, save

WITHOUT_TRAIN_EXTRA = """
import sys
class Absent:
    def find_spec(name, *_):
        if name in ("torch", "timm", "onnx", "accelerate"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent)
from retail_uda.cli import main
main()
"""


def test_synthesize_writes_a_catalogue_and_a_sheet(cli, shop, tmp_path):
    cli("synthesize", shop / "catalogue", "--out", tmp_path / "out", "--levels", "E", "MP")
    assert len(read_labelled(tmp_path / "out" / "photos")) == 8
    assert Image.open(tmp_path / "out" / "contact-sheet.jpg").size == (4 * 256, 2 * 256)
    with pytest.raises(SystemExit, match="new or empty folder"):
        cli("synthesize", shop / "catalogue", "--out", shop / "crops")


def test_levels_get_harder_pad_and_repeat_only_with_their_seed(shop):
    photo, degrade = read_square(shop / "catalogue" / "007" / "front.png", 128), Degrader(drawn_hands(), 128)
    views = {
        level: np.array([degrade(photo, level, np.random.default_rng(n)) for n in range(12)])
        for level in ("O", "E", "M", "H", "MP")
    }
    damage = [np.abs(views[level] - photo.astype(int)).mean() for level in "OEMH"]
    assert damage == sorted(damage) and damage[0] == 0
    assert (views["MP"].max(axis=3) == 0).mean() > 0.15
    assert np.array_equal(views["H"][3], degrade(photo, "H", np.random.default_rng(3)))
    assert not np.array_equal(views["H"][3], views["H"][4])


def test_drawn_hands_span_the_skin_tones_and_ego2hands_extras_are_left_out(tmp_path):
    tones = [hand[hand[..., 3] == 255][:, :3].mean() for hand in drawn_hands()]
    assert min(tones) < 60 and max(tones) > 170
    for name in ("seq_001.png", "seq_001_energy.png", "seq_001_vis.png"):
        save(drawn_hands()[0], tmp_path / "subject" / "001" / name)
    assert len(load_hands(tmp_path)) == 1


def test_analyze(cli, run, tmp_path):
    cli("analyze", run, "--out", tmp_path, "--photos", 60)
    assert {path.stem for path in tmp_path.glob("*.png")} == {"tsne", "attention", "robustness", "curves"}
    found, scores = (
        json.loads((tmp_path / "analysis.json").read_text()),
        json.loads((run / "report.json").read_text())["scores"],
    )
    assert found["accuracy"] == scores["test"]["accuracy"] and found["chance"] == 0.25
    assert 0 <= found["levels"]["hard"]["negative_confidence"] <= 1


def test_demo_runs_the_real_pipeline(cli, shop, few_views, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "draw_store", partial(store.draw_store, products=4, crops=6, tests=3))
    backbone = shop / "cnn" / "model.safetensors"
    printed = cli("demo", "--out", tmp_path, "--no-app", "--minutes", 0.01, "--backbone", backbone)
    assert "synthetic" in printed and re.search(r"^hard +12 ", printed, re.MULTILINE)


def test_without_the_train_extra_predict_works_and_train_says_what_to_install(model, shop):
    def plain(*arguments):
        return subprocess.run([sys.executable, "-c", WITHOUT_TRAIN_EXTRA, *arguments], capture_output=True, text=True)

    assert plain("predict", model, shop / "crops").stdout.count("\n") == 40
    assert "retail-uda[train]" in plain("train", "--source", "a", "--out", "b").stderr


@pytest.mark.parametrize(
    "arguments", ["", "fly", "predict no.onnx a.jpg", "predict", "train --stepz 3", "export nowhere --out a.onnx"]
)
def test_a_mistake_gives_a_message_and_a_failing_exit(cli, arguments):
    with pytest.raises(SystemExit) as stopped:
        cli(*arguments.split())
    assert stopped.value.code


@pytest.mark.parametrize("words", [*(f"{name} --help" for name in COMMANDS), "train --help-all"])
def test_each_help_has_an_example_that_parses_and_no_python_in_it(words, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    name, asking = words.split()
    with pytest.raises(SystemExit):
        import_module(f"retail_uda.cli.{name}").main([asking])
    shown = capsys.readouterr().out
    assert "{None" not in shown
    assert_parses(name, shlex.split(re.search(f"Examples?: +retail-uda {name}(.*)", shown)[1]))


@pytest.mark.parametrize(("words", "frozen", "batch"), [([], 0.4, 16), (["--method", "ssrt"], 0.0, 32)])
def test_the_long_help_shows_the_defaults_of_the_recipe(words, frozen, batch, capsys):
    with pytest.raises(SystemExit):
        read_settings(["--help-all", *words])
    shown = re.sub(r"[│\s]+", " ", capsys.readouterr().out)
    assert f"do not learn. (default: {frozen})" in shown and f"GPUs together. (default: {batch})" in shown


def assert_parses(name, words):
    if name == "train":
        check_settings(read_settings([word.replace("$method", "sdat") for word in words]))
    else:
        parse(import_module(f"retail_uda.cli.{name}").Options, name, words)


def test_entry_points():
    for package in ("app", "export"):
        done = subprocess.run(
            [sys.executable, "-m", package, "--help"], cwd=ROOT, capture_output=True, text=True, check=True
        )
        assert f"retail-uda {package}" in done.stdout


def documented_commands():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "app" / "README.md", ROOT / "export" / "README.md"]
    text = "\n".join(page.read_text() for page in pages).replace("\\\n", " ")
    lines = re.findall(r"^\s*(?:\w+=\S+ )?(?:retail-uda|accelerate launch .*-m retail_uda) (.*)$", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def test_the_docs_commands_parse_and_the_quick_ones_run(cli, run, shop, tmp_path, monkeypatch):
    commands = documented_commands()
    assert {words[0] for words in commands} == set(COMMANDS)
    (tmp_path / "runs" / "first").mkdir(parents=True)
    places = {f"runs/first/{path.name}": path for path in run.iterdir()} | {"old.onnx": run / "model.onnx"}
    places |= {name: shop / name for name in ("catalogue", "crops", "test")}
    places |= {name: shop / "crops" / f"0-{n}.jpg" for n, name in enumerate(("photo.jpg", "front.jpg", "back.jpg"))}
    for name, path in places.items():
        (shutil.copytree if path.is_dir() else shutil.copy)(path, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    for name, *words in commands:
        if name in ("predict", "evaluate", "enrol", "products", "synthesize") and "$" not in "".join(words):
            assert cli(name, *words)
        else:
            assert_parses(name, words)


def test_the_wheel_holds_the_package_alone_with_its_page(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "*.onnx", "*.safetensors"))
    build = "from setuptools import build_meta; print(build_meta.build_wheel('..'))"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    wanted = [
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / "retail_uda").rglob("*.*")
        if "__pycache__" not in path.parts
    ]
    assert {name for name in names if ".dist-info" not in name} == set(wanted)
