"""Host memory, Numba's kernels and a thread for each core."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lfrt.errors import LfrtError
from lfrt.kernels.scan_numba import scan_forward
from lfrt.kernels.scan_order import ScanOrder
from lfrt.kernels.simd import aligned_zeros
from lfrt.kernels.tile_tables import Band, FrameTables
from lfrt.kernels.tiles_numba import cut_tile, stitch_views
from lfrt.lightfield.checks import checked_light_field
from lfrt.lightfield.colour import full_scale
from lfrt.runtime.device import NOT_FINITE, Array, FrameWork, Reshaping, Work, host_result
from lfrt.threads import usable_cores


def _fulfil(future: Future[Any], work: Callable[[], Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)


class CpuDevice:
    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or usable_cores()
        self._pool = ThreadPoolExecutor(self.threads, thread_name_prefix="lfrt")

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        # These futures exist before any work does, so that a Ctrl-C inside `submit` cannot lose one.
        jobs = [(Future[Any](), partial(function, item)) for item in items]
        try:
            for job in jobs:
                self._pool.submit(_fulfil, *job)
            return [future.result() for future, _ in jobs]
        finally:
            wait([future for future, _ in jobs if not future.cancel()])  # none may still be writing to the buffers

    def together(self, works: Sequence[Work]) -> None:
        """Does the first on this thread. The pool must have threads to spare for the others."""
        futures = [self._pool.submit(work) for work in works[1:]]
        try:
            works[0]()
        finally:
            for future in futures:
                future.result()

    def zeros(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        size = math.prod(shape)
        words = aligned_zeros((math.ceil(size * np.dtype(dtype).itemsize / 4),))
        return words.view(dtype)[:size].reshape(shape)

    def upload(self, array: NDArray[Any], target: Array = None) -> Array:
        target = self.zeros(array.shape, array.dtype) if target is None else target
        target[...] = array
        return target

    def download(self, array: Array) -> NDArray[Any]:
        return np.array(array)

    def address(self, array: Array) -> int:
        return int(array.ctypes.data)

    def process(self, light_field: Any, out: Any, stream: Any, result_shape: Reshaping, work: FrameWork) -> Any:
        if stream is not None:
            raise LfrtError("a CUDA stream was given, but this model runs on the CPU")
        views = checked_light_field(light_field)
        result = host_result(light_field, out, result_shape(views.shape, views.dtype))
        direct = result.dtype == views.dtype and result.flags.c_contiguous
        work(views, target := result if direct else np.empty(result.shape, views.dtype))
        if not direct:
            result[...] = target
        return result

    def scan(self, operands: Sequence[Array], order: ScanOrder, y: Array) -> Work:
        return lambda: scan_forward(operands, order, y)

    def cut(self, views: Array, tables: FrameTables, indices: range, tiles: Array) -> None:
        for index, tile in zip(indices, tiles, strict=False):
            cut_tile(views, tables, index, tile)

    def stitch(self, views: Array, ring: Array, tables: FrameTables, band: Band, result: Array) -> None:
        rectangle = (band.rows.start, band.rows.stop), (band.columns.start, band.columns.stop)
        chosen = np.array(list(itertools.product(band.view_rows, band.view_columns)))
        finite = self.map(
            lambda some: stitch_views(
                views, ring, tables, band.window, some, *rectangle, full_scale(result.dtype), result
            ),
            np.array_split(chosen, min(self.threads, len(chosen))),
        )
        if not all(finite):
            raise LfrtError(NOT_FINITE)
