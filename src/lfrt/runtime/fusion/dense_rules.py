"""Lowers the layers that have weights. Their kernels all take channels last."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.kernels.conv_numba import ConvAxis, Convolution
from lfrt.kernels.line_program import Window
from lfrt.kernels.lines_numba import Op
from lfrt.kernels.scan_node import SCAN, scan_order
from lfrt.kernels.scan_numba import Scan
from lfrt.kernels.scan_operands import ACTIVATIONS
from lfrt.kernels.simd import LANES
from lfrt.kernels.upsample_numba import Upsampler
from lfrt.runtime.fusion.builder import Builder
from lfrt.runtime.fusion.static_graph import Node
from lfrt.runtime.fusion.views import View


def _weights(builder: Builder, node: Node, activations: int = 1) -> list[NDArray[Any]]:
    """Empty unless the first operands are computed and all the others are constant."""
    constants, names = builder.graph.constants, node.inputs[activations:]
    is_layer = all(map(builder.is_computed, node.inputs[:activations])) and all(name in constants for name in names)
    return [constants[name] for name in names] if is_layer else []


def _product(builder: Builder, x: View, weight: NDArray[Any], bias: Sequence[NDArray[Any]] = ()) -> View | None:
    if weight.ndim != 2 or len(weight) != x.shape[-1] or any(each.shape != weight.shape[1:] for each in bias):
        return None
    constants = np.vstack([weight, *(bias or [np.zeros_like(weight[0])])])
    return builder.layer(Op.PRODUCT, [x], weight.shape[1], constants=constants)


def _last_two_swapped(view: View) -> View:
    count = len(view.axes)
    return view.transposed([*range(count - 2), count - 1, count - 2])


def _matmul(builder: Builder, node: Node) -> View | None:
    if weights := _weights(builder, node):
        return _product(builder, builder.view(node.inputs[0]), weights[0])
    weight, x = builder.graph.constants.get(node.inputs[0]), builder.view(node.inputs[1])
    if weight is None or len(x.axes) < 2 or x.memory_order[-1] != len(x.axes) - 2:
        return None
    result = _product(builder, _last_two_swapped(x), weight.T)
    return result and _last_two_swapped(result)


def _gemm(builder: Builder, node: Node) -> View | None:
    plain = {"alpha": 1.0, "beta": 1.0, "transA": 0}
    if not (weights := _weights(builder, node)) or not plain.items() <= (plain | node.attributes).items():
        return None
    weight = weights[0].T if node.attributes.get("transB") else weights[0]
    return _product(builder, builder.view(node.inputs[0]), weight, weights[1:])


def _einsum(builder: Builder, node: Node) -> View | None:
    """Those that are one linear layer."""
    equation = node.attributes["equation"].decode().replace(" ", "")
    terms = equation.replace("->", ",").split(",")
    if len(weights := _weights(builder, node)) != 1 or len(terms) != 3 or "." in equation:
        return None
    given, own, result = terms
    summed, made = set(given) - set(result), set(result) - set(given)
    if (len(summed), len(made)) != (1, 1) or any(len(set(term)) != len(term) for term in terms):
        return None
    pair, x = summed.pop() + made.pop(), builder.view(node.inputs[0])
    if {label for label, size in zip(own, weights[0].shape, strict=True) if size > 1} != set(pair):
        return None
    kept = given.replace(pair[0], "")
    y = _product(builder, x.transposed(map(given.index, kept + pair[0])), np.einsum(f"{own}->{pair}", weights[0]))
    return y and y.transposed(map((kept + pair[1]).index, result))


def _layer_norm(builder: Builder, node: Node) -> View | None:
    x, weights = builder.view(node.inputs[0]), _weights(builder, node)
    width, is_last_axis = x.shape[-1], node.attributes.get("axis", -1) in (-1, len(x.axes) - 1)
    if {each.shape for each in weights} != {(width,)} or width % LANES or not is_last_axis or len(node.outputs) > 1:
        return None
    scale, shift, *_ = *weights, np.zeros(width)
    constants = np.array([scale, shift, np.full(width, node.attributes.get("epsilon", 1e-5))], np.float32)
    return builder.layer(Op.NORM, [x], constants=constants)


def _conv(builder: Builder, node: Node) -> View | None:
    x, weights, attributes = builder.view(node.inputs[0]), _weights(builder, node), node.attributes
    if not weights or len(x.axes) not in (3, 4) or attributes.get("auto_pad", b"NOTSET") != b"NOTSET":
        return None
    (weight, bias, *_), shape = (*weights, np.zeros(len(weights[0]), np.float32)), builder.graph.shapes[node.outputs[0]]
    groups, ones = attributes.get("group", 1), [1, 1]
    if (weight.shape[1] * groups, bias.shape) != (x.shape[1], shape[1:2]):
        return None
    settings = (attributes.get("strides", ones), attributes.get("dilations", ones), attributes.get("pads", [0, 0]))
    axes = [ConvAxis(1, 1, 1, 1, 1, 0), *map(ConvAxis, x.shape[2:], shape[2:], weight.shape[2:], *settings)]
    rows, columns = axes[-2:]
    x = x.transposed([0, *range(2, len(shape)), 1])
    weight = weight.reshape(*weight.shape[:2], rows.taps, columns.taps).transpose(2, 3, 1, 0)
    keeps_size = all((axis.result_size, axis.stride, axis.dilation) == (axis.size, 1, 1) for axis in axes)
    if groups == 1 and keeps_size and rows.taps == columns.taps == 1:
        y = _product(builder, x, weight[0, 0], [bias])
    elif groups == 1:
        y = builder.convolved(Convolution(shape[0], rows, columns, weight, bias, x.shape[-1:]), x, shape[2:])
    elif groups == shape[1] == x.shape[-1] and keeps_size:
        window = Window((rows.size, columns.size), (rows.taps, columns.taps), rows.padding, columns.padding)
        y = builder.layer(Op.DEPTHWISE, [x], constants=np.vstack([weight.reshape(-1, groups), bias]), window=window)
    else:
        return None
    return y and y.transposed([0, len(shape) - 1, *range(1, len(shape) - 1)])


def _upsampler(builder: Builder, node: Node) -> View:
    weights = dict(node.attributes)
    x = builder.view(node.inputs[0]).transposed(weights.pop("axes"))
    return builder.call(Upsampler(x.shape, **weights), [builder.stored(x)], builder.graph.shapes[node.outputs[0]])


def _scan(builder: Builder, node: Node) -> View | None:
    if not (weights := _weights(builder, node, ACTIVATIONS)):
        return None
    views = [builder.view(name) for name in node.inputs[:ACTIVATIONS]]
    kernel = Scan([view.shape for view in views], weights, scan_order(node.attributes))
    return builder.call(kernel, [builder.stored(view) for view in views], views[0].shape)


RULES = {
    "MatMul": _matmul,
    "Gemm": _gemm,
    "Einsum": _einsum,
    "LayerNormalization": _layer_norm,
    "Conv": _conv,
    "Upsampler": _upsampler,
    SCAN: _scan,
}
