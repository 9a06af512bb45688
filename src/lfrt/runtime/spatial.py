"""Spatial super-resolution: cut, run, stitch. It is the same on every back end."""

from typing import Any, NamedTuple

import numpy as np

from lfrt.errors import LfrtError
from lfrt.kernels.tile_tables import FrameTables
from lfrt.lightfield.checks import check_size
from lfrt.lightfield.layout import pair_text
from lfrt.runtime.choices import Tiling
from lfrt.runtime.device import Array, Network
from lfrt.runtime.model import Model, Progress
from lfrt.runtime.model_file import ModelInfo
from lfrt.runtime.tasks import SpatialTask
from lfrt.runtime.tiling import Schedule, plan_frame


class _Frame(NamedTuple):
    """What is kept from call to call while the input's shape and type stay the same."""

    key: object
    tables: FrameTables
    schedule: Schedule
    ring: Array


class SpatialModel(Model):
    def __init__(self, network: Network, info: ModelInfo, backend: str, tiling: Tiling = "blended") -> None:
        super().__init__(info, backend)
        assert isinstance(info.task, SpatialTask)
        self.task, self.tiling, self._network = info.task, tiling, network
        self._tiles = network.device.zeros((network.batch, *self.task.input_shape), np.float32)
        self._frame: _Frame | None = None

    def __call__(  # type: ignore[override]
        self, light_field: Any, *, progress: Progress | None = None, out: Any = None, stream: Any = None
    ) -> Any:
        """`out` receives the result. With a CUDA `stream`, device arrays are used in its order, with no wait."""
        with self._lock:
            return self._network.device.process(
                light_field,
                out,
                stream,
                self.result_shape,
                lambda views, result: self._enlarge(views, result, progress),
            )

    def result_shape(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
        rows, columns, height, width, channels = shape
        grid, scale = self.task.grid, self.task.scale
        if rows < grid[0] or columns < grid[1]:
            fitting = pair_text((min(rows, grid[0]), min(columns, grid[1])))
            raise LfrtError(
                f"the light field has {rows}x{columns} views, but the model needs at least {pair_text(grid)}; "
                f"make one that fits with `lfrt export CHECKPOINT --grid {fitting} -o MODEL.onnx`"
            )
        enlarged = (rows, columns, height * scale, width * scale, channels)
        check_size(enlarged, dtype, "the result")
        return enlarged

    def _enlarge(self, views: Array, result: Array, progress: Progress | None) -> None:
        network, device = self._network, self._network.device
        _, tables, schedule, outputs = self._frame_for(views)
        tiles, ring = self._by_view(self._tiles), self._by_view(outputs)
        for indices, bands in schedule.steps:
            device.cut(views, tables, indices, tiles)
            slot = indices.start % schedule.ring_size
            network.run(self._tiles, outputs[slot : slot + network.batch], len(indices))
            for band in bands:
                device.stitch(views, ring, tables, band, result)
            if progress:
                progress(indices.stop, schedule.tiles)

    def _frame_for(self, views: Array) -> _Frame:
        key, device = (views.shape, views.dtype), self._network.device
        if self._frame is None or self._frame.key != key:
            tables, schedule = plan_frame(views.shape, views.dtype, self.task, self.tiling, self._network.batch)
            ring = device.zeros((schedule.ring_size, *self.task.output_shape), np.float32)
            self._frame = _Frame(key, tables.placed(device.upload), schedule, ring)
        return self._frame

    def _by_view(self, mosaics: Array) -> Array:
        (count, _, height, width), (rows, columns) = mosaics.shape, self.task.grid
        return mosaics.reshape((count, rows, height // rows, columns, width // columns))
