"""A graph with its constants as arrays, and the shapes of its float tensors."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from lfrt.runtime.folding import static_types
from lfrt.runtime.graph_tools import node_attributes


@dataclass(frozen=True)
class Node:
    """One of the file's nodes, or a stand-in for several."""

    kind: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    source: onnx.NodeProto | None = None

    def as_proto(self) -> onnx.NodeProto:
        if self.source is None:
            return helper.make_node(self.kind, self.inputs, self.outputs, **self.attributes)
        node = helper.make_node(self.kind, self.inputs, self.outputs, domain=self.source.domain)
        node.attribute.extend(self.source.attribute)
        return node


class StaticGraph:
    def __init__(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        self.nodes = [
            Node(node.op_type, list(node.input), list(node.output), node_attributes(node), node) for node in graph.node
        ]
        self.constants: dict[str, NDArray[Any]] = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self.output = graph.output[0].name
        self._types = static_types(model, 1)
        self.shapes = {name: shape for name, (shape, dtype) in self._types.items() if shape and dtype == np.float32}
        self.shapes |= {name: value.shape for name, value in self.constants.items() if value.dtype == np.float32}
        self._numbers = itertools.count()

    def can_be_cut_anywhere(self) -> bool:
        """Every tensor must fit a NumPy buffer of known size, and no node may read one that it does not name."""
        read = {name for node in self.nodes for name in node.inputs} - {"", *self.constants}
        has_branches = any(
            isinstance(each, onnx.GraphProto) for node in self.nodes for each in node.attributes.values()
        )
        return not has_branches and all(name in self._types and self._types[name].dtype.kind in "fiub" for name in read)

    def new_tensor(self, shape: Sequence[int]) -> str:
        name = f"lfrt/{next(self._numbers)}"
        self.shapes[name] = tuple(shape)
        return name

    def new_constant(self, value: NDArray[Any]) -> str:
        name = self.new_tensor(value.shape)
        self.constants[name] = value
        return name
