"""What a lowered graph is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

from lfrt.kernels.conv_numba import Convolution
from lfrt.kernels.line_program import Layer
from lfrt.kernels.share import CpuKernel
from lfrt.runtime.fusion.static_graph import Node


@dataclass(frozen=True)
class Call:
    kernel: CpuKernel
    inputs: Sequence[str]
    outputs: Sequence[str]


@dataclass(frozen=True)
class Convolve:
    """It has no kernel yet, since its activation may still join it."""

    layer: Convolution
    inputs: Sequence[str]
    outputs: Sequence[str]


Step = Node | Layer | Convolve | Call  # a node is ONNX Runtime's
