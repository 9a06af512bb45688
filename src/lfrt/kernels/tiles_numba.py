"""Cutting tiles (with RGB to Y) and stitching them (blend, chroma, back to RGB) on the CPU.

Resizing chroma and converting back is linear, so an output pixel is simply
resize(pixel - gain * Y) + gain * (the network's Y).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.kernels.jit import inlined, kernel
from lfrt.kernels.tile_tables import Floats, FrameTables


@inlined
def _luma(line: NDArray[Any], x: int, colour: Floats, offset: float) -> Any:
    value = np.float32(offset)
    for c in range(line.shape[1]):
        value += colour[0, c] * np.float32(line[x, c])
    return value


@kernel
def cut_tile(views: NDArray[Any], tables: FrameTables, index: int, tile: Floats) -> None:
    """Fills `tile`, (U, h, V, w), which is a mosaic."""
    per_row = len(tables.columns.starts)
    window, place = divmod(index, len(tables.rows.starts) * per_row)
    first_u, first_v = tables.windows[window]
    rows, columns = tables.rows.sources[place // per_row], tables.columns.sources[place % per_row]
    for u, y, v in np.ndindex(tile.shape[:3]):
        line = views[first_u + u, first_v + v, rows[y]]
        for x in range(len(columns)):
            tile[u, y, v, x] = _luma(line, columns[x], tables.colour, tables.luma_offset)


@inlined
def _blend_row(ring: Floats, tables: FrameTables, window: int, u: int, v: int, y: int, left: int, luma: Floats) -> None:
    rows, columns = tables.rows, tables.columns
    luma.fill(0)
    for row in range(rows.covering[y, 0], rows.covering[y, 1]):
        inside = y - rows.starts[row]
        share = rows.blend[row, inside]
        for column in range(columns.covering[left, 0], columns.covering[left + len(luma) - 1, 1]):
            start = columns.starts[column] - left
            slot = ((window * len(rows.starts) + row) * len(columns.starts) + column) % len(ring)
            first, stop = max(0, -start), min(ring.shape[4], len(luma) - start)
            target = luma[start + first : start + stop]
            values, blend = ring[slot, u, inside, v, first:stop], columns.blend[column, first:stop]
            for x in range(len(target)):
                target[x] += share * blend[x] * values[x]


@inlined
def _widen_chroma(
    line: NDArray[Any], tables: FrameTables, left: int, under: tuple[int, int], narrow: Floats, wide: Floats
) -> None:
    """What Y leaves of one input row, resized across. `under` is the range of input pixels that this takes."""
    channels, right = line.shape[1], left + wide.shape[1]
    for x in range(under[0], under[1]):
        luma = _luma(line, x, tables.colour, tables.luma_offset)
        for c in range(channels):
            narrow[c, x] = np.float32(line[x, c]) - tables.colour[1, c] * luma
    sources, weights = tables.columns.cubic_sources[left:right], tables.columns.cubic_weights[left:right]
    for c in range(channels):
        for x in range(len(sources)):
            value = np.float32(0)
            for tap in range(4):
                value += weights[x, tap] * narrow[c, np.uint32(sources[x, tap])]
            wide[c, x] = value


@kernel
def stitch_views(
    views: NDArray[Any],
    ring: Floats,
    tables: FrameTables,
    window: int,
    chosen: NDArray[np.int64],
    rows: tuple[int, int],
    columns: tuple[int, int],
    white: int,
    result: NDArray[Any],
) -> bool:
    """Writes a rectangle of the chosen views, (count, 2), from the ring of network outputs, (slots, U, h, V, w).

    Integer pixels are rounded and clipped to `white`. Returns whether the network's output was finite.
    """
    left, width, channels = columns[0], columns[1] - columns[0], result.shape[4]
    luma, mixed = np.empty(width, np.float32), np.empty(width, np.float32)
    narrow = np.empty((channels, views.shape[3]), np.float32)
    # The four input rows under an output row are neighbours, so they never share a place modulo 4.
    wide, held = np.empty((4, channels, width), np.float32), np.full(4, -1)
    under, finite = (views.shape[3], 0), True
    for source in tables.columns.cubic_sources[left : left + width].flat:
        under = (min(under[0], int(source)), max(under[1], int(source) + 1))
    for index, down in np.ndindex(len(chosen), rows[1] - rows[0]):
        u, v, y = chosen[index, 0], chosen[index, 1], rows[0] + down
        if down == 0:
            held.fill(-1)
        _blend_row(ring, tables, window, u - tables.windows[window, 0], v - tables.windows[window, 1], y, left, luma)
        for x in range(width):
            finite &= abs(luma[x]) < np.float32(np.inf)
        sources, target = tables.rows.cubic_sources[y], result[u, v, y, left : left + width]
        for row in sources:
            if held[row % 4] != row:
                held[row % 4] = row
                _widen_chroma(views[u, v, row], tables, left, under, narrow, wide[row % 4])
        for c in range(channels):
            gain = tables.colour[1, c]
            for x in range(width):
                mixed[x] = gain * luma[x]
            for tap in range(4):
                weight, chroma = tables.rows.cubic_weights[y, tap], wide[sources[tap] % 4, c]
                for x in range(width):
                    mixed[x] += weight * chroma[x]
            if white > 1:
                for x in range(width):
                    mixed[x] = min(max(mixed[x], np.float32(0)), np.float32(white)) + np.float32(0.5)
            for x in range(width):
                target[x, c] = mixed[x]
    return finite
