"""Divides a light field into the model's tiles, and schedules their stitching."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from lfrt.kernels.tile_tables import AxisTables, Band, FrameTables
from lfrt.lightfield.colour import full_scale, luma_mix
from lfrt.lightfield.resize import cubic_taps, mirrored
from lfrt.runtime.choices import Tiling
from lfrt.runtime.tasks import SpatialTask


class Step(NamedTuple):
    tiles: range  # one batch
    bands: list[Band]  # what can be stitched once that batch is done


class Schedule(NamedTuple):
    """Network outputs wait in a ring until the tiles below them come: about one row of tiles, whatever the height."""

    steps: list[Step]
    ring_size: int  # tiles; a multiple of the batch

    @property
    def tiles(self) -> int:
        return self.steps[-1].tiles.stop


def axis_tables(size: int, tile: int, scale: int, tiling: Tiling) -> AxisTables:
    centres = np.arange(tile * scale) + 0.5
    if tiling == "basiclfsr":
        stride = max(1, tile // 2)
        border = (tile - stride) // 2
        starts = np.arange(math.ceil(size / stride)) * stride - border
        profile = ((centres > border * scale) & (centres < (border + stride) * scale)).astype(np.float64)
    else:
        overlap = tile // 4
        count = max(1, math.ceil((size - overlap) / (tile - overlap)))
        starts = np.linspace(0, size - tile, count).round().astype(int)
        profile = np.minimum(centres, centres[::-1]) ** 2

    places = starts[:, None] * scale + np.arange(tile * scale)
    used = (places >= 0) & (places < size * scale) & (profile > 0)
    owners, inside = used.nonzero()
    blend = np.zeros(places.shape)
    blend[used] = profile[inside] / np.bincount(places[used], profile[inside])[places[used]]
    first = np.full(size * scale, len(starts))
    np.minimum.at(first, places[used], owners)
    cubic_sources, cubic_weights = cubic_taps(size, scale)
    return AxisTables(
        sources=mirrored(starts[:, None] + np.arange(tile), size).astype(np.int32),
        starts=(starts * scale).astype(np.int32),
        blend=blend.astype(np.float32),
        covering=np.stack([first, first + np.bincount(places[used])], axis=1).astype(np.int32),
        cubic_sources=cubic_sources.astype(np.int32),
        cubic_weights=cubic_weights.astype(np.float32),
    )


def view_windows(views: int, window: int) -> list[tuple[int, range]]:
    """Each window's first view, and the views taken from it: those nearest to its centre."""
    starts = np.linspace(0, views - window, math.ceil(views / window)).round().astype(int).tolist()
    borders = [(left + right + window) // 2 for left, right in itertools.pairwise(starts)]
    return list(zip(starts, itertools.starmap(range, itertools.pairwise([0, *borders, views])), strict=True))


def plan_frame(
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    task: SpatialTask,
    tiling: Tiling,
    batch: int,
) -> tuple[FrameTables, Schedule]:
    windows = list(itertools.product(*(view_windows(shape[axis], task.grid[axis]) for axis in range(2))))
    rows, columns = (axis_tables(shape[2 + axis], task.tile[axis], task.scale, tiling) for axis in range(2))
    mix, white = luma_mix(shape[4]), full_scale(dtype)
    tables = FrameTables(
        rows,
        columns,
        windows=np.array([(down[0], across[0]) for down, across in windows], np.int32),
        colour=np.array([mix.weights / white, mix.gains * white], np.float32),
        luma_offset=mix.offset,
    )
    return tables, _schedule(tables, [(down[1], across[1]) for down, across in windows], batch)


def _completed(axis: AxisTables) -> list[int]:
    """How many output pixels need only the first 0, 1, 2... tiles."""
    return np.searchsorted(axis.covering[:, 1], np.arange(len(axis.starts) + 1), side="right").tolist()  # type: ignore[no-any-return]


def _schedule(tables: FrameTables, window_views: list[tuple[range, range]], batch: int) -> Schedule:
    tile_rows, per_row = len(tables.rows.starts), len(tables.columns.starts)
    total = len(window_views) * tile_rows * per_row
    steps = [Step(range(first, min(first + batch, total)), []) for first in range(0, total, batch)]
    down, across, ring_batches = _completed(tables.rows), _completed(tables.columns), 1
    for newest, step in enumerate(steps):
        for line in range(step.tiles[0] // per_row, step.tiles[-1] // per_row + 1):
            window, row = divmod(line, tile_rows)
            left, right = (
                across[min(max(end - line * per_row, 0), per_row)] for end in (step.tiles[0], step.tiles.stop)
            )
            if down[row] < down[row + 1] and left < right:
                step.bands.append(Band(window, *window_views[window], range(*down[row : row + 2]), range(left, right)))
                oldest_line = window * tile_rows + tables.rows.covering[down[row], 0]
                oldest = int(oldest_line * per_row + tables.columns.covering[left, 0]) // batch
                ring_batches = max(ring_batches, newest - oldest + 1)
    return Schedule(steps, ring_batches * batch)
