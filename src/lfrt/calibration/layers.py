"""A graph's weighted layers, and which of them may be INT8 at all."""

from dataclasses import dataclass
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from lfrt.runtime.graph_tools import element_types, node_attributes
from lfrt.runtime.tasks import Task
from lfrt.runtime.workload import workload

_FEWEST_CHANNELS = 16  # what a tensor core takes at a time


@dataclass(frozen=True, eq=False)
class Layer:
    node: onnx.NodeProto
    weight: NDArray[Any]
    multiply_adds: int
    unfit: str  # why it cannot be INT8, or ""

    @property
    def name(self) -> str:
        return str(self.node.output[0])

    @property
    def is_convolution(self) -> bool:
        return bool(self.node.op_type == "Conv")

    @property
    def output_axis(self) -> int:
        """Of the weight. The input channels lie along the other of its first two axes."""
        return 0 if self.is_convolution or node_attributes(self.node).get("transB") else 1

    @property
    def inputs(self) -> int:
        return int(self.weight.shape[1 - self.output_axis])


def weighted_layers(wide: onnx.ModelProto, half: onnx.ModelProto, task: Task) -> list[Layer]:
    """From the specialised FP32 graph and its FP16 form, whose tensors have the same names."""
    weights, types = {tensor.name: tensor for tensor in wide.graph.initializer}, element_types(half)
    work, layers = workload(wide, task).multiply_adds, []
    for node in wide.graph.node:
        if node.output[0] in work and (constants := [name for name in node.input[:2] if name in weights]):
            weight = numpy_helper.to_array(weights[constants[0]])
            is_half = types[node.output[0]] == TensorProto.FLOAT16
            unfit = (
                _why_unfit(node, weight, constants[0]) if is_half else "FP32: the skip, or too wide a range for FP16"
            )
            layers.append(Layer(node, weight, work[node.output[0]], unfit))
    return layers


def _why_unfit(node: onnx.NodeProto, weight: NDArray[Any], weight_name: str) -> str:
    attributes = node_attributes(node)
    if attributes.get("group", 1) > 1:
        return "depthwise or grouped: INT8 saves nothing"
    plain_product = weight.ndim == 2 and not attributes.get("transA") and attributes.get("alpha", 1) == 1
    if weight_name != node.input[1] or not (node.op_type == "Conv" or plain_product):
        return "not a plain convolution or linear layer"
    return "too few channels: INT8 saves nothing" if min(weight.shape[:2]) < _FEWEST_CHANNELS else ""
