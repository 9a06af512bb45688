"""Small helpers for ONNX graphs."""

from collections.abc import Iterable
from typing import Any

import onnx


def node_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


def copied(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


def replace_nodes(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> None:
    staged = onnx.GraphProto(node=nodes)  # they may belong to the list that is about to be emptied
    del graph.node[:]
    graph.node.extend(staged.node)


def element_types(model: onnx.ModelProto) -> dict[str, int]:
    """Of every tensor, as `TensorProto` numbers them."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = [*graph.input, *graph.output, *graph.value_info]
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    return types | {tensor.name: tensor.data_type for tensor in graph.initializer}
