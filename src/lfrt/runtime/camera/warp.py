"""Resamples one view through a homography. Four neighbouring pixels, with all their channels, fill one vector."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.kernels.jit import inlined, kernel
from lfrt.kernels.simd import LANES, load, store
from lfrt.lightfield.colour import full_scale

Floats = NDArray[np.float32]

# Each row holds one power of the position between two pixels, from the third down; each column is a tap.
_CATMULL_ROM = np.array([[-1, 3, -3, 1], [2, -5, 4, -1], [-1, 0, 1, 0], [0, 2, 0, 0]], np.float32) / 2


def warp(tile: NDArray[Any], homography: NDArray[np.float64], gain: tuple[float, ...], view: NDArray[Any]) -> None:
    """Bicubic, into a contiguous view. The homography maps its (x, y, 1) to the tile's, whose edge repeats outwards."""
    height, width, channels = tile.shape
    pixels = np.empty((height + 3) * (width + 3) * channels + LANES, np.float32)
    pixels[-LANES:] = 0  # the last loads reach this far
    padded = pixels[:-LANES].reshape(height + 3, width + 3, channels)
    padded[1:-2, 1:-2] = tile
    padded[1:-2, :1], padded[1:-2, -2:] = tile[:, :1], tile[:, -1:]
    padded[:1], padded[-2:] = padded[1], padded[-3]
    across = np.zeros((4, LANES), np.float32)
    across[:, : 4 * channels] = (_CATMULL_ROM[..., None] * np.broadcast_to(gain, channels)).reshape(4, -1)
    white = full_scale(view.dtype) if view.dtype.kind == "u" else 0
    # A tuple's length is part of its type, so the kernel is compiled for this number of channels.
    _warp(pixels, (height, width), tuple(range(channels)), homography, across, white, view.reshape(len(view), -1))


@inlined
def _inside(position: float, size: int) -> float:
    """Also for NaN, as the loads are not checked."""
    return min(size - 1.0, position) if position > 0 else 0.0


@inlined
def _weight(t: np.float32, tap: int) -> Any:
    return ((_CATMULL_ROM[0, tap] * t + _CATMULL_ROM[1, tap]) * t + _CATMULL_ROM[2, tap]) * t + _CATMULL_ROM[3, tap]


@kernel
def _warp(
    pixels: Floats,
    size: tuple[int, int],
    channels: tuple[int, ...],
    h: NDArray[np.float64],
    across: Floats,
    white: int,
    view: NDArray[Any],
) -> None:
    count = len(channels)
    width, stride = view.shape[1] // count, (size[1] + 3) * count
    starts, right, down = np.empty(width, np.int64), np.empty(width, np.float32), np.empty((4, width), np.float32)
    below, products = np.empty(width, np.float32), np.empty((width, LANES), np.float32)
    sums = np.empty(width * count, np.float32)
    cubes, squares, lines, ones = load(across, (0, 0)), load(across, (1, 0)), load(across, (2, 0)), load(across, (3, 0))
    (xx, xy, x0), (yx, yy, y0), (wx, wy, w0) = h[0], h[1], h[2]
    for y in range(len(view)):
        for x in range(width):
            nearness = 1 / (wx * x + (wy * y + w0))
            column = _inside((xx * x + (xy * y + x0)) * nearness, size[1])
            row = _inside((yx * x + (yy * y + y0)) * nearness, size[0])
            starts[x] = np.int32(row) * stride + np.int32(column) * count
            right[x], below[x] = column - np.int32(column), row - np.int32(row)
        for tap in range(4):
            for x in range(width):
                down[tap, x] = _weight(below[x], tap)
        for x in range(width):
            at, t = starts[x], right[x]
            blend = load(pixels, (at,)) * down[0, x] + load(pixels, (at + stride,)) * down[1, x]
            blend += load(pixels, (at + 2 * stride,)) * down[2, x] + load(pixels, (at + 3 * stride,)) * down[3, x]
            store(products, (x, 0), blend * (((cubes * t + squares) * t + lines) * t + ones))
        for x in range(width):
            for c in range(count):
                outer = products[x, c] + products[x, 3 * count + c]
                sums[np.uint64(x * count + c)] = outer + (products[x, count + c] + products[x, 2 * count + c])
        line = view[y]
        if white:
            for i in range(len(sums)):
                line[i] = np.int32(min(max(sums[i] + np.float32(0.5), np.float32(0)), np.float32(white)))
        else:
            for i in range(len(sums)):
                line[i] = sums[i]
