import pytest

from retail_uda import Classifier
from retail_uda.export import export
from retail_uda.runs.folder import RunFolder
from tests.helpers import metrics_of

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("method", [None, "sdat+nvc", "ssrt+mixup+vat"])
def test_training_in_bf16_with_compilation_recomputation_and_loader_processes(train, method):
    machine = {"machine.precision": "bf16", "machine.compile": "on", "machine.recompute": "on", "machine.workers": 2}
    run = train(method=method, steps=80, **machine)
    assert RunFolder(run).read_record().machine["device"] == "cuda"
    assert metrics_of(run)[-1]["loss/source"] < metrics_of(run)[0]["loss/source"]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_cuda_answers_as_the_cpu_does(run, shop, tmp_path, precision):
    export(run, tmp_path / "model.onnx", precision)
    photos = sorted((shop / "crops").iterdir())
    on_cpu, on_gpu = (
        Classifier(run / "model.onnx", "cpu").predict(photos),
        Classifier(tmp_path / "model.onnx", "cuda").predict(photos),
    )
    assert [result.confidence for result in on_gpu] == pytest.approx([result.confidence for result in on_cpu], abs=0.05)
