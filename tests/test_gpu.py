import numpy as np
import pytest
import torch

from retail_uda import Classifier
from retail_uda.export import export
from retail_uda.labelling.teacher import Teacher
from retail_uda.recognition.gallery import unit
from retail_uda.runs.folder import RunFolder
from tests.helpers import metrics_of

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("method", [None, "sdat+nvc", "ssrt+mixup+vat"])
def test_training_with_compilation_recomputation_and_loader_processes(train, method, precision):
    if precision == "bf16" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("needs a GPU with bf16")
    machine = {"precision": precision, "compile": "on", "recompute": "on", "workers": 2}
    run = train(method=method, steps=80, **{f"machine.{name}": value for name, value in machine.items()})
    assert RunFolder(run).read_record().machine["device"] == "cuda"
    assert metrics_of(run)[-1]["loss/source"] < metrics_of(run)[0]["loss/source"]


@pytest.mark.parametrize(
    ("device", "precision"), [("cuda", "fp32"), ("cuda", "fp16"), ("tensorrt", "fp32"), ("tensorrt", "fp16")]
)
def test_a_gpu_answers_as_the_cpu_does(run, shop, tmp_path, device, precision, monkeypatch):
    if device == "tensorrt":
        pytest.importorskip("tensorrt_libs", reason="needs retail-uda[tensorrt]")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    export(run, tmp_path / "model.onnx", precision, portable=device == "tensorrt")
    assert_answers_alike(Classifier(run / "model.onnx", "cpu"), Classifier(tmp_path / "model.onnx", device), shop)


def test_an_int8_student_runs_on_cuda(vit_run, shop, tmp_path):
    export(vit_run, small := tmp_path / "model.onnx", "int8")
    assert_answers_alike(Classifier(small, "cpu"), Classifier(small, "cuda"), shop)


def test_the_teacher_sees_on_cuda_what_it_sees_on_the_cpu(run, tmp_path):
    pictures = list(np.random.default_rng(0).integers(256, size=(70, 56, 56, 3), dtype=np.uint8))
    on_cpu, on_gpu = (Teacher(run / "teacher.onnx", tmp_path, [], 1, gpu) for gpu in (None, 0))
    assert on_gpu.on_gpu
    assert (unit(on_cpu.glance(pictures)) * unit(on_gpu.glance(pictures))).sum(axis=1).min() > 0.999


def assert_answers_alike(on_cpu, on_gpu, shop):
    expected, found = (own.predict(sorted((shop / "crops").iterdir())) for own in (on_cpu, on_gpu))
    assert [result.confidence for result in found] == pytest.approx([own.confidence for own in expected], abs=0.05)
