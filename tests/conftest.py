import logging
import os
import shutil

import pytest
import torch
from hypothesis import HealthCheck, settings

from retail_uda import Classifier, pipeline
from retail_uda.cli import main
from retail_uda.export import export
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
def shop(tmp_path_factory):
    return write_shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="session")
def given(shop):
    """What every minute run is given."""
    backbone = write_backbone(shop / "vit.safetensors")
    return {"source": shop / "catalogue", "target": shop / "crops", "backbone": str(backbone), "machine.workers": 0}


@pytest.fixture(scope="session")
def run(given, shop, tmp_path_factory):
    """A finished run of the default recipe, with a random teacher, which knows the four products well."""
    out = tmp_path_factory.mktemp("runs") / "run"
    learning = {"steps": 300, "optimizer.backbone_share": 0.3, "optimizer.layer_decay": 1, "model.frozen": 0}
    encoders = {"backbone": str(write_cnn(shop / "cnn")), "model.side": 64}
    encoders["teacher"] = str(write_backbone(shop / "teacher.safetensors", width=128, patch=4))
    # A random teacher vouches for little, so staff have labelled some crops.
    labelled = tmp_path_factory.mktemp("labelled")
    for number, (product, pack) in enumerate(PRODUCTS.items()):
        for shot, crop in enumerate(crops_of(pack, 15, seed=200 + number)):
            save(crop, labelled / product / f"{shot}.jpg")
    photos = {"test": shop / "test", "labelled": labelled}
    pipeline.train(minute_settings(out=out, evaluations=2, **given | photos | encoders | learning))
    return out


@pytest.fixture(scope="session")
def vit_run(given, tmp_path_factory):
    """An untrained run whose student is a ViT, without a teacher."""
    return pipeline.train(minute_settings(out=tmp_path_factory.mktemp("vit") / "run", steps=0, **given)).parent


@pytest.fixture(scope="session")
def portable(run, tmp_path_factory):
    export(run, path := tmp_path_factory.mktemp("portable") / "model.onnx", fold=False, portable=True)
    return path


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
def cli(capsys):
    """Run a command in this process, and return what it printed."""

    def call(*arguments):
        capsys.readouterr()
        main([str(argument) for argument in arguments])
        return capsys.readouterr().out

    yield call
    log = logging.getLogger("retail_uda")
    log.handlers, log.propagate = [], True
