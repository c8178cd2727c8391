"""GPUs and Windows, through stand-ins that behave as the libraries' own source says."""

import json
import os
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from packaging.requirements import Requirement

from retail_uda import Classifier, UserError, files
from retail_uda.cli.options import ModelOptions
from retail_uda.config.settings import Machine
from retail_uda.export import export
from retail_uda.labelling.teacher import Teacher
from retail_uda.recognition import devices
from retail_uda.recognition.devices import CPU, CUDA, TENSORRT
from retail_uda.shell import shell_line, split_words
from retail_uda.training.distributed import DistributedContext
from tests.helpers import NO_ARTWORK, ROOT, crops_of

CROPS = crops_of(0, 3)


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """A driver, and sessions that claim to be on its GPU and compute on the CPU. Its fields say what goes wrong."""
    gpu = SimpleNamespace(version=13_000, libraries=True, failure=None, lacks="MatMulIntegerToFloat", batches=[])
    real = onnxruntime.InferenceSession

    class Session:
        def __init__(self, source, options, providers, **how):
            gpu.options = dict(providers[:-1])
            self.cpu, self.providers = real(source, options, [CPU], **how), [*gpu.options, CPU]
            self.run = self.cpu.run

        def get_providers(self):
            return self.providers if gpu.libraries else [CPU]

        def get_provider_graph_assignment_info(self):
            nodes = [node for part in self.cpu.get_provider_graph_assignment_info() for node in part.get_nodes()]
            places = [CPU if node.op_type in (gpu.lacks, "Shape") else self.providers[0] for node in nodes]
            return [SimpleNamespace(ep_name=at, get_nodes=[node].copy) for node, at in zip(nodes, places, strict=True)]

        def io_binding(self):
            binding = self.cpu.io_binding()
            bind_input, bind_output = binding.bind_cpu_input, binding.bind_output
            binding.bind_output = lambda name, device: bind_output(name, {"cuda": "cpu"}[device])
            binding.bind_cpu_input = lambda name, own: gpu.batches.extend(own.shape[:1]) or bind_input(name, own)
            return binding

        def run_with_iobinding(self, binding):
            if gpu.failure:
                raise RuntimeError(gpu.failure)
            self.cpu.run_with_iobinding(binding)

    def session(source, options, providers, **how):
        return (real if providers == [CPU] else Session)(source, options, providers, **how)

    driver = SimpleNamespace(cuInit=lambda _: 0, cuDriverGetVersion=lambda place: place.__setitem__(0, gpu.version))
    monkeypatch.setattr(devices, "_driver", lambda: driver)
    monkeypatch.setattr(devices, "_load_libraries", devices._load_libraries.__wrapped__)
    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [TENSORRT, CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: gpu.libraries or print("Failed to load libcublas.so.13"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return gpu


def test_without_a_gpu_auto_is_quiet_and_cuda_is_an_error(model, caplog):
    assert Classifier(model).device == "cpu" and "CUDA" not in caplog.text
    with pytest.raises(UserError, match=r"CUDA does not work here: .*NVIDIA driver"):
        Classifier(model, "cuda")


def test_the_default_file_runs_on_cuda_with_its_teacher(gpu, model):
    on_gpu, on_cpu = Classifier(model), Classifier(model, "cpu")
    assert on_gpu.device == "cuda"
    assert [result.product for result in on_gpu.predict(CROPS)] == [result.product for result in on_cpu.predict(CROPS)]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"libraries": False}, "retail-uda[cuda]"),
        ({"version": 12_040}, "is for CUDA 12.4"),
        ({"failure": "CUDA failure 209: no kernel image is available\nat line 5"}, "no kernel image is available'."),
        ({"lacks": "MatMul"}, "no kernel for this file's MatMul"),
    ],
)
def test_a_fault_of_the_gpu_is_named_and_auto_takes_the_cpu(gpu, fault, reason, model, caplog):
    vars(gpu).update(fault)
    assert Classifier(model).device == "cpu" and reason in caplog.text
    with pytest.raises(UserError) as refusal:
        Classifier(model, "cuda")
    assert reason in str(refusal.value) and "cut short" not in str(refusal.value)


def test_a_fault_of_the_file_is_not_blamed_on_the_gpu(gpu, model):
    model.write_bytes(model.read_bytes()[:5000])
    with pytest.raises(UserError, match=r"^'.*cut short"):
        Classifier(model, "cuda")


def test_missing_libraries_leave_the_json_clean(gpu, cli, model, shop):
    gpu.libraries = False
    assert json.loads(cli("predict", model, shop / "crops" / "0-0.jpg", "--json"))["product"]


def test_predict_fills_the_gpus_batch(gpu, cli, model, shop, monkeypatch):
    opened = Classifier(model)
    monkeypatch.setattr(ModelOptions, "classifier", lambda _: opened)
    gpu.batches.clear()
    assert cli("predict", model, shop / "crops", shop / "crops").count("\n") == 80
    assert gpu.batches[0] == max(gpu.batches) == 64


def test_fp16_is_checked_on_the_gpu_where_there_is_one(gpu, vit_run, tmp_path, caplog):
    with caplog.at_level("INFO", "retail_uda"):
        export(vit_run, tmp_path / "half.onnx", "fp16")
    assert "fp16 on cuda agrees with fp32" in caplog.text


