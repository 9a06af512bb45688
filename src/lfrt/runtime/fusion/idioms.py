"""Finds the runs of standard nodes that one kernel computes, and puts a single node in their place."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.kernels.simd import LANES
from lfrt.runtime.fusion.static_graph import Node, StaticGraph

Found = tuple[str, dict[str, Any]] | None  # the new node's kind and attributes


class _Chain:
    """Nodes of which each feeds the next, with the constant operands of each."""

    def __init__(self, nodes: list[Node], graph: StaticGraph) -> None:
        self.nodes, self.source = nodes, nodes[0].inputs[0]
        self.shape, self.result_shape = graph.shapes[self.source], graph.shapes[nodes[-1].outputs[0]]
        self.constants = [[graph.constants[name] for name in node.inputs if name in graph.constants] for node in nodes]

    def transposes(self, index: int, *order: int) -> bool:
        return bool(self.nodes[index].attributes["perm"] == list(order))

    def convolves(self, index: int, padding: int) -> bool:
        plain = {"group": 1, "strides": [1, 1], "dilations": [1, 1]}
        return (plain | {"pads": [padding] * 4}).items() <= (plain | self.nodes[index].attributes).items()


def _silu(chain: _Chain) -> Found:
    return ("Silu", {}) if chain.source in chain.nodes[1].inputs else None


def _gelu(chain: _Chain) -> Found:
    (root,), _, (one,), (half,), _ = chain.constants
    is_exact = np.allclose([root.item(), one.item(), half.item()], [math.sqrt(2), 1, 0.5], rtol=2e-4)  # FP16's root
    return (
        ("Gelu", {})
        if is_exact and chain.source in chain.nodes[4].inputs and chain.shape == chain.result_shape
        else None
    )


def _int8_rounding(chain: _Chain) -> Found:
    (step, zero), (step_back, zero_back) = chain.constants
    is_symmetric = zero.dtype == np.int8 and zero.item() == zero_back.item() == 0
    return ("Int8Rounding", {"step": step.item()}) if is_symmetric and step.item() == step_back.item() else None


def _upsampler(chain: _Chain, axes: tuple[int, ...], expand: NDArray[Any], leaky: Node, taps: NDArray[Any]) -> Found:
    batch, height, width, channels = (chain.shape[axis] for axis in axes)
    scale = chain.result_shape[-1] // width
    shapes = (expand.shape, taps.shape[1:], chain.result_shape)
    if (
        shapes != ((channels, scale**2 * len(taps)), (9,), (batch, 1, height * scale, width * scale))
        or len(taps) % LANES
    ):
        return None
    return "Upsampler", {"axes": axes, "expand": expand, "slope": leaky.attributes.get("alpha", 0.01), "taps": taps}


def _upsampler_with_taps_first(chain: _Chain) -> Found:
    """As lfrt's RASLF has it."""
    (expand,), _, (rows,), (taps,), (by_pixel,), _, (by_line,), _, (shifts,) = chain.constants
    (_, _, width, _), scale = chain.shape, int(by_pixel[-2])
    if (
        (len(rows), by_pixel[1:].tolist(), by_line[2:].tolist()) == (2, [width, scale, 9 * scale], [width * scale, 9])
        and (chain.transposes(5, 0, 2, 1, 3) and chain.transposes(7, 0, 3, 1, 2) and chain.convolves(8, 1))
        and np.array_equal(shifts, np.eye(9).reshape(1, 9, 3, 3))
    ):
        return _upsampler(chain, (0, 1, 2, 3), expand, chain.nodes[1], taps)
    return None


def _upsampler_with_shuffle_first(chain: _Chain) -> Found:
    """As most papers have it."""
    (expand,), _, _, (taps,) = chain.constants
    hidden, channels = taps.shape[1], expand.shape[1]
    if (
        (expand.shape[2:], taps.shape, chain.nodes[1].attributes["mode"]) == ((1, 1), (1, hidden, 3, 3), b"CRD")
        and chain.convolves(0, 0)
        and chain.convolves(3, 1)
    ):
        by_subpixel = expand.reshape(hidden, -1, channels).T.reshape(channels, -1)
        return _upsampler(chain, (0, 2, 3, 1), by_subpixel, chain.nodes[2], taps.reshape(hidden, 9))
    return None


_IDIOMS: dict[str, Callable[[_Chain], Found]] = {
    "Sigmoid Mul": _silu,
    "Div Erf Add Mul Mul": _gelu,
    "QuantizeLinear DequantizeLinear": _int8_rounding,
    "MatMul LeakyRelu Reshape MatMul Reshape Transpose Reshape Transpose Conv": _upsampler_with_taps_first,
    "Conv DepthToSpace LeakyRelu Conv": _upsampler_with_shuffle_first,
}


def with_idioms(graph: StaticGraph) -> list[Node]:
    readers = defaultdict(list)
    for node in graph.nodes:
        for name in node.inputs:
            readers[name].append(node)
    replaced: dict[str, Node | None] = {}
    for first in graph.nodes:
        for kinds, recognise in _IDIOMS.items():
            if first.outputs[0] in replaced or not (nodes := _follow(first, kinds.split(), readers)):
                continue
            try:
                found = recognise(_Chain(nodes, graph))
            except (LookupError, ValueError):  # other operands than the idiom's
                found = None
            between = {node.outputs[0] for node in nodes[:-1]}
            if found and graph.output not in between and replaced.keys().isdisjoint(between):
                replaced |= {node.outputs[0]: None for node in nodes}
                replaced[nodes[-1].outputs[0]] = Node(found[0], first.inputs[:1], nodes[-1].outputs, found[1])
    return list(filter(None, (replaced.get(node.outputs[0], node) for node in graph.nodes)))


def _follow(first: Node, kinds: list[str], readers: dict[str, list[Node]]) -> list[Node]:
    """Empty unless the nodes are of these kinds, and nothing else reads what lies between them."""
    nodes = [first]
    for kind in kinds[:-1]:
        if nodes[-1].kind != kind or len(following := readers[nodes[-1].outputs[0]]) != 1:
            return []
        nodes += following
    return nodes if nodes[-1].kind == kinds[-1] else []
