"""Dense convolutions of channels-last images on the CPU, with down to a quarter of the multiplications."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from lfrt.kernels.conv_numba import ConvAxis, Convolution, source_table
from lfrt.kernels.jit import kernel
from lfrt.kernels.share import Share
from lfrt.kernels.simd import FLOAT_BYTES, LANES, Floats, Table, address_of, aligned_zeros
from lfrt.kernels.simd_product import packed, product
from lfrt.kernels.winograd import to_pixels, to_points, transforms

_BLOCK = 32  # tiles that are transformed together, and share each load of a weight
_WORTHWHILE = 0.6  # of the plain multiplications
# The results of a tile along an axis, by the taps. Larger tiles round too coarsely in float32.
_RESULTS = {1: (1,), 3: (3, 4, 5, 6), 5: (4,), 7: (4, 6)}
_MOST_POINTS = 42


def _tile_starts(axis: ConvAxis, results: int) -> Table:
    """A dilated convolution is a plain one of every so many pixels."""
    pixels = np.arange(axis.result_size)
    return np.flatnonzero(pixels // axis.dilation % results == 0)


def _pixel_table(axes: Sequence[ConvAxis], starts: Sequence[Table], counts: Sequence[int]) -> Table:
    """`ConvAxis.pixels` for both axes: (pairs of starts, pairs of taps)."""
    rows, columns = map(ConvAxis.pixels, axes, starts, counts)
    rows, columns = rows[:, None, :, None], columns[None, :, None, :]
    return np.where((rows < 0) | (columns < 0), -1, rows * axes[1].size + columns).reshape(-1, math.prod(counts))


def winograd_tile(layer: Convolution) -> tuple[int, ...] | None:
    """The cheapest, or None if the layer is better left plain."""
    axes = (layer.rows, layer.columns)
    if math.gcd(*layer.widths, len(layer.bias)) % LANES or (layer.rows.stride, layer.columns.stride) != (1, 1):
        return None
    best, least = None, _WORTHWHILE * math.prod(axis.result_size * axis.taps for axis in axes)
    for tile in itertools.product(*(_RESULTS.get(axis.taps, ()) for axis in axes)):
        points = math.prod(results + axis.taps - 1 for axis, results in zip(axes, tile, strict=True))
        multiplications = points * math.prod(map(len, map(_tile_starts, axes, tile)))
        if points <= _MOST_POINTS and multiplications < least:
            best, least = tile, multiplications
    return best


class WinogradConvolution:
    """A `CpuKernel`."""

    def __init__(self, layer: Convolution, tile: tuple[int, ...]) -> None:
        self._layer, axes = layer, (layer.rows, layer.columns)
        starts = list(map(_tile_starts, axes, tile))
        self._read = _pixel_table(axes, starts, [size + axis.taps - 1 for axis, size in zip(axes, tile, strict=True)])
        self._written = _pixel_table([axis._replace(size=axis.result_size, padding=0) for axis in axes], starts, tile)
        down, across = (transforms(size, axis.taps) for axis, size in zip(axes, tile, strict=True))
        weights = np.kron(down.of_taps, across.of_taps) @ layer.weight.reshape(-1, layer.weight[0, 0].size)
        # How much of the bias each point must get, for each result to get it once.
        shares = np.kron(*(np.linalg.pinv(each.to_results).sum(axis=1) for each in (down, across)))
        self._weights = packed(weights.reshape(-1, *layer.weight.shape[2:]), np.outer(shares, layer.bias))
        self._kernel = _kernel_for(tile[0], layer.rows.taps, tile[1], layer.columns.taps)

    def __call__(self, inputs: Sequence[Floats], outputs: Sequence[Floats], share: Share) -> Callable[[], None]:
        layer, widths = self._layer, self._layer.weight.shape[2:]
        # One more tile than is used keeps the points off each other's cache sets.
        points, products = share.scratch(*((len(self._weights), _BLOCK + 1, width) for width in widths))
        outside = aligned_zeros((2, max(widths)))
        y, tiles = outputs[0].reshape(layer.images, -1), share.of(layer.images * len(self._read))
        tables = (source_table(layer, inputs), self._read, self._written)
        return partial(self._kernel, *tables, self._weights, layer.slope, outside, points, products, y, *tiles)


@cache
def _kernel_for(high: int, tap_rows: int, wide: int, tap_columns: int) -> Callable[..., None]:
    @kernel
    def convolve(
        sources: Table,
        read: Table,
        written: Table,
        weights: Floats,
        slope: float,
        outside: Floats,
        points: Floats,
        products: Floats,
        y: Floats,
        first: int,
        stop: int,
    ) -> None:
        pixels, outputs = np.empty(read.shape[1], np.int64), products.strides[1]
        zeros, discarded = address_of(outside[0]), address_of(outside[1])
        for start in range(first, stop, _BLOCK):
            count, target = min(_BLOCK, stop - start), address_of(points)
            for index in range(start, start + count):
                image, tile = index // len(read), index % len(read)
                for source in range(len(sources)):
                    origin, pitch = sources[source, 0] + image * sources[source, 1], sources[source, 2]
                    for place in range((high + tap_rows - 1) * (wide + tap_columns - 1)):
                        pixels[place] = origin + read[tile, place] * pitch if read[tile, place] >= 0 else zeros
                    for at in range(0, pitch, LANES * FLOAT_BYTES):
                        to_points(high, tap_rows, wide, tap_columns, pixels, at, target + at, points.strides[0], slope)
                    target += pitch
            for point in range(len(weights)):
                product(points[point, :count], weights[point], products[point])
            for index in range(start, start + count):
                image, tile = index // len(read), index % len(read)
                origin = address_of(y) + image * y.strides[0]
                made = address_of(products) + (index - start) * outputs
                for place in range(high * wide):
                    pixels[place] = origin + written[tile, place] * outputs if written[tile, place] >= 0 else discarded
                for at in range(0, outputs, LANES * FLOAT_BYTES):
                    to_pixels(high, tap_rows, wide, tap_columns, pixels, at, made + at, products.strides[0], slope)

    return convolve
