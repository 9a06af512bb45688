"""The GPU as a pipeline's device: a frame goes up once and comes down once, and the host touches no pixel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lfrt.errors import LfrtError
from lfrt.kernels.scan_order import ScanOrder
from lfrt.kernels.tile_tables import Band, FrameTables
from lfrt.kernels.tiles_plan import plan_cut, plan_stitch, table_buffers
from lfrt.lightfield.checks import check_layout, checked_light_field
from lfrt.runtime.cuda.arrays import DeviceArray, allocate, borrow, is_on_gpu, page_locked_flag
from lfrt.runtime.cuda.driver import bindings, gpu
from lfrt.runtime.cuda.launcher import BoundPlan
from lfrt.runtime.cuda.scan import GpuScan
from lfrt.runtime.cuda.stream import Stream, stream_handle
from lfrt.runtime.device import NOT_FINITE, Array, FrameWork, Reshaping, Work, check_out, host_result

_LEGACY_STREAM = 1  # CU_STREAM_LEGACY: where PyTorch and CuPy work unless told otherwise
_PIXEL_TYPES = (np.uint8, np.uint16, np.float32)


class CudaDevice:
    def __init__(self) -> None:
        self.stream = Stream()
        self._not_finite = self.zeros((1,), np.int32)
        self._seen_not_finite = page_locked_flag(self)
        self._scan_scratch = allocate((0,), np.uint8)
        self._frames: tuple[DeviceArray, DeviceArray] | None = None

    def zeros(self, shape: Sequence[int], dtype: DTypeLike) -> DeviceArray:
        array = allocate(shape, dtype)
        self.stream.clear(array)
        return array

    def upload(self, array: NDArray[Any], target: Array = None) -> Array:
        target = allocate(array.shape, array.dtype) if target is None else target
        self.stream.upload(array, target)
        return target

    def download(self, array: DeviceArray) -> NDArray[Any]:
        host = np.empty(array.shape, array.dtype)
        self.stream.download(array, host)
        return host

    def address(self, array: DeviceArray) -> int:
        return array.address

    def process(self, light_field: Any, out: Any, stream: Any, result_shape: Reshaping, work: FrameWork) -> Any:
        self._refuse_if_not_finite("in an earlier frame, ")
        if on_gpu := is_on_gpu(light_field):
            result = self._process_on_gpu(light_field, out, stream, result_shape, work)
        else:
            result = self._process_from_host(light_field, out, result_shape, work)
        waits = stream is None or not on_gpu
        self.stream.download(self._not_finite, self._seen_not_finite, waits)
        if waits:
            self._refuse_if_not_finite("")
        return result

    def scan(self, operands: Sequence[DeviceArray], order: ScanOrder, y: DeviceArray) -> Work:
        scan = GpuScan([operand.shape for operand in operands], order, gpu().facts.multiprocessors)
        if scan.scratch_bytes > self._scan_scratch.nbytes:
            self._scan_scratch = allocate((scan.scratch_bytes,), np.uint8)
        bound = scan.bind(operands, y, self._scan_scratch)  # shared by the scans, which run in turn
        return lambda: bound.launch(self.stream.handle)

    def cut(self, views: DeviceArray, tables: FrameTables, indices: range, tiles: DeviceArray) -> None:
        buffers = {"views": views, "tiles": tiles, **table_buffers(tables)}
        BoundPlan(plan_cut(views.shape, tiles.shape, tables, indices), buffers).launch(self.stream.handle)

    def stitch(
        self, views: DeviceArray, ring: DeviceArray, tables: FrameTables, band: Band, result: DeviceArray
    ) -> None:
        buffers = {
            "views": views,
            "ring": ring,
            "result": result,
            "not_finite": self._not_finite,
            **table_buffers(tables),
        }
        BoundPlan(plan_stitch(views.shape, ring.shape, tables, band), buffers).launch(self.stream.handle)

    def _refuse_if_not_finite(self, when: str) -> None:
        """The stitching kernel sets the flag, and it stays set until it is reported here."""
        if self._seen_not_finite[0]:
            self.stream.clear(self._not_finite)
            self.stream.download(self._not_finite, self._seen_not_finite)
            raise LfrtError(when + NOT_FINITE)

    def _process_from_host(self, light_field: Any, out: Any, result_shape: Reshaping, work: FrameWork) -> Any:
        views = checked_light_field(light_field)
        result = host_result(light_field, out, result_shape(views.shape, views.dtype))
        dtype = np.dtype(np.float32) if views.dtype.kind == "f" else views.dtype
        if self._frames is None or (self._frames[0].shape, self._frames[0].dtype) != (views.shape, dtype):
            self._frames = None  # freed first, for a small GPU
            self._frames = allocate(views.shape, dtype), allocate(result.shape, dtype)
        self.stream.upload(views, self._frames[0])
        work(*self._frames)
        if result.dtype == dtype and result.flags.c_contiguous:
            self.stream.download(self._frames[1], result)
        else:
            result[...] = self.download(self._frames[1])
        return result

    def _process_on_gpu(self, light_field: Any, out: Any, stream: Any, result_shape: Reshaping, work: FrameWork) -> Any:
        caller = _LEGACY_STREAM if stream is None else stream_handle(stream)
        views = self._borrow(light_field)
        shape = result_shape(views.shape, views.dtype)
        result = allocate(shape, views.dtype) if out is None else self._borrow(out)
        check_out(result, shape, views.dtype)
        if result.address < views.address + views.nbytes and views.address < result.address + result.nbytes:
            raise LfrtError("`out` overlaps the input; give it memory of its own")
        self.stream.order(caller, self.stream.handle)
        try:
            work(views, result)
        finally:
            self.stream.order(self.stream.handle, caller)
        return result if out is None else out

    def _borrow(self, array: Any) -> DeviceArray:
        if not is_on_gpu(array):
            raise LfrtError("for an input on the GPU, `out` must be on the GPU too")
        borrowed, producer = borrow(array, self.stream.handle)
        check_layout(borrowed.shape, borrowed.dtype)
        if borrowed.dtype not in _PIXEL_TYPES:
            raise LfrtError(f"found a device array of {borrowed.dtype}; expected uint8, uint16 or float32")
        attribute = bindings().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        if ordinal := gpu().call("cuPointerGetAttribute", attribute, borrowed.address):
            raise LfrtError(
                f"the array is on GPU {ordinal}, but lfrt uses the first; choose it with CUDA_VISIBLE_DEVICES"
            )
        if producer is not None:
            self.stream.order(producer, self.stream.handle)
        return borrowed
