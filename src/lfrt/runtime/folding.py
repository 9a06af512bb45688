"""Computes the parts of a graph that do not depend on pixels, once."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lfrt.runtime.graph_tools import (
    copied,
    cpu_session,
    drop_unused_constants,
    node_attributes,
    replace_nodes,
    tile_shape,
)


def with_batch(model: onnx.ModelProto, batch: int) -> onnx.ModelProto:
    """With its arithmetic on the batch size done, so that every tensor has a fixed shape."""
    fixed, tiles = copied(model), model.graph.input[0]
    shape = np.array((batch, *tile_shape(tiles)))
    rest = []
    for node in fixed.graph.node:
        if node.op_type == "Shape" and node.input[0] == tiles.name:
            limits = node_attributes(node)
            sizes = shape[limits.get("start") : limits.get("end")]
            fixed.graph.initializer.append(numpy_helper.from_array(sizes, node.output[0]))
        else:
            rest.append(node)
    replace_nodes(fixed.graph, rest)
    fold_constant_nodes(fixed)
    return fixed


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
