"""How much arithmetic one tile takes."""

import math
from typing import NamedTuple

import onnx

from lfrt.kernels.scan_node import SCAN
from lfrt.runtime.graph_tools import node_attributes
from lfrt.runtime.probes import Probe, run_probes
from lfrt.runtime.tasks import Task

_ELEMENTS = "count = Size (tensor)  summary = Cast <to = 1> (count)"
_LAST_AXIS = "last = Shape <start = -1> (tensor)  summary = Cast <to = 1> (last)"


class Workload(NamedTuple):
    multiply_adds: dict[str, int]  # by the name of each dense layer's output
    state_updates: int


def workload(model: onnx.ModelProto, task: Task) -> Workload:
    """`model` is specialised. It is run once, since only that gives every shape."""
    shapes = {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.op_type in ("MatMul", "Gemm", "Conv", "ConvTranspose", SCAN)]
    if not nodes:
        return Workload({}, 0)
    # The work is a tensor's size times a factor, which is a weight's, or else the length of the sums.
    counted = [node.input[0] if node.op_type == "ConvTranspose" else node.output[0] for node in nodes]
    factors = [_factor(node, shapes) for node in nodes]
    depths = [Probe(node.input[0], _LAST_AXIS) for node, factor in zip(nodes, factors, strict=True) if not factor]
    sizes = [
        int(size[0, 0])
        for size in run_probes(model, task.probe(0), [Probe(name, _ELEMENTS) for name in counted] + depths)
    ]
    found_depths = iter(sizes[len(nodes) :])
    work = {
        node.output[0]: size * (factor or next(found_depths))
        for node, size, factor in zip(nodes, sizes, factors, strict=False)
    }
    return Workload(work, sum(work.pop(node.output[0]) for node in nodes if node.op_type == SCAN))


def _factor(node: onnx.NodeProto, shapes: dict[str, tuple[int, ...]]) -> int:
    if node.op_type == SCAN:
        return math.prod(shapes.get(node.input[5], (1, 1))[:2])
    if node.op_type.startswith("Conv"):
        return math.prod(shapes.get(node.input[1], (1,))[1:])
    if node.input[1] in shapes:
        return shapes[node.input[1]][-1 if node_attributes(node).get("transB") else -2]
    return shapes[node.input[0]][-1] if node.input[0] in shapes else 0
