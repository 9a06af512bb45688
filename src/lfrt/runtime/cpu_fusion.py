"""At load, swaps the CPU's slowest runs of standard nodes for lfrt's fused kernels. The file stays as it is."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from lfrt.kernels import layers_numba
from lfrt.kernels.scan_node import DOMAIN
from lfrt.kernels.simd import LANES
from lfrt.kernels.simd_product import packed
from lfrt.runtime.graph_tools import drop_unused_constants, node_attributes, replace_nodes
from lfrt.runtime.ort_executor import HostKernel

Operands = list[NDArray[Any]]


class _Chain:
    """Nodes of which each feeds the next, with the constant operands of each."""

    def __init__(self, nodes: list[onnx.NodeProto], constants: dict[str, onnx.TensorProto]) -> None:
        self.nodes = nodes
        self.constants = [
            [numpy_helper.to_array(constants[name]) for name in node.input if name in constants] for node in nodes
        ]

    def transposes(self, index: int, *order: int) -> bool:
        return bool(node_attributes(self.nodes[index])["perm"] == list(order))

    def convolves_3x3(self, index: int, groups: int) -> bool:
        wanted = {"group": groups, "pads": [1] * 4, "strides": [1, 1], "dilations": [1, 1]}
        found = {"group": 1, "strides": [1, 1], "dilations": [1, 1]} | node_attributes(self.nodes[index])
        return wanted.items() <= found.items()


def _conv_mlp(chain: _Chain) -> Operands | None:
    (expand,), (expand_bias,), _, (taps, tap_bias), _, (root,), _, (one,), (half,), _, (contract,), (bias,) = (
        chain.constants
    )
    channels, hidden = expand.shape
    shapes = [each.shape for each in (expand_bias, taps, contract, bias)]
    if (
        shapes != [(hidden,), (hidden, 1, 3, 3), (hidden, channels), (channels,)]
        or not np.allclose([root, one, half], [math.sqrt(2), 1, 0.5], rtol=1e-3)
        or not (chain.transposes(2, 0, 3, 1, 2) and chain.convolves_3x3(3, hidden) and chain.transposes(4, 0, 2, 3, 1))
        or chain.nodes[4].output[0] not in chain.nodes[9].input
        or math.gcd(channels, hidden) % LANES
    ):
        return None
    return [packed(expand, expand_bias), np.vstack([taps.reshape(hidden, 9).T, tap_bias]), packed(contract, bias)]


def _upsampler(chain: _Chain) -> Operands | None:
    (expand,), _, (rows,), (taps,), (by_pixel,), _, (by_line,), _, (shifts,) = chain.constants
    channels, scale = len(expand), int(by_pixel[-2])
    if (
        (expand.shape, taps.shape, len(rows)) != ((channels, scale**2 * channels), (channels, 9), 2)
        or (by_pixel[1:].tolist(), by_line[-1], len(by_line)) != ([by_line[2] // scale, scale, 9 * scale], 9, 4)
        or not (chain.transposes(5, 0, 2, 1, 3) and chain.transposes(7, 0, 3, 1, 2) and chain.convolves_3x3(8, 1))
        or not np.array_equal(shifts, np.eye(9).reshape(1, 9, 3, 3))
        or channels % LANES
    ):
        return None
    return [packed(expand), packed(taps), np.array([node_attributes(chain.nodes[1])["alpha"]], np.float32)]


def _upsampled_shape(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    (batch, height, width, channels), expand, *_ = shapes
    scale = math.isqrt(expand[0] * LANES // channels)
    return batch, 1, height * scale, width * scale


KERNELS = {
    "ConvMlp": HostKernel(layers_numba.conv_mlp, lambda shapes: shapes[0]),
    "Upsampler": HostKernel(layers_numba.upsample, _upsampled_shape),
}
_PATTERNS: dict[str, tuple[str, Callable[[_Chain], Operands | None]]] = {
    "ConvMlp": ("MatMul Add Transpose Conv Transpose Div Erf Add Mul Mul MatMul Add", _conv_mlp),
    "Upsampler": ("MatMul LeakyRelu Reshape MatMul Reshape Transpose Reshape Transpose Conv", _upsampler),
}


def fuse(graph: onnx.GraphProto) -> None:
    constants = {tensor.name: tensor for tensor in graph.initializer}
    consumers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            consumers[name].append(node)
    replaced: dict[str, onnx.NodeProto | None] = {}
    for first in graph.node:
        for kernel, (pattern, operands_of) in _PATTERNS.items():
            nodes = _follow(first, pattern.split(), consumers)
            try:
                operands = operands_of(_Chain(nodes, constants)) if nodes else None
            except (LookupError, ValueError):  # other operands than the pattern's
                operands = None
            if operands:
                result = nodes[-1].output[0]
                names = [f"{result}/{index}" for index in range(len(operands))]
                graph.initializer.extend(map(numpy_helper.from_array, operands, names))
                replaced |= {node.output[0]: None for node in nodes}
                replaced[result] = helper.make_node(kernel, [first.input[0], *names], [result], domain=DOMAIN)
    replace_nodes(graph, filter(None, (replaced.get(node.output[0], node) for node in graph.node)))
    drop_unused_constants(graph)


def _follow(
    first: onnx.NodeProto, kinds: list[str], consumers: dict[str, list[onnx.NodeProto]]
) -> list[onnx.NodeProto]:
    """Empty unless the nodes are of these kinds, and nothing else reads what lies between them."""
    nodes = [first]
    while len(nodes) < len(kinds) and nodes[-1].op_type == kinds[len(nodes) - 1]:
        if not (following := consumers[nodes[-1].output[0]]):
            break
        nodes.append(following[0])
    inside = {node.output[0] for node in nodes}
    readers = {reader.output[0] for node in nodes[:-1] for reader in consumers[node.output[0]]}
    return nodes if [node.op_type for node in nodes] == kinds and readers <= inside else []
