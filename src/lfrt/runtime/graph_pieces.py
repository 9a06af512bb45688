"""Cuts an ONNX graph at lfrt's nodes, so that ONNX Runtime needs no custom operator."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx

from lfrt.kernels.scan_node import DOMAIN


class TensorType(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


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


def share_buffers(pieces: Sequence[Piece], types: Mapping[str, TensorType]) -> dict[str, str]:
    """For each piece's outputs, the tensor whose memory they use: their own, or that of a finished one."""
    last_use = {name: index for index, piece in enumerate(pieces) for name in piece.inputs}
    owner: dict[str, str] = {}
    free: list[str] = []
    for index, piece in enumerate(pieces):
        for name in piece.outputs:
            fitting = (other for other in free if _extent(types[other]) == _extent(types[name]))
            owner[name] = next(fitting, name)
            if owner[name] != name:
                free.remove(owner[name])
        free += [owner[name] for name in piece.inputs if name in owner and last_use[name] == index]
    return owner


def _extent(tensor: TensorType) -> tuple[int, np.dtype[Any]]:
    return int(np.prod(tensor.shape)), tensor.dtype


def _runs(nodes: Sequence[onnx.NodeProto]) -> Iterator[list[onnx.NodeProto]]:
    for is_kernel, run in itertools.groupby(nodes, lambda node: node.domain == DOMAIN):
        members = list(run)
        yield from ([node] for node in members) if is_kernel else [members]