def test_a_gpu_that_fails_later_gives_a_message(gpu, model):
    classifier = Classifier(model)
    gpu.failure = "out of memory"
    with pytest.raises(OSError, match="GPU failed with 'out of memory'"):
        classifier.predict(CROPS)


def test_tensorrt_takes_a_portable_file_and_keeps_its_engine(gpu, portable, model, tmp_path):
    with pytest.raises(UserError, match="Export the run with --portable"):
        Classifier(model, "tensorrt")
    classifier = Classifier(portable, "tensorrt")
    assert (classifier.device, list(gpu.options)) == ("tensorrt", [TENSORRT, CUDA])
    assert Path(gpu.options[TENSORRT]["trt_engine_cache_path"]).parent == tmp_path / "retail-uda" / "tensorrt"
    assert classifier.predict(CROPS)[0].product == "007"


@pytest.mark.parametrize(
    ("launcher", "given", "expected"),
    [("bf16", "auto", "bf16"), ("fp16", "auto", "fp16"), ("no", "auto", "fp32"), ("no", "bf16", "bf16")],
)
def test_the_launchers_precision_is_followed(launcher, given, expected, monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", launcher)
    assert DistributedContext(Machine(precision=given)).precision == expected


@pytest.mark.parametrize(("has_bf16", "expected"), [(True, "bf16"), (False, "fp16")])
def test_a_gpu_without_bf16_trains_in_fp16(has_bf16, expected, monkeypatch):
    context = DistributedContext(Machine())
    context.on_gpu = True
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: has_bf16 or including_emulation)
    assert context._best_precision() == expected


def test_folders_on_different_drives(train, few_views, tmp_path, monkeypatch):
    def across_drives(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    monkeypatch.setattr(files, "os", SimpleNamespace(**vars(os) | {"path": SimpleNamespace(**vars(os.path))}))
    files.os.path.relpath = across_drives
    record = json.loads(
        (train(steps=0, **{"machine.cache": tmp_path / "cache"}, **NO_ARTWORK) / "run.json").read_text()
    )
    assert Path(record["shop"]).parent == tmp_path and Path(record["caches"]["source"]).parent == tmp_path / "cache"


@pytest.mark.parametrize(("refusals", "content"), [(3, b"new"), (1000, b"old")])
def test_a_file_that_windows_holds_is_replaced_once_it_is_free(refusals, content, tmp_path, monkeypatch):
    (path := tmp_path / "model.onnx").write_bytes(b"old")
    held, replace, errors = PermissionError(13, "Access is denied"), os.replace, []
    held.winerror = 5

    def refusing(*paths):
        if len(errors) < refusals:
            errors.append(held)
            raise held
        replace(*paths)

    monkeypatch.setattr(os, "replace", refusing)
    monkeypatch.setattr(files.time, "sleep", lambda _: None)
    if content == b"new":
        files.write_bytes(path, b"new")
    else:
        with pytest.raises(OSError, match=r"has this file open.*model\.onnx"):
            files.write_bytes(path, b"new")
    assert path.read_bytes() == content and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("system", "machine", "wheel"),
    [
        ("linux", "x86_64", "onnxruntime-gpu"),
        ("linux", "aarch64", "onnxruntime-gpu"),
        ("win32", "AMD64", "onnxruntime-gpu"),
        ("win32", "ARM64", "onnxruntime"),
        ("darwin", "arm64", "onnxruntime"),
        ("darwin", "x86_64", "onnxruntime"),
    ],
)
def test_each_platform_gets_one_onnxruntime(system, machine, wheel):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wheels = [Requirement(line) for line in listed if line.startswith("onnxruntime")]
    platform = {"sys_platform": system, "platform_machine": machine}
    assert [own.name for own in wheels if own.marker.evaluate(platform)] == [wheel]


def test_a_command_is_quoted_for_the_users_shell(monkeypatch):
    words = ["--source", r"C:\Shop\catalogue", r"D:\R&D crops", "Bob's $5"]
    assert split_words(shell_line(words)) == words
    monkeypatch.setattr(sys, "platform", "win32")
    assert shell_line(words) == r"""--source C:\Shop\catalogue "D:\R&D crops" 'Bob''s $5'"""
    assert split_words(r'--hands C:\hands --backbone "D:\my weights"')[1::2] == [r"C:\hands", r"D:\my weights"]


def test_the_teacher_takes_the_trainings_gpu_in_batches_or_says_why_not(gpu, run, tmp_path, caplog):
    pictures = np.random.default_rng(0).integers(256, size=(70, 56, 56, 3), dtype=np.uint8)
    on_cpu, on_gpu = (Teacher(run / "teacher.onnx", tmp_path / str(own), [], 1, own) for own in (None, 1))
    assert on_gpu.on_gpu and not on_cpu.on_gpu and gpu.options[CUDA]["device_id"] == "1"
    expected = on_cpu.descriptors(pictures.__getitem__, 70, "")
    np.testing.assert_allclose(on_gpu.descriptors(pictures.__getitem__, 70, ""), expected, atol=0.05)
    gpu.libraries = False
    assert not Teacher(run / "teacher.onnx", tmp_path, [], 1, 0).on_gpu and "libraries did not load" in caplog.text
