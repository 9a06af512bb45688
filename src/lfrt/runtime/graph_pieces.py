"""Cuts an ONNX graph at lfrt's nodes, so that ONNX Runtime needs no custom operator."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx

from lfrt.kernels.scan_node import DOMAIN

_SLACK = 8  # a small tensor may live long, and must not hold up a memory much larger than itself


class TensorType(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Piece:
    """A run of standard nodes, or one of lfrt's."""

    nodes: list[onnx.NodeProto]
    inputs: list[str]  # computed earlier: constants are not among them
    outputs: list[str]  # needed later

    @property
    def is_kernel(self) -> bool:
        return bool(self.nodes[0].domain == DOMAIN)


def split(graph: onnx.GraphProto) -> list[Piece]:
    constants = {tensor.name for tensor in graph.initializer}
    needed = {value.name for value in graph.output}
    pieces = []
    for nodes in reversed(list(_runs(graph.node))):
        made = [name for node in nodes for name in node.output]
        read = dict.fromkeys(name for node in nodes for name in node.input if name)
        inputs = [name for name in read if name not in constants and name not in made]
        if outputs := [name for name in made if name in needed]:
            pieces.append(Piece(nodes, inputs, outputs))
            needed.update(inputs)
    return pieces[::-1]


def piece_model(model: onnx.ModelProto, piece: Piece, types: Mapping[str, TensorType]) -> bytes:
    """The piece as a model of its own, with fixed input shapes."""
    read = {name for node in piece.nodes for name in node.input}
    inputs = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(types[name].dtype), types[name].shape
        )
        for name in piece.inputs
    ]
    outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in piece.outputs]
    constants = [tensor for tensor in model.graph.initializer if tensor.name in read]
    graph = onnx.helper.make_graph(piece.nodes, "piece", inputs, outputs, constants)
    opsets = [opset for opset in model.opset_import if opset.domain != DOMAIN]
    return bytes(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=model.ir_version).SerializeToString())


def share_buffers(pieces: Sequence[Piece], types: Mapping[str, TensorType]) -> tuple[dict[str, str], dict[str, int]]:
    """For each piece's outputs, the tensor whose memory they use: their own, or that of a finished one.

    Also the size that each such memory needs.
    """
    last_use = {name: index for index, piece in enumerate(pieces) for name in piece.inputs}
    owners: dict[str, str] = {}
    sizes: dict[str, int] = {}
    free: list[str] = []  # the latest first, as they may still be in a cache
    for index, piece in enumerate(pieces):
        for name in piece.outputs:
            size, dtype = types[name].size, types[name].dtype
            fitting = [other for other in free if types[other].dtype == dtype and sizes[other] <= _SLACK * size]
            owner = owners[name] = min(fitting, key=lambda other: abs(sizes[other] - size), default=name)
            sizes[owner] = max(size, sizes.get(owner, 0))
            free = [other for other in free if other != owner]
        free = [owners[name] for name in piece.inputs if name in owners and last_use[name] == index] + free
    return owners, sizes


def _runs(nodes: Sequence[onnx.NodeProto]) -> Iterator[list[onnx.NodeProto]]:
    for is_kernel, run in itertools.groupby(nodes, lambda node: node.domain == DOMAIN):
        members = list(run)
        yield from ([node] for node in members) if is_kernel else [members]
