"""Measures how large each tensor of a graph gets."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from lfrt.runtime.cpu_backend import CpuNetwork
from lfrt.runtime.device import run_on_host
from lfrt.runtime.graph_tools import copied, element_types, replace_nodes


def measure_peaks(model: onnx.ModelProto, tiles: NDArray[Any]) -> dict[str, float]:
    """The largest magnitude in each float tensor. The graph reduces them as it goes, which takes no memory."""
    probed, types = copied(model), element_types(model)
    graph = probed.graph
    graph.initializer.append(onnx.numpy_helper.from_array(np.array([1, 1]), "peak/shape"))
    nodes, names = [], []
    for node in graph.node:
        nodes.append(node)
        for name in node.output:
            if types.get(name) == TensorProto.FLOAT:
                names.append(name)
                nodes.append(helper.make_node("Abs", [name], [f"{name}/abs"]))
                nodes.append(helper.make_node("ReduceMax", [f"{name}/abs"], [f"{name}/max"], keepdims=0))
                nodes.append(helper.make_node("Reshape", [f"{name}/max", "peak/shape"], [f"{name}/peak"]))
    nodes.append(helper.make_node("Concat", [f"{name}/peak" for name in names], ["peaks"], axis=1))
    replace_nodes(graph, nodes)
    graph.output[0].CopyFrom(helper.make_tensor_value_info("peaks", TensorProto.FLOAT, ["batch", len(names)]))
    peaks = run_on_host(CpuNetwork(probed), tiles, (len(names),)).max(axis=0)
    return dict(zip(names, peaks.tolist(), strict=True))
