"""Dense convolutions of channels-last images on the CPU, as products of their patches."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from lfrt.kernels.jit import inlined, kernel
from lfrt.kernels.share import Share
from lfrt.kernels.simd import (
    FLOAT_BYTES,
    LANES,
    Floats,
    Table,
    address_of,
    aligned_zeros,
    copy_floats,
    floats_at,
    load,
    splat,
    store,
)
from lfrt.kernels.simd_math import leaky_relu
from lfrt.kernels.simd_product import RUN, packed, product


class ConvAxis(NamedTuple):
    size: int
    result_size: int
    taps: int
    stride: int
    dilation: int
    padding: int  # before the first pixel

    def pixels(self, starts: Table, count: int) -> Table:
        """For each of these results, the pixel under its first tap and those under the next; -1 is padding."""
        pixels = starts[:, None] * self.stride + np.arange(count) * self.dilation - self.padding
        return np.where((pixels >= 0) & (pixels < self.size), pixels, -1)


@dataclass(frozen=True)
class Convolution:
    """With the concatenation before it and the leaky ReLU after it. A slope of 1 is none."""

    images: int
    rows: ConvAxis
    columns: ConvAxis
    weight: Floats  # (tap rows, tap columns, inputs, outputs)
    bias: Floats
    widths: tuple[int, ...]  # the channels of each input tensor
    slope: float = 1.0


def source_table(layer: Convolution, inputs: Sequence[Floats]) -> Table:
    """Each input's address, and the bytes of one of its images and of one of its pixels."""
    rows = zip(inputs, layer.widths, strict=True)
    return np.array([(x.ctypes.data, x.nbytes // layer.images, width * FLOAT_BYTES) for x, width in rows], np.int64)


class PatchConvolution:
    """A `CpuKernel` for any convolution."""

    def __init__(self, layer: Convolution) -> None:
        self._layer = layer
        rows, columns = (axis.pixels(np.arange(axis.result_size), axis.taps) for axis in (layer.rows, layer.columns))
        self._pixels = (rows * layer.columns.size, columns)
        self._weights = packed(layer.weight.reshape(-1, len(layer.bias)), layer.bias)

    def __call__(self, inputs: Sequence[Floats], outputs: Sequence[Floats], share: Share) -> Callable[[], None]:
        layer = self._layer
        y, sources = outputs[0].reshape(-1, len(layer.bias)), source_table(layer, inputs)
        patches, sums = share.scratch((RUN, math.prod(layer.weight.shape[:3])), (RUN, len(self._weights) * LANES))
        zeros, pixels = aligned_zeros((max(layer.widths),)), share.of(len(y))
        return partial(_convolve, sources, *self._pixels, self._weights, layer.slope, zeros, patches, sums, y, *pixels)


@inlined
def activate(values: Floats, slope: float) -> None:
    slopes = splat(slope)
    for index in range(0, values.size if slope != 1 else 0, LANES):
        store(values, (0, index), leaky_relu(load(values, (0, index)), slopes))


@inlined
def _gather(
    source: Table, rows: Table, columns: Table, first: int, zeros: int, target: int, step: int, count: int
) -> None:
    """One input's channels of `count` patches. They lie `step` bytes apart from tap to tap."""
    origin, image_pitch, pitch = source[0], source[1], source[2]
    line, column = first // len(columns), first % len(columns)
    image, row = line // len(rows), line % len(rows)
    for _ in range(count):
        for down in range(rows.shape[1]):
            for right in range(columns.shape[1]):
                above, beside = rows[np.uintp(row), down], columns[np.uintp(column), right]
                pixel = origin + image * image_pitch + (above + beside) * pitch
                copy_floats(pixel if above | beside >= 0 else zeros, target, pitch // FLOAT_BYTES)
                target += step
        column += 1
        if column == len(columns):
            image, row, column = (image, row + 1, 0) if row + 1 < len(rows) else (image + 1, 0, 0)


@kernel
def _convolve(
    sources: Table,
    rows: Table,
    columns: Table,
    weights: Floats,
    slope: float,
    zeros: Floats,
    patches: Floats,
    sums: Floats,
    y: Floats,
    first: int,
    stop: int,
) -> None:
    step, is_ragged = patches.strides[0] // (rows.shape[1] * columns.shape[1]), y.shape[1] != sums.shape[1]
    for start in range(first, stop, RUN):
        count, target = min(RUN, stop - start), address_of(patches)
        for source in range(len(sources)):
            _gather(sources[source], rows, columns, start, address_of(zeros), target, step, count)
            target += sources[source, 2]
        result = address_of(y) + start * y.strides[0]
        made = address_of(sums) if is_ragged else result
        product(patches[:count], weights, floats_at(made, (count, sums.shape[1])))
        activate(floats_at(made, (count, sums.shape[1])), slope)
        for pixel in range(count if is_ragged else 0):
            copy_floats(made + pixel * sums.strides[0], result + pixel * y.strides[0], y.shape[1])
