"""The selective scan on device buffers that someone else owns: ONNX Runtime's neighbours, or TensorRT."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from lfrt.kernels.scan_operands import OPERANDS, checked_sizes
from lfrt.kernels.scan_order import ScanOrder, token_table
from lfrt.kernels.scan_plan import plan_forward
from lfrt.runtime.cuda.arrays import DeviceArray, allocate
from lfrt.runtime.cuda.launcher import BoundPlan, scratch_bytes
from lfrt.runtime.cuda.stream import Stream


class GpuScan:
    """Making one needs no GPU."""

    def __init__(self, shapes: Sequence[Sequence[int]], order: ScanOrder, multiprocessors: int) -> None:
        self._order = order
        self._plan = plan_forward(checked_sizes(shapes, order), order.length, multiprocessors)
        self.scratch_bytes = scratch_bytes(self._plan)

    def bind(self, operands: Sequence[DeviceArray], y: DeviceArray, scratch: DeviceArray) -> BoundPlan:
        """Only the first call for an order and a type allocates: the token table and the kernels."""
        buffers = {**dict(zip(OPERANDS, operands, strict=True)), "y": y, "table": _device_table(self._order)}
        return BoundPlan(self._plan, buffers, scratch)


@cache
def _device_table(order: ScanOrder) -> DeviceArray:
    """Kept for good, since CUDA graphs hold its address."""
    table, stream = allocate((order.paths, order.tokens), np.int32), Stream()
    stream.upload(token_table(order), table)
    stream.synchronise()
    return table
