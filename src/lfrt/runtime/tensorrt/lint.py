"""Refuses graphs that a newer TensorRT would build, but 10.3 would refuse or build wrongly."""

from collections.abc import Iterator

import onnx
from onnx import TensorProto

from lfrt.errors import LfrtError
from lfrt.kernels.scan_node import DOMAIN, PLUGIN_VERSION, SCAN
from lfrt.kernels.scan_operands import ACTIVATIONS, OPERANDS
from lfrt.runtime.graph_tools import node_attributes

_OPSETS = range(9, 21)
_MAX_RANK = 8
_FLOATS = {TensorProto.FLOAT, TensorProto.FLOAT16}
_QUANTISERS = {"QuantizeLinear", "DequantizeLinear"}


def lint(model: onnx.ModelProto, inferred: onnx.GraphProto) -> None:
    """`model` is what the parser will get; `inferred` has its tensors' types and shapes."""
    if problem := next(_problems(model, inferred), None):
        raise LfrtError(f"TensorRT 10.3 cannot take this model: {problem}; export it again")


def _problems(model: onnx.ModelProto, inferred: onnx.GraphProto) -> Iterator[str]:
    opset = next(entry.version for entry in model.opset_import if not entry.domain)
    if opset not in _OPSETS:
        yield f"it uses opset {opset}, outside {_OPSETS.start} to {_OPSETS[-1]}"
    if model.functions:
        yield f"it defines the function {model.functions[0].name}, whose slow body would hide the plugin"
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    types = {name: tensor.data_type for name, tensor in constants.items()}
    for value in [*inferred.input, *inferred.output, *inferred.value_info]:
        types[value.name] = value.type.tensor_type.elem_type
        if len(value.type.tensor_type.shape.dim) > _MAX_RANK:
            yield f"{value.name} has more than {_MAX_RANK} axes"
    consumers = {node.input[1]: node.op_type for node in model.graph.node if len(node.input) > 1}
    for node in model.graph.node:
        input_types = [types.get(name) for name in node.input]
        if node.domain:
            problems = _plugin_problems(node, input_types)
        elif node.op_type in _QUANTISERS:
            problems = _quantiser_problems(node, input_types, constants, consumers, opset)
        else:
            data_types = input_types[:1] if node.op_type == "Resize" else input_types
            problems = iter(["mixes FP16 and FP32"] if _FLOATS.issubset(data_types) else [])
        yield from (f"its {node.op_type} node {node.name or node.output[0]} {problem}" for problem in problems)


def _plugin_problems(node: onnx.NodeProto, types: list[int | None]) -> Iterator[str]:
    attributes = node_attributes(node)
    if (node.domain, node.op_type) != (DOMAIN, SCAN):
        yield "has no plugin"
    for name, wanted in (("plugin_namespace", DOMAIN), ("plugin_version", PLUGIN_VERSION)):
        if attributes.get(name) != wanted.encode():
            yield f'lacks the attribute {name}="{wanted}"'
    if len(types) != len(OPERANDS) or not all(node.input):
        yield f"does not have all {len(OPERANDS)} inputs"
    if len(set(types[:ACTIVATIONS])) != 1 or set(types[ACTIVATIONS:]) != {TensorProto.FLOAT}:
        yield "needs activations of one type and FP32 weights"


def _quantiser_problems(
    node: onnx.NodeProto,
    types: list[int | None],
    constants: dict[str, TensorProto],
    consumers: dict[str, str],
    opset: int,
) -> Iterator[str]:
    if types[2:] != [TensorProto.INT8] and (types[2:] or node.op_type == "QuantizeLinear"):
        yield "needs a zero point of type INT8"
    if node.op_type == "QuantizeLinear" and types[0] != types[1]:
        yield "has a scale of another type than its data"
    if types[1] == TensorProto.FLOAT16 and opset < 19:
        yield "has an FP16 scale, which needs opset 19"
    per_channel = node.input[1] in constants and any(size > 1 for size in constants[node.input[1]].dims)
    if per_channel and consumers.get(node.output[0]) == "Conv" and node_attributes(node).get("axis", 1) != 0:
        yield "scales a convolution's weights along another axis than its outputs"
