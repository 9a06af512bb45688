"""Rewrites an FP16 graph to compute in FP32, as a CPU does best."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from lfrt.runtime.graph_tools import copied, element_types, replace_nodes


def _narrows(node: onnx.NodeProto) -> bool:
    return bool(node.op_type == "Cast" and node.attribute[0].i == TensorProto.FLOAT16)


def has_fp16(model: onnx.ModelProto) -> bool:
    return any(map(_narrows, model.graph.node))


def widened(model: onnx.ModelProto, keep_rounding: bool = False) -> onnx.ModelProto:
    """With `keep_rounding`, every tensor that was FP16 is still rounded to it, overflow included.

    ONNX Runtime would run the graph itself on a CPU, but skips that rounding.
    """
    wide = copied(model)
    graph = wide.graph
    types = element_types(model) if keep_rounding else {}
    rounded = {name for name, kind in types.items() if kind == TensorProto.FLOAT16}
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    nodes = []
    for node in graph.node:
        if _narrows(node):
            node.attribute[0].i = TensorProto.FLOAT
        nodes.append(node)
        for index, name in enumerate(node.output):
            if name in rounded:
                node.output[index] = f"{name}/exact"
                nodes.append(helper.make_node("Cast", [f"{name}/exact"], [f"{name}/half"], to=TensorProto.FLOAT16))
                nodes.append(helper.make_node("Cast", [f"{name}/half"], [name], to=TensorProto.FLOAT))
    replace_nodes(graph, nodes)
    return wide
