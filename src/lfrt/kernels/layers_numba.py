"""RASLF's two widest layers on the CPU, a line of pixels at a time. Channels come in whole vectors."""

import numpy as np

from lfrt.kernels.jit import kernel
from lfrt.kernels.simd import LANES, aligned_zeros, at_least, at_most, load, store
from lfrt.kernels.simd_math import gelu
from lfrt.kernels.simd_product import Floats, product


def conv_mlp(x: Floats, expand: Floats, depthwise: Floats, contract: Floats, y: Floats) -> None:
    """Linear, depthwise 3x3, GELU, linear, on (views, H, W, C). `depthwise` is nine taps and a bias."""
    width, hidden = x.shape[2], depthwise.shape[1]
    _conv_mlp(x, expand, depthwise, contract, aligned_zeros((3, width + 2, hidden)), aligned_zeros((width, hidden)), y)


@kernel
def _conv_mlp(
    x: Floats, expand: Floats, depthwise: Floats, contract: Floats, lines: Floats, active: Floats, y: Floats
) -> None:
    views, height, width, _ = x.shape
    for view in range(views):
        lines[2].fill(0)  # the line above the first
        product(x[view, 0], expand, lines[0, 1:])
        for row in range(height):
            above, here, below = lines[(row + 2) % 3], lines[row % 3], lines[(row + 1) % 3]
            if row + 1 < height:
                product(x[view, row + 1], expand, below[1:])
            else:
                below.fill(0)
            for column in range(width):
                for c in range(0, active.shape[1], LANES):
                    value = load(depthwise, (9, c))
                    for right in range(3):
                        value += (
                            load(above, (column + right, c)) * load(depthwise, (right, c))
                            + load(here, (column + right, c)) * load(depthwise, (3 + right, c))
                            + load(below, (column + right, c)) * load(depthwise, (6 + right, c))
                        )
                    store(active, (column, c), value)
            for column in range(width):  # a loop of its own, short enough for the processor to overlap turns
                for c in range(0, active.shape[1], LANES):
                    store(active, (column, c), gelu(load(active, (column, c))))
            product(active, contract, y[view, row])


_RUN = 32  # pixels


def upsample(x: Floats, expand: Floats, taps: Floats, slope: Floats, y: Floats) -> None:
    """Linear, LeakyReLU, pixel shuffle and a 3x3 convolution to one channel: (B, H, W, C) to (B, 1, sH, sW)."""
    subpixels = len(expand) * LANES // x.shape[3]
    hidden, spread = aligned_zeros((_RUN, subpixels * x.shape[3])), aligned_zeros((_RUN * subpixels, LANES))
    for sample in range(len(x)):
        padded = np.zeros((y.shape[2] + 2, y.shape[3] + 2), np.float32)
        _upsample(x[sample], expand, taps, slope[0], hidden, hidden.reshape(len(spread), -1), spread, padded)
        y[sample, 0] = padded[1:-1, 1:-1]


@kernel
def _upsample(
    x: Floats,
    expand: Floats,
    taps: Floats,
    slope: float,
    hidden: Floats,
    by_subpixel: Floats,
    spread: Floats,
    y: Floats,
) -> None:
    height, width, _ = x.shape
    scale = (len(y) - 2) // height
    for row in range(height):
        for first in range(0, width, _RUN):
            count = min(_RUN, width - first)
            product(x[row, first : first + count], expand, hidden)
            for pixel in range(count):
                for c in range(0, hidden.shape[1], LANES):
                    value = load(hidden, (pixel, c))
                    store(hidden, (pixel, c), at_least(value, 0.0) + slope * at_most(value, 0.0))
            product(by_subpixel[: count * scale**2], taps, spread)
            for down, tap in np.ndindex(scale, 9):
                target = y[row * scale + down + 2 - tap // 3, first * scale + 2 - tap % 3 :]
                for pixel in range(count):
                    for right in range(scale):
                        target[np.uintp(pixel * scale + right)] += spread[
                            np.uintp((pixel * scale + down) * scale + right), tap
                        ]
