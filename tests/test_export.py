"""Lower precisions, the portable file, and the checks before a file is written."""

import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image

from export.client import Client
from retail_uda import Classifier, UserError
from retail_uda.export import export
from retail_uda.export.portable import make_portable
from retail_uda.recognition.runtime import Runtime
from retail_uda.runs.folder import RunFolder
from tests.helpers import PRODUCTS, crops_of

CROPS = [crop for pack in PRODUCTS.values() for crop in crops_of(pack, 5, seed=50)]
SIZES = [(64, 64), (100, 61), (20, 25), (640, 480)]


def graphs_of(path):
    graph = onnx.load(path).graph
    return [graph, *(branch.g for node in graph.node if node.op_type == "If" for branch in node.attribute)]


def resized(size):
    return np.asarray(Image.fromarray(CROPS[0]).resize(size))


@pytest.mark.parametrize(("precision", "portable"), [("fp16", True), ("int8", False)])
def test_lower_precision_agrees_and_does_not_depend_on_the_batch(precision, portable, vit_run, tmp_path):
    export(vit_run, tmp_path / "small.onnx", precision, portable=portable)
    whole, small = Classifier(vit_run / "model.onnx"), Classifier(tmp_path / "small.onnx")
    together = small.predict(CROPS)
    # Among products that all score near nothing, rounding picks the first.
    named = [pair for pair in zip(together, whole.predict(CROPS), strict=True) if pair[1].status != "unknown"]
    assert named and all(ours.product == exact.product for ours, exact in named)
    alone = [small.predict([crop])[0].confidence for crop in CROPS]
    assert [result.confidence for result in together] == pytest.approx(alone, abs=1e-4)
    assert (tmp_path / "small.onnx").stat().st_size < (vit_run / "model.onnx").stat().st_size


def test_what_overflows_only_in_real_fp16_is_refused(vit_run, tmp_path, monkeypatch):
    """The same function, whose values pass 65,504 on their way. onnxruntime computes it in fp32 on a CPU."""
    finished = RunFolder(vit_run).read_finished()
    block = finished.network.encoder.backbone.blocks[0]
    with torch.no_grad():
        block.norm2.weight *= 50_000
        block.mlp.fc1.weight /= 50_000
    monkeypatch.setattr(RunFolder, "read_finished", lambda _: finished)
    with pytest.raises(UserError, match="rounded as on a GPU, overflows"):
        export(vit_run, tmp_path / "half.onnx", "fp16")


@pytest.mark.parametrize(("precision", "message"), [("fp32", "differs from torch"), ("int8", "real loss")])
def test_an_export_that_differs_leaves_the_old_file(precision, message, run, model, monkeypatch):
    before, runs = model.read_bytes(), Runtime.run
    monkeypatch.setattr(Runtime, "run", lambda self, squares, *rest: runs(self, [255 - one for one in squares], *rest))
    with pytest.raises(UserError, match=message):
        export(run, model, precision)
    assert model.read_bytes() == before and list(model.parent.iterdir()) == [model]


def test_the_int8_teacher_has_standard_operators_and_on_a_cpu_the_runs_own_results(run):
    assert {node.domain for graph in graphs_of(run / "model.onnx") for node in graph.node} == {""}
    own = onnxruntime.InferenceSession(run / "teacher.onnx", providers=["CPUExecutionProvider"])
    [expected] = own.run(None, {"image": np.stack(CROPS[:3])})
    assert np.array_equal(Runtime(run / "model.onnx", "cpu").teacher(CROPS[:3]), expected)


def test_the_portable_file_has_nothing_that_tensorrt_refuses(portable):
    onnx.checker.check_model(portable, full_check=True)
    assert [(opset.domain, opset.version) for opset in onnx.load(portable).opset_import] == [("", 20)]
    _, *branches = graphs = graphs_of(portable)
    nodes = [node for graph in graphs for node in graph.node]
    assert [node.op_type for node in nodes if "image" in node.input] == ["Cast"]
    assert not {node.op_type for node in nodes} & {"Resize", "Attention", "QuantizeLinear", "DequantizeLinear"}
    assert len({branch.output[0].type.tensor_type.shape.dim[1].dim_value for branch in branches}) == 1


def test_the_portable_file_sees_photos_of_any_size_as_the_usual_one_does(portable, run):
    usual, plain = Runtime(run / "model.onnx", "cpu"), Runtime(portable, "cpu")
    for photo in map(resized, SIZES):
        assert plain.student([photo])[0] == pytest.approx(usual.student([photo])[0], abs=1e-4)
        [rounded], [exact] = usual.teacher([photo]), plain.teacher([photo])
        assert np.linalg.norm(rounded - exact) < 0.03 * np.linalg.norm(exact)
    ours, theirs = (Classifier(path).predict(CROPS) for path in (portable, run / "model.onnx"))
    assert [result.product for result in ours] == [result.product for result in theirs]


def test_the_bare_client_reads_a_portable_file(portable, run):
    usual, plain = Client(str(run / "model.onnx")), Client(str(portable))
    assert [plain.classify(crop)[0] for crop in CROPS] == [usual.classify(crop)[0] for crop in CROPS]


def test_the_portable_bilinear_resize_is_torchs():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 23]>
        resize (float[1, 3, H, W] image) => (float[1, 3, 8, 8] small) <int64[4] sizes = {1, 3, 8, 8}> {
            small = Resize<antialias = 1, mode = "linear">(image, , , sizes)
        }""")
    session, images = onnxruntime.InferenceSession(make_portable(model, 8).SerializeToString()), torch.rand(1, 3, 30, 5)
    expected = torch.nn.functional.interpolate(images, (8, 8), mode="bilinear", antialias=True)
    assert session.run(None, {"image": images.numpy()})[0] == pytest.approx(expected.numpy(), abs=1e-5)


def test_openvino_runs_the_portable_file(portable, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino_telemetry", None)  # Else importing it calls home.
    import openvino

    compiled = openvino.Core().compile_model(portable, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    for size, second_look in zip(SIZES, (False, True) * 2, strict=True):
        photos = [resized(size), 255 - resized(size)]
        [expected] = Runtime(portable, "cpu").run(photos, ["embedding"], second_look)
        found = compiled({"image": np.stack(photos), "second_look": np.array(second_look)})["embedding"]
        assert found == pytest.approx(expected, abs=1e-3)


def test_there_is_no_portable_int8(cli, run, tmp_path):
    with pytest.raises(SystemExit, match="fp32 or fp16"):
        cli("export", run, "--out", tmp_path / "a.onnx", "--portable", "--precision", "int8")
