"""The tables that tell the cutting and stitching kernels where everything lies."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int32]
Floats = NDArray[np.float32]


class AxisTables(NamedTuple):
    """One pixel axis. "Large" is the output's resolution."""

    sources: Ints  # (tiles, tile): the input pixel at each place in a tile
    starts: Ints  # (tiles,): where each tile begins, in large pixels; negative if it is padded
    blend: Floats  # (tiles, large tile): its share of each output pixel
    covering: Ints  # (large size, 2): the first tile with a share in each pixel, and the one past the last
    cubic_sources: Ints  # (large size, 4)
    cubic_weights: Floats  # (large size, 4)


class FrameTables(NamedTuple):
    """Tiles are numbered by window of views, then row, then column."""

    rows: AxisTables
    columns: AxisTables
    windows: Ints  # (windows, 2): each one's first view
    colour: Floats  # (2, channels): the weight of each channel in Y, and of Y in each channel
    luma_offset: float

    def placed(self, upload: Callable[[Any], Any]) -> "FrameTables":
        """The same tables in a device's memory."""
        rows, columns = (AxisTables(*map(upload, axis)) for axis in (self.rows, self.columns))
        return FrameTables(rows, columns, upload(self.windows), upload(self.colour), self.luma_offset)


class Band(NamedTuple):
    """Output pixels of the views that one window is responsible for."""

    window: int
    view_rows: range
    view_columns: range
    rows: range
    columns: range
