"""Small helpers for ONNX graphs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import onnxruntime

from lfrt.errors import LfrtError, first_line


def node_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


def copied(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


def replace_nodes(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> None:
    staged = onnx.GraphProto(node=nodes)  # they may belong to the list that is about to be emptied
    del graph.node[:]
    graph.node.extend(staged.node)


def drop_unused_constants(graph: onnx.GraphProto) -> None:
    used = {name for node in graph.node for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]


def tile_shape(end: onnx.ValueInfoProto) -> tuple[int, ...]:
    """Of a graph's input or output, without the batch axis. A free size is 0."""
    return tuple(axis.dim_value for axis in end.type.tensor_type.shape.dim[1:])


def cpu_session(content: bytes, options: Any = None) -> Any:
    options = options or onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors arrive as exceptions
    with onnx_runtime_errors("load"):
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


@contextmanager
def onnx_runtime_errors(verb: str) -> Iterator[None]:
    try:
        yield
    except LfrtError:
        raise
    except Exception as error:  # its exceptions have no narrower base class
        raise LfrtError(f"ONNX Runtime cannot {verb} the model: {first_line(error)}") from error


def element_types(model: onnx.ModelProto) -> dict[str, int]:
    """Of every tensor, as `TensorProto` numbers them."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = [*graph.input, *graph.output, *graph.value_info]
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    return types | {tensor.name: tensor.data_type for tensor in graph.initializer}
