"""The ONNX graphs: RGB bytes of any size in, and an embedding out."""

import logging
import warnings
from collections.abc import Callable
from typing import Any

import onnx
import torch
from onnx import TensorProto, compose, helper
from torch import Tensor, nn
from torch.nn import functional

from retail_uda.config.settings import Settings
from retail_uda.models.network import Describer, Network
from retail_uda.models.readout import Readout
from retail_uda.photos.cache import SIDE
from retail_uda.photos.reading import Resample
from retail_uda.recognition.model_file import EMBEDDING, IMAGE, PROBABILITIES, SECOND_LOOK
from retail_uda.training.views import centre_crop

_OPSET = 23


class TeacherGraph(nn.Module):
    def __init__(self, teacher: Describer) -> None:
        super().__init__()
        self.teacher, self.outputs = teacher, ["descriptor"]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.teacher.descriptors(_squashed(pixels, self.teacher.side, "bicubic"))


class StudentGraph(nn.Module):
    centre: Tensor
    matrix: Tensor

    def __init__(self, network: Network, readout: Readout, settings: Settings) -> None:
        super().__init__()
        self.network, self.head_scale, self.settings = network, readout.head_scale, settings
        self.side = SIDE if settings.centre_crops else settings.model.side
        self.outputs = [EMBEDDING, PROBABILITIES] if self.head_scale else [EMBEDDING]
        for name, values in vars(readout.student).items():
            self.register_buffer(name, torch.tensor(values))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        images = _squashed(pixels, self.side, self.settings.views.resample)
        if self.settings.centre_crops:
            images = centre_crop(images, self.settings.model.side)
        descriptors = self.network.descriptors(images)
        head = [(self.network.logits_of(descriptors) * self.head_scale).softmax(1)] if self.head_scale else []
        return [functional.normalize((descriptors - self.centre) @ self.matrix), *head]


def with_teacher(student: onnx.ModelProto, teacher: onnx.ModelProto) -> onnx.ModelProto:
    """One graph that runs either encoder, as its second input says. The teacher's projection is in the metadata."""
    first = compose.add_prefix_graph(student.graph, "student/", rename_inputs=False)
    second = compose.add_prefix_graph(teacher.graph, "teacher/", rename_inputs=False)
    for branch in (first, second):
        branch.ClearField("input")  # A branch reads the outer graph's.
    graph = helper.make_graph(
        [helper.make_node("If", [SECOND_LOOK], [EMBEDDING], then_branch=second, else_branch=first)],
        "retail_uda",
        [*student.graph.input, helper.make_tensor_value_info(SECOND_LOOK, TensorProto.BOOL, [])],
        [helper.make_tensor_value_info(EMBEDDING, TensorProto.FLOAT, ["batch", "embedding_width"])],
    )
    opsets = {opset.domain: opset for opset in (*teacher.opset_import, *student.opset_import)}
    return helper.make_model(graph, opset_imports=list(opsets.values()), ir_version=student.ir_version)


def replace_nodes(graph: onnx.GraphProto, change: Callable[[onnx.NodeProto], list[onnx.NodeProto]]) -> None:
    """Put what `change` returns in each node's place, and drop all that the outputs then no longer need."""
    needed, nodes = {output.name for output in graph.output}, []
    for node in reversed([new for old in graph.node for new in change(old)]):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(reversed(nodes))
    for place in reversed(range(len(graph.initializer))):
        if graph.initializer[place].name not in needed:
            del graph.initializer[place]


def _squashed(pixels: Tensor, side: int, resample: Resample) -> Tensor:
    images = functional.interpolate(pixels.permute(0, 3, 1, 2).float(), (side, side), mode=resample, antialias=True)
    return images.clamp(0, 255) / 255


def build_graph(module: StudentGraph | TeacherGraph) -> onnx.ModelProto:
    shape = {axis: torch.export.Dim(name) for axis, name in enumerate(("batch", "height", "width"))}
    for layer in module.modules():
        if isinstance(layer, nn.Hardswish):
            layer.inplace = False  # In place it gives the same graph, and takes twice as long to trace.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # About torch's own internals.
        program = torch.onnx.export(
            module.eval(),
            (torch.zeros(2, 99, 77, 3, dtype=torch.uint8),),
            input_names=[IMAGE],
            output_names=module.outputs,
            dynamic_shapes=[shape],
            opset_version=_OPSET,
            verbose=False,
        )
    assert program
    model = program.model_proto
    graph = model.graph
    # These hold stack traces, with this machine's paths.
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return model
