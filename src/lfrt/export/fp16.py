"""Graph pass: a strongly typed FP16 graph, which keeps FP32 wherever FP16 would do harm."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from lfrt.kernels.scan_node import SCAN
from lfrt.kernels.scan_operands import ACTIVATIONS
from lfrt.runtime.graph_tools import copied, drop_unused_constants, element_types, replace_nodes

# A tensor may be FP16 if its measured peak lies here: well under 65504, and well over the subnormals.
SAFE_PEAKS = (2.0**-10, 2.0**13)
# Inputs from this index on are settings, which ONNX wants in FP32 whatever the data's type.
_FIRST_SETTING = {SCAN: ACTIVATIONS, "Resize": 1}
_LAYOUT = {"Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "DepthToSpace", "Slice", "Identity"}
_WEIGHTED = {"MatMul", "Gemm", "Conv", "ConvTranspose", SCAN}


def to_fp16(model: onnx.ModelProto, peaks: Mapping[str, float]) -> onnx.ModelProto:
    """`peaks` holds the largest magnitude seen in each tensor."""
    half = copied(model)
    graph = half.graph
    types = {name: kind for name, kind in element_types(model).items() if kind == TensorProto.FLOAT}
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    peaks = {
        **peaks,
        **{name: float(np.abs(constants[name]).max(initial=0)) for name in types.keys() & constants},
    }
    wide = _skip(graph) | _scan_sums(graph) | _not_from_pixels(graph) | _out_of_range(graph, peaks)
    nodes, converted = [], set()

    def in_type(name: str, wanted: int) -> str:
        if types.get(name, wanted) == wanted:
            return name
        alias = f"{name}/{'fp16' if wanted == TensorProto.FLOAT16 else 'fp32'}"
        if alias not in converted:
            converted.add(alias)
            if name in constants:
                graph.initializer.append(numpy_helper.from_array(constants[name].astype(np.float16), alias))
            else:
                nodes.append(helper.make_node("Cast", [name], [alias], to=wanted))
        return alias

    for node in graph.node:
        keeps_type = node.output[0] in wide or node.op_type == "Cast"
        own = TensorProto.FLOAT if keeps_type else TensorProto.FLOAT16
        for index, name in enumerate(node.input[: _FIRST_SETTING.get(node.op_type)]):
            if node.op_type != "Shape":
                node.input[index] = in_type(name, own)
        if node.op_type != SCAN:  # whose sum is always FP32
            types.update({name: own for name in node.output if name in types})
        nodes.append(node)
    replace_nodes(graph, nodes)
    drop_unused_constants(graph)
    return half


# Each rule below names nodes by their first output.


def _skip(graph: onnx.GraphProto) -> set[str]:
    """The last addition, what follows it, and the shorter of its two branches."""
    producers = {name: node for node in graph.node for name in node.output}

    def ancestors(name: str) -> set[str]:
        found: set[str] = set()
        waiting = [name]
        while waiting:
            node = producers.get(waiting.pop())
            if node and node.output[0] not in found and node.op_type != "Shape":
                found.add(node.output[0])
                waiting += node.input
        return found

    node = producers[graph.output[0].name]
    wide = {node.output[0]}
    while node.op_type in _LAYOUT and node.input[0] in producers:
        node = producers[node.input[0]]
        wide.add(node.output[0])
    return wide | min(map(ancestors, node.input), key=len) if node.op_type == "Add" else wide


def _scan_sums(graph: onnx.GraphProto) -> set[str]:
    """From each scan up to and including its norm."""
    wide: set[str] = set()
    unnormalised: set[str] = set()
    for node in graph.node:
        if node.op_type == SCAN:
            unnormalised.update(node.output)
        elif unnormalised.intersection(node.input) and node.op_type not in {*_WEIGHTED, "Shape"}:
            wide.add(node.output[0])
            if node.op_type != "LayerNormalization":
                unnormalised.update(node.output)
    return wide


def _not_from_pixels(graph: onnx.GraphProto) -> set[str]:
    """Arithmetic on sizes and coordinates."""
    from_pixels = {graph.input[0].name}
    for node in graph.node:
        if node.op_type != "Shape" and from_pixels.intersection(node.input):
            from_pixels.update(node.output)
    return {node.output[0] for node in graph.node} - from_pixels


def _out_of_range(graph: onnx.GraphProto, peaks: Mapping[str, float]) -> set[str]:
    low, high = SAFE_PEAKS
    unsafe = {name for name, peak in peaks.items() if peak and not low <= peak <= high}

    def narrowed(node: onnx.NodeProto) -> list[str]:
        return [
            *node.input[: _FIRST_SETTING.get(node.op_type)],
            *(node.output if node.op_type != SCAN else []),
        ]

    return {node.output[0] for node in graph.node if unsafe.intersection(narrowed(node))}
