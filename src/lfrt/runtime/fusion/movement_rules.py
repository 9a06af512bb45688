"""Lowers the nodes that only move values."""

import itertools
import math

import numpy as np

from lfrt.kernels.simd import LANES
from lfrt.runtime.fusion.builder import Builder
from lfrt.runtime.fusion.static_graph import Node
from lfrt.runtime.fusion.views import View


def _indices(builder: Builder, node: Node) -> list[list[int]] | None:
    """The constant operands of a node that picks from its first."""
    constants = builder.graph.constants
    if builder.is_computed(node.inputs[0]) and all(name in constants for name in node.inputs[1:]):
        return [constants[name].ravel().tolist() for name in node.inputs[1:]]
    return None


def _reshape(builder: Builder, node: Node) -> View | None:
    shapes = builder.graph.shapes
    if not builder.is_computed(node.inputs[0]) or math.prod(shapes[node.inputs[0]]) != math.prod(
        shapes[node.outputs[0]]
    ):
        return None
    return builder.reshaped(builder.view(node.inputs[0]), shapes[node.outputs[0]])


def _transpose(builder: Builder, node: Node) -> View | None:
    return builder.view(node.inputs[0]).transposed(node.attributes["perm"]) if "perm" in node.attributes else None


def _slice(builder: Builder, node: Node) -> View | None:
    if (indices := _indices(builder, node)) is None:
        return None
    view, count = builder.view(node.inputs[0]), len(indices[0])
    starts, ends, axes, steps = [*indices, *[list(range(count)), [1] * count][len(indices) - 2 :]]
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        if not (picked := range(view.shape[axis])[start:end:step]):
            return None
        view = builder.sliced(view, axis, picked)
    return view if view.shape == builder.graph.shapes[node.outputs[0]] else None


def _split(builder: Builder, node: Node) -> list[View]:
    view, axis = builder.view(node.inputs[0]), node.attributes.get("axis", 0)
    ends = itertools.accumulate(builder.graph.shapes[name][axis] for name in node.outputs)
    return [builder.sliced(view, axis, range(start, end)) for start, end in itertools.pairwise([0, *ends])]


def _gather(builder: Builder, node: Node) -> View | None:
    if (indices := _indices(builder, node)) is None or len(indices[0]) != 1:
        return None
    view, axis, ((index,),) = builder.view(node.inputs[0]), node.attributes.get("axis", 0), indices
    if not (picked := range(view.shape[axis])[index : index + 1 or None]) or index < -view.shape[axis]:
        return None
    return builder.reshaped(builder.sliced(view, axis, picked), builder.graph.shapes[node.outputs[0]])


def _depth_to_space(builder: Builder, node: Node) -> View | None:
    if node.attributes.get("mode") != b"CRD":  # PyTorch's
        return None
    view, block = builder.view(node.inputs[0]), node.attributes["blocksize"]
    batch, channels, height, width = view.shape
    if channels % block**2:
        return None
    parts = builder.reshaped(view, (batch, channels // block**2, block, block, height, width))
    return builder.reshaped(parts.transposed((0, 1, 4, 2, 5, 3)), builder.graph.shapes[node.outputs[0]])


def _concat(builder: Builder, node: Node) -> View | None:
    if not all(map(builder.is_computed, node.inputs)):
        return None
    views = [builder.view(name) for name in node.inputs]
    order, shape = views[0].memory_order, builder.graph.shapes[node.outputs[0]]
    axis, views = order.index(node.attributes["axis"] % len(order)), [view.transposed(order) for view in views]
    if axis == len(order) - 1 and shape[order[-1]] >= LANES:
        result = builder.joined(views)
    else:
        inputs = [builder.shaped(view) for view in views]
        result = builder.standard(Node("Concat", [], [], {"axis": axis}), inputs, [shape[each] for each in order])
    return result.transposed(np.argsort(order))


RULES = {
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Cast"), _reshape),
    "Transpose": _transpose,
    "Slice": _slice,
    "Split": _split,
    "Gather": _gather,
    "DepthToSpace": _depth_to_space,
    "Concat": _concat,
}
