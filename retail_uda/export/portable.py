"""The same networks in plain operators of opset 20, which TensorRT and OpenVINO read too."""

import numpy as np
import onnx
from onnx import NodeProto, helper, inliner, numpy_helper, parser

from retail_uda.errors import UserError, name_some
from retail_uda.export.graph import replace_nodes
from retail_uda.export.int8 import dequantise
from retail_uda.recognition.model_file import IMAGE

_OPSET, _DOMAIN = 20, "portable"
# An antialiased resize is a weighted mean along each axis, and so two matrix products. The weights are Pillow's.
_RESIZE = """
Resize_MODE (images, side) => (resized) {
    rows = Constant<value_int = 2>()
    columns = Constant<value_int = 3>()
    down = portable.Weights_MODE(images, rows, side)
    across = portable.Weights_MODE(images, columns, side)
    shorter = MatMul(down, images)
    turned = Transpose<perm = [1, 0]>(across)
    resized = MatMul(shorter, turned)
}
---
Weights_MODE (images, axis, side) => (weights) {
    start = Constant<value_int = 0>()
    step = Constant<value_int = 1>()
    last = Constant<value_ints = [1]>()
    half = Constant<value_float = 0.5>()
    one = Constant<value_float = 1.0>()
    two = Constant<value_float = 2.0>()
    shape = Shape(images)
    size = Gather(shape, axis)
    old_numbers = Range(start, size, step)
    new_numbers = Range(start, side, step)
    old_edges = Cast<to = 1>(old_numbers)
    new_edges = Cast<to = 1>(new_numbers)
    old_length = Cast<to = 1>(size)
    new_length = Cast<to = 1>(side)
    scale = Div(old_length, new_length)
    reach = Max(scale, one)
    old_centres = Add(old_edges, half)
    unscaled = Add(new_edges, half)
    new_centres = Mul(unscaled, scale)
    column = Unsqueeze(new_centres, last)
    offsets = Sub(old_centres, column)
    pixels_away = Abs(offsets)
    distances = Div(pixels_away, reach)
    to_one = Sub(one, distances)
    near = Relu(to_one)
    KERNEL
    sums = ReduceSum(kernel, last)
    weights = Div(kernel, sums)
}
"""
_KERNELS = {
    "linear": "kernel = Identity(near)",
    # Keys' cubic at a = -0.5, without branches: far^2 (far - 1) / 2 + near^2 (1 - 2 near).
    "cubic": """
    to_two = Sub(two, distances)
    far = Relu(to_two)
    far_squared = Mul(far, far)
    far_factor = Sub(far, one)
    twice_outer = Mul(far_squared, far_factor)
    outer = Mul(twice_outer, half)
    near_squared = Mul(near, near)
    twice_near = Mul(two, near)
    near_factor = Sub(one, twice_near)
    inner = Mul(near_squared, near_factor)
    kernel = Add(outer, inner)
    """,
}
_ATTENTION = """
Attention (query, key, value, scale) => (mixed) {
    scaled = Mul(query, scale)
    keys = Transpose<perm = [0, 1, 3, 2]>(key)
    scores = MatMul(scaled, keys)
    weights = Softmax<axis = -1>(scores)
    mixed = MatMul(weights, value)
}
"""


def make_portable(model: onnx.ModelProto, side: int) -> onnx.ModelProto:
    """One encoder's graph, which squashes photos to `side`. It takes them as floats: see `taking_bytes`."""
    graph = dequantise(model).graph
    graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    graph.initializer.append(numpy_helper.from_array(np.array(side), "portable.side"))
    graph.ClearField("value_info")
    replace_nodes(graph, _in_plain_operators)
    resizes = (_RESIZE.replace("MODE", mode).replace("KERNEL", kernel) for mode, kernel in _KERNELS.items())
    header = f'<domain: "{_DOMAIN}", opset_import: ["": {_OPSET}, "{_DOMAIN}": 1]>'
    model.functions.extend(
        parser.parse_function(header + own) for own in "---".join([*resizes, _ATTENTION]).split("---")
    )
    model.ClearField("opset_import")
    model.opset_import.extend([helper.make_opsetid("", _OPSET), helper.make_opsetid(_DOMAIN, 1)])
    model = inliner.inline_local_functions(model)
    del model.opset_import[1:]
    if newer := {node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type, _OPSET)}:
        raise UserError(f"This network has no portable form, because of its {name_some(sorted(newer))}.")
    return model


def widened(model: onnx.ModelProto, by: int) -> onnx.ModelProto:
    """With zeros after its output. TensorRT wants one shape from both branches of an `If`."""
    if by > 0:
        graph, [output] = model.graph, model.graph.output
        graph.initializer.append(numpy_helper.from_array(np.array([0, 0, 0, by]), "portable.pads"))
        graph.node.append(helper.make_node("Pad", [output.name, "portable.pads"], ["widened"]))
        output.name = "widened"
        output.type.tensor_type.shape.dim[1].dim_value += by
    return model


def taking_bytes(model: onnx.ModelProto) -> onnx.ModelProto:
    """TensorRT takes uint8 as an input, but can do nothing with it except cast it."""
    graph = model.graph
    branches = [attribute.g for node in graph.node if node.op_type == "If" for attribute in node.attribute]
    for node in (node for part in (graph, *branches) for node in part.node):
        node.input[:] = ["pixels" if name == IMAGE else name for name in node.input]
    graph.node.insert(0, helper.make_node("Cast", [IMAGE], ["pixels"], to=onnx.TensorProto.FLOAT))
    graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    return model


def _in_plain_operators(node: NodeProto) -> list[NodeProto]:
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if node.op_type == "Resize" and attributes.get("antialias"):
        name = f"Resize_{attributes['mode'].decode()}"
        return [helper.make_node(name, [node.input[0], "portable.side"], node.output, domain=_DOMAIN)]
    if node.op_type == "Attention" and len(node.input) == 3:
        size, length, root, exact, scale = (f"{node.output[0]}.scale{step}" for step in range(5))
        scaling = [
            helper.make_node("Shape", node.input[:1], [size], start=-1),
            helper.make_node("Cast", [size], [length], to=onnx.TensorProto.FLOAT),
            helper.make_node("Sqrt", [length], [root]),
            helper.make_node("Reciprocal", [root], [exact]),
        ]
        if "scale" in attributes:
            scaling = [helper.make_node("Constant", [], [exact], value_float=attributes["scale"])]
        return [
            *scaling,
            helper.make_node("CastLike", [exact, node.input[0]], [scale]),
            helper.make_node("Attention", [*node.input, scale], node.output[:1], domain=_DOMAIN),
        ]
    if node.op_type == "Reshape":
        node.ClearField("attribute")  # Its `allowzero` means nothing here, and TensorRT is wary of it.
    return [node]
