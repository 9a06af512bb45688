"""Looks inside a running graph. The graph itself sums its tensors up, so looking takes little memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from lfrt.runtime.cpu_backend import CpuNetwork
from lfrt.runtime.device import run_on_host
from lfrt.runtime.graph_tools import copied, replace_nodes


class Probe(NamedTuple):
    tensor: str
    program: str  # ONNX's text syntax, from `tensor` to the float tensor `summary`
    size: int = 1  # of the summary


def run_probes(model: onnx.ModelProto, tiles: NDArray[Any], probes: Sequence[Probe]) -> list[NDArray[np.float32]]:
    """Each probe's summaries, (tiles, size). `model` is specialised."""
    probed = copied(model)
    graph, waiting = probed.graph, dict[str, list[onnx.NodeProto]]()
    for index, probe in enumerate(probes):
        waiting.setdefault(probe.tensor, []).extend(_nodes(probe, f"probe{index}/"))
    nodes = waiting.pop(graph.input[0].name, [])
    for node in graph.node:
        nodes += [node, *(each for name in node.output for each in waiting.get(name, ()))]
    nodes.append(helper.make_node("Concat", [f"probe{index}/row" for index in range(len(probes))], ["probes"], axis=1))
    replace_nodes(graph, nodes)
    ends = np.cumsum([probe.size for probe in probes]).tolist()
    graph.output[0].CopyFrom(helper.make_tensor_value_info("probes", onnx.TensorProto.FLOAT, ["batch", ends[-1]]))
    return np.split(run_on_host(CpuNetwork(probed), tiles, ends[-1:]), ends[:-1], axis=1)


def _nodes(probe: Probe, prefix: str) -> list[onnx.NodeProto]:
    text = f"""probe (tensor) => (row) {{
        {probe.program}
        row_shape = Constant <value_ints = [1, -1]> ()
        row = Reshape (summary, row_shape)
    }}"""
    nodes = list(onnx.parser.parse_graph(text).node)
    for names in (names for node in nodes for names in (node.input, node.output)):
        names[:] = [probe.tensor if name == "tensor" else prefix + name for name in names]
    return nodes
