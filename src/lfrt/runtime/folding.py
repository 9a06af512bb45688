"""Computes the parts of a graph that do not depend on pixels, once."""

import math

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from lfrt.kernels.scan_node import SCAN
from lfrt.runtime.graph_pieces import TensorType
from lfrt.runtime.graph_tools import (
    copied,
    cpu_session,
    drop_unused_constants,
    node_attributes,
    replace_nodes,
    tile_shape,
)

_LARGEST_INDEX_TABLE = 64  # shape inference reads the values of small constants only


def with_batch(model: onnx.ModelProto, batch: int) -> onnx.ModelProto:
    """With its arithmetic on sizes done, so that every tensor has a fixed shape."""
    fixed, tiles = copied(model), model.graph.input[0]
    graph, shapes = fixed.graph, {tiles.name: (batch, *tile_shape(tiles))}
    while True:
        rest = []
        for node in graph.node:
            if node.op_type == "Shape" and node.input[0] in shapes:
                limits = node_attributes(node)
                sizes = np.array(shapes[node.input[0]], np.int64)[limits.get("start") : limits.get("end")]
                graph.initializer.append(numpy_helper.from_array(sizes, node.output[0]))
            else:
                rest.append(node)
        replace_nodes(graph, rest)
        fold_constant_nodes(fixed)
        measured = {node.input[0] for node in graph.node if node.op_type == "Shape"}
        if not measured or measured.isdisjoint(
            shapes := {name: each.shape for name, each in static_types(fixed, batch).items()}
        ):
            return fixed


def static_types(model: onnx.ModelProto, batch: int) -> dict[str, TensorType]:
    """Of the computed tensors whose shapes follow for certain from the input's. What the file declares is ignored."""
    graph, tiles = model.graph, model.graph.input[0]
    inputs = [helper.make_tensor_value_info(tiles.name, TensorProto.FLOAT, (batch, *tile_shape(tiles)))]
    small = []
    for tensor in graph.initializer:
        if math.prod(tensor.dims) <= _LARGEST_INDEX_TABLE:
            small.append(tensor)
        else:
            inputs.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    nodes = [
        helper.make_node("Cast", node.input[:1], node.output, to=TensorProto.FLOAT) if node.op_type == SCAN else node
        for node in graph.node
        if not _rounds_its_size(node, small)
    ]
    outline = helper.make_model(
        helper.make_graph(nodes, "outline", inputs, [], small), opset_imports=model.opset_import
    )
    types = {}
    for value in [inputs[0], *onnx.shape_inference.infer_shapes(outline).graph.value_info]:
        tensor = value.type.tensor_type
        shape = tuple(axis.dim_value for axis in tensor.shape.dim)
        if tensor.HasField("shape") and tensor.elem_type and all(size > 0 for size in shape):
            types[value.name] = TensorType(shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return types


def _rounds_its_size(node: onnx.NodeProto, constants: list[TensorProto]) -> bool:
    """ONNX's inference and ONNX Runtime do not always round alike."""
    if node.op_type == "Resize":
        return any((numpy_helper.to_array(each) * 16 % 1).any() for each in constants if each.name in node.input[2:3])
    return node.op_type.endswith("Pool") and bool(node_attributes(node).get("ceil_mode"))


def fold_constant_nodes(model: onnx.ModelProto) -> None:
    graph = model.graph
    known, foldable, rest = {"", *(tensor.name for tensor in graph.initializer)}, [], []
    for node in graph.node:
        if known.issuperset(node.input) and not node.domain:
            foldable.append(node)
            known.update(node.output)
        else:
            rest.append(node)
    needed = {name for node in rest for name in node.input}
    if names := [name for node in foldable for name in node.output if name in needed]:
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
        constant_part = helper.make_graph(foldable, "constants", [], outputs, graph.initializer)
        content = helper.make_model(constant_part, opset_imports=model.opset_import, ir_version=model.ir_version)
        values = cpu_session(content.SerializeToString()).run(None, {})
        graph.initializer.extend(map(numpy_helper.from_array, values, names))
    replace_nodes(graph, rest)
    drop_unused_constants(graph)
