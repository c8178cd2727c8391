"""Eight-bit matrix products whose scales are each token's own, so that an answer does not depend on its batch."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from retail_uda.export.graph import replace_nodes

_PRODUCT = "MatMulIntegerToFloat"
# Seven bits: a CPU with AVX2 but no VNNI overflows on more.
_LARGEST_WEIGHT = 63
_CONSTANTS = {
    "int8.last_axis": np.array([-1]),
    "int8.smallest": np.array(1e-12, np.float32),
    "int8.step": np.array(1 / 127, np.float32),
    "int8.zero": np.array(128, np.uint8),
}


def quantise(model: onnx.ModelProto) -> onnx.ModelProto:
    graph, nodes = model.graph, []
    weights = {tensor.name: tensor for tensor in graph.initializer}
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in graph.value_info}
    # The blocks work on tokens, in three dimensions. The readout works on rows, and stays exact.
    products = {
        node.output[0]: weights[node.input[1]].dims
        for node in graph.node
        if node.op_type == "MatMul" and node.input[1] in weights and ranks.get(node.input[0]) == 3
    }
    if not products:
        return model
    # Rounding the first block's widest activations costs a third of all the error.
    products.pop(next((name for name, (rows, columns) in products.items() if rows > columns), ""), None)
    for node in graph.node:
        if node.output[0] not in products:
            nodes.append(node)
            continue
        tensor = weights[node.input[1]]
        values = numpy_helper.to_array(tensor)
        scales = np.abs(values).max(axis=0).clip(1e-12) / _LARGEST_WEIGHT
        tensor.CopyFrom(numpy_helper.from_array(np.rint(values / scales).astype(np.int8), tensor.name))
        graph.initializer.append(numpy_helper.from_array(scales, f"{tensor.name}.scales"))
        nodes += _product(node.input[0], tensor.name, node.output[0])
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in _CONSTANTS.items())
    graph.ClearField("node")
    graph.ClearField("value_info")
    graph.node.extend(nodes)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def in_standard_operators(model: onnx.ModelProto) -> onnx.ModelProto:
    """CUDA has no kernel for onnxruntime's own int8 product, and runs this spelling of it.

    On a CPU, onnxruntime fuses it back into that product, so results and speed there are the same.
    """
    graph = model.graph
    columns = {tensor.name: tensor.dims[-1] for tensor in graph.initializer if tensor.dims}

    def spelt_out(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        if node.op_type != _PRODUCT:
            return [node]
        (rounded, weight, step, scales, zero), [product] = node.input, node.output
        zeros, left, right = (f"{product}.{name}" for name in ("zeros", "left", "right"))
        graph.initializer.append(numpy_helper.from_array(np.zeros(columns[weight], np.int8), zeros))
        return [
            helper.make_node("DequantizeLinear", [rounded, step, zero], [left]),
            helper.make_node("DequantizeLinear", [weight, scales, zeros], [right], axis=1),
            helper.make_node("MatMul", [left, right], [product]),
        ]

    replace_nodes(graph, spelt_out)
    del model.opset_import[1:]
    return model


def dequantise(model: onnx.ModelProto) -> onnx.ModelProto:
    """The rounded weights as floats, in plain products of tokens that are not rounded."""
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}

    def plain(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        """The last node of each `_product` does all its work."""
        if node.op_type != "Mul" or (product := makers.get(node.input[0], node)).op_type != _PRODUCT:
            return [node]
        rounded, weight, _, scales, _ = product.input
        values = numpy_helper.to_array(weights[weight]) * numpy_helper.to_array(weights[scales])
        weights[weight].CopyFrom(numpy_helper.from_array(values, weight))
        tokens = makers[makers[rounded].input[0]].input[0]
        return [helper.make_node("MatMul", [tokens, weight], node.output)]

    replace_nodes(graph, plain)
    return model


def _product(tokens: str, weight: str, result: str) -> list[onnx.NodeProto]:
    sizes, largest, scale, unit, rounded, product = (f"{result}.{step}" for step in range(6))
    operands = [rounded, weight, "int8.step", f"{weight}.scales", "int8.zero"]
    return [
        helper.make_node("Abs", [tokens], [sizes]),
        helper.make_node("ReduceMax", [sizes, "int8.last_axis"], [largest]),
        helper.make_node("Add", [largest, "int8.smallest"], [scale]),
        helper.make_node("Div", [tokens, scale], [unit]),
        helper.make_node("QuantizeLinear", [unit, "int8.step", "int8.zero"], [rounded]),
        helper.make_node(_PRODUCT, operands, [product], domain="com.microsoft"),
        helper.make_node("Mul", [product, scale], [result]),
    ]
