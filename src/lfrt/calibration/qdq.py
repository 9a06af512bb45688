"""Graph pass: explicit Q/DQ pairs, directly before each chosen layer, where TensorRT fuses them into it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from lfrt.calibration.layers import Layer
from lfrt.calibration.quantiser import Quantiser
from lfrt.runtime.graph_tools import copied, drop_unused_constants, replace_nodes


def with_int8(model: onnx.ModelProto, quantisers: Mapping[Layer, Quantiser], dtype: DTypeLike) -> onnx.ModelProto:
    """`dtype` is the type that those layers compute in so far."""
    quantised = copied(model)
    graph, by_name = quantised.graph, {layer.name: layer for layer in quantisers}
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        layer = by_name.get(node.output[0])
        nodes += _quantised(graph, node, layer, quantisers[layer], dtype) if layer else [node]
    replace_nodes(graph, nodes)
    drop_unused_constants(graph)
    return quantised


def _quantised(
    graph: onnx.GraphProto, node: onnx.NodeProto, layer: Layer, quantiser: Quantiser, dtype: DTypeLike
) -> list[onnx.NodeProto]:
    nodes = []

    def constant(name: str, value: Any, kind: DTypeLike = dtype) -> str:
        graph.initializer.append(numpy_helper.from_array(np.asarray(value, kind), f"{layer.name}/{name}"))
        return f"{layer.name}/{name}"

    def apply(op_type: str, name: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op_type, inputs, [f"{layer.name}/{name}"], **attributes))
        return f"{layer.name}/{name}"

    by_channel = (-1, *[1] * (layer.weight.ndim - 2))
    x = node.input[0]
    if (quantiser.gain != 1).any():
        x = apply("Mul", "smoothed", x, constant("gain", quantiser.gain.reshape(by_channel)))
    if quantiser.shift.any():
        x = apply("Add", "centred", x, constant("shift", quantiser.shift.reshape(by_channel)))
    grid = (constant("step", quantiser.step), constant("zero", 0, np.int8))
    node.input[0] = apply("DequantizeLinear", "input", apply("QuantizeLinear", "whole", x, *grid), *grid)
    steps = (constant("steps", quantiser.weight_steps), constant("zeros", 0 * quantiser.weight_steps, np.int8))
    node.input[1] = apply(
        "DequantizeLinear", "weight", constant("int8", quantiser.weight, np.int8), *steps, axis=layer.output_axis
    )
    if layer.is_convolution:
        own = [numpy_helper.to_array(tensor) for tensor in graph.initializer if tensor.name in node.input[2:]]
        if len(own) == len(node.input[2:]):
            node.input[2:] = [constant("bias", sum(own, quantiser.bias))]
            return [*nodes, node]
    node.output[0] = f"{layer.name}/uncorrected"
    bias = constant("bias", quantiser.bias.reshape(by_channel))
    return [*nodes, node, helper.make_node("Add", [node.output[0], bias], [layer.name])]
