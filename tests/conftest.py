import logging
import os
import shutil

import pytest
import torch
from filelock import FileLock
from hypothesis import HealthCheck, settings

from retail_uda import Classifier, pipeline
from retail_uda.cli import main
from retail_uda.export import export
from retail_uda.labelling import sightings
from tests.helpers import PRODUCTS, crops_of, minute_settings, save, write_backbone, write_cnn, write_shop

settings.register_profile(
    "quick", derandomize=True, max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_configure(config):
    """A GPU's sums depend on their order, and many tests demand equal weights. So only `pytest -m gpu` sees it."""
    if config.option.markexpr != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device, and `make gpu`")


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Minute networks gain nothing from more, and every process then rounds alike."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        torch.set_num_threads(1)
        yield


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """A folder that `make` fills, and that the test processes of one session share. Tests only read it."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def find(name, make):
        folder, finished = shared / "made-once" / name, shared / f"{name}.finished"
        with FileLock(shared / f"{name}.lock"):
            if not finished.exists():
                folder.mkdir(parents=True, exist_ok=True)
                make(folder)
                finished.touch()
        return folder

    return find


@pytest.fixture(scope="session")
def shop(made_once):
    def write(folder):
        write_shop(folder)
        write_backbone(folder / "vit.safetensors")
        write_backbone(folder / "teacher.safetensors", width=128, patch=4)
        write_cnn(folder / "cnn")

    return made_once("shop", write)


@pytest.fixture(scope="session")
def given(shop):
    """What every minute run is given."""
    backbone = str(shop / "vit.safetensors")
    return {"source": shop / "catalogue", "target": shop / "crops", "backbone": backbone, "machine.workers": 0}


@pytest.fixture(scope="session")
def run(given, shop, made_once):
    """A finished run of the default recipe, with a random teacher, which knows the four products well."""
    learning = {"steps": 300, "optimizer.backbone_share": 0.3, "optimizer.layer_decay": 1, "model.frozen": 0}
    encoders = {"backbone": str(shop / "cnn" / "model.safetensors"), "model.side": 64}
    encoders["teacher"] = str(shop / "teacher.safetensors")

    def label(folder):
        """A random teacher vouches for little, so staff have labelled some crops."""
        for number, (product, pack) in enumerate(PRODUCTS.items()):
            for shot, crop in enumerate(crops_of(pack, 15, seed=200 + number)):
                save(crop, folder / product / f"{shot}.jpg")

    def train(folder):
        photos = {"test": shop / "test", "labelled": made_once("labelled", label)}
        pipeline.train(minute_settings(out=folder / "run", evaluations=2, **given | photos | encoders | learning))

    return made_once("runs", train) / "run"


@pytest.fixture(scope="session")
def vit_run(given, made_once):
    """An untrained run whose student is a ViT, without a teacher."""
    return (
        made_once("vit", lambda folder: pipeline.train(minute_settings(out=folder / "run", steps=0, **given))) / "run"
    )


@pytest.fixture(scope="session")
def portable(run, made_once):
    return (
        made_once("portable", lambda folder: export(run, folder / "model.onnx", fold=False, portable=True))
        / "model.onnx"
    )


@pytest.fixture
def model(run, tmp_path):
    """A lone copy of the model, so that each test has a shop of its own."""
    (tmp_path / "till").mkdir()
    return shutil.copy(run / "model.onnx", tmp_path / "till" / "model.onnx")


@pytest.fixture
def classifier(model):
    return Classifier(model)


@pytest.fixture
def train(given, tmp_path, monkeypatch):
    """Train in this process, without the export, which takes longer than the run."""
    monkeypatch.setattr(pipeline, "export", lambda *_, **__: None)

    def start(name="run", **changes):
        pipeline.train(minute_settings(**{"out": tmp_path / name, "steps": 4} | given | changes))
        return tmp_path / name

    return start


@pytest.fixture
def few_views(monkeypatch):
    """For tests of a run that do not ask how well it labels and calibrates. Painting is half of such a run's time."""
    for name, count in {"_MOST_ROUNDS": 4, "_STUDENTS_NON_PRODUCTS": 24, "_TEACHERS_NON_PRODUCTS": 24}.items():
        monkeypatch.setattr(sightings, name, count)


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and return what it printed."""

    def call(*arguments):
        capsys.readouterr()
        main([str(argument) for argument in arguments])
        return capsys.readouterr().out

    yield call
    log = logging.getLogger("retail_uda")
    log.handlers, log.propagate = [], True
