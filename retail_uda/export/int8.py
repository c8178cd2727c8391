"""Eight-bit matrix products whose scales are each token's own, so that an answer does not depend on its batch."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

_BLOCK = 64


def quantise(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in graph.value_info}
    for node in graph.node:
        # The blocks work on tokens, in three dimensions. The readout works on rows, and stays exact.
        if node.op_type != "MatMul" or node.input[1] not in weights or ranks.get(node.input[0]) != 3:
            continue
        tensor = weights[node.input[1]]
        inputs, outputs = tensor.dims
        if inputs % _BLOCK:
            continue
        blocks = numpy_helper.to_array(tensor).T.reshape(outputs, -1, _BLOCK)
        scales = np.abs(blocks).max(axis=2, keepdims=True).clip(1e-12) / 127
        tensor.CopyFrom(numpy_helper.from_array((np.rint(blocks / scales) + 128).astype(np.uint8), tensor.name))
        graph.initializer.append(numpy_helper.from_array(scales[..., 0], f"{tensor.name}.scales"))
        settings = {"K": inputs, "N": outputs, "bits": 8, "block_size": _BLOCK, "accuracy_level": 4}
        operands = [*node.input, f"{tensor.name}.scales"]
        node.CopyFrom(
            helper.make_node("MatMulNBits", operands, node.output, node.name, domain="com.microsoft", **settings)
        )
    graph.ClearField("value_info")
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model
