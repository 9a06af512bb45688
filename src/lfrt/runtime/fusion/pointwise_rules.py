"""Lowers the nodes that work on each value alone. They run in the order that their operands already have."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.kernels.lines_numba import Op
from lfrt.kernels.simd import LANES
from lfrt.runtime.fusion.builder import Builder
from lfrt.runtime.fusion.static_graph import Node
from lfrt.runtime.fusion.views import View

_IDIOMS = {"Silu": Op.SILU, "Gelu": Op.GELU, "Int8Rounding": Op.INT8_ROUNDING}  # ONNX Runtime has no such nodes
_OF_TWO_TENSORS = {"Add": Op.ADD, "Sub": Op.SUBTRACT, "Mul": Op.MULTIPLY}

Operand = View | NDArray[Any]


def _pointwise(builder: Builder, node: Node) -> View | None:
    graph, shape = builder.graph, builder.graph.shapes[node.outputs[0]]
    full = [builder.view(name) for name in node.inputs if builder.is_computed(name) and graph.shapes[name] == shape]
    if not full:
        return None
    order = max(full, key=lambda view: builder.is_stored(view.transposed(view.memory_order))).memory_order

    def in_order(name: str) -> Operand:
        with_every_axis = ((1,) * len(shape) + graph.shapes[name])[-len(shape) :]
        if name in graph.constants:
            return graph.constants[name].reshape(with_every_axis).transpose(order)
        return builder.reshaped(builder.view(name), with_every_axis).transposed(order)

    operands, shape = [in_order(name) for name in node.inputs], tuple(shape[axis] for axis in order)
    views = [each for each in operands if isinstance(each, View)]
    is_worthwhile = shape[-1] >= LANES or node.kind in _IDIOMS
    if is_worthwhile and all(view.shape == shape for view in views) and (found := _as_layer(node, operands)):
        op, rows = found
        constants = np.array([np.broadcast_to(row, shape[-1:]) for row in rows], np.float32) if rows else None
        result = builder.layer(op, views, constants=constants)
    else:
        inputs = [builder.shaped(each) if isinstance(each, View) else graph.new_constant(each) for each in operands]
        result = builder.standard(node, inputs, shape)
    return result.transposed(np.argsort(order))


def _as_layer(node: Node, operands: list[Operand]) -> tuple[Op, list[Any]] | None:
    """The operation and its constants, each a number or one for each channel."""
    constants = [each for each in operands if not isinstance(each, View)]
    if node.kind in _IDIOMS:
        return _IDIOMS[node.kind], list(node.attributes.values())
    if node.kind in ("Relu", "LeakyRelu"):
        return Op.LEAKY_RELU, [node.attributes.get("alpha", 0.01) if node.kind == "LeakyRelu" else 0]
    if not constants:
        return (_OF_TWO_TENSORS[node.kind], []) if node.kind in _OF_TWO_TENSORS else None
    if constants[0].size != constants[0].shape[-1]:
        return None
    row, comes_last = constants[0].ravel(), isinstance(operands[0], View)
    match node.kind:
        case "Add":
            return Op.AFFINE, [1, row]
        case "Mul":
            return Op.AFFINE, [row, 0]
        case "Sub":
            return Op.AFFINE, [1, -row] if comes_last else [-1, row]
        case "PRelu" if comes_last:
            return Op.LEAKY_RELU, [row]
    return None


_KINDS = (*_IDIOMS, *_OF_TWO_TENSORS, "Div", "Relu", "LeakyRelu", "PRelu", "Sigmoid", "Tanh", "Exp", "Erf", "Softplus")
RULES = dict.fromkeys(_KINDS, _pointwise)
