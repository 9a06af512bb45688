"""The usual last layers of a super-resolution network on the CPU, without their wide hidden tensor."""

import math
from collections.abc import Callable, Sequence

from lfrt.kernels.conv_numba import activate
from lfrt.kernels.jit import kernel
from lfrt.kernels.share import Share
from lfrt.kernels.simd import LANES, Floats, address_of, load, store, transpose
from lfrt.kernels.simd_product import packed, product


class Upsampler:
    """A `CpuKernel`: linear, leaky ReLU, pixel shuffle and a 3x3 convolution to one channel.

    It takes (B, H, W, C) to (B, sH, sW). `expand` is (C, s * s * hidden) and `taps` is (hidden, 9), with `hidden` in
    whole vectors.
    """

    def __init__(self, shape: tuple[int, ...], expand: Floats, slope: float, taps: Floats) -> None:
        self._shape, self._slope = shape, slope
        self._scale = math.isqrt(expand.shape[1] // len(taps))
        self._expand, self._taps = packed(expand), packed(taps)

    def __call__(self, inputs: Sequence[Floats], outputs: Sequence[Floats], share: Share) -> Callable[[], None]:
        x, scale = inputs[0].reshape(self._shape), self._scale
        y = outputs[0].reshape(len(x), x.shape[1] * scale, -1)
        first, stop = share.of(x.shape[1])
        top, bottom = max(0, first - 1), min(x.shape[1], stop + 1)  # the taps reach into the next part's lines
        hidden, spread, planes, sums = share.scratch(
            (LANES, len(self._expand) * LANES),
            (LANES * scale**2, LANES),
            (LANES, LANES),
            (
                (bottom - top) * scale + 2,
                scale,
                x.shape[2] + 2 + LANES,
            ),  # by the column within a pixel, to fill vectors
        )
        scratch = (hidden, hidden.reshape(len(spread), -1), spread, planes, sums)
        own = sums[(first - top) * scale + 1 : (stop - top) * scale + 1, :, 1 : x.shape[2] + 1]

        def work() -> None:
            for image, result in zip(x, y, strict=True):
                sums.fill(0)
                _upsample(image[top:bottom], self._expand, self._taps, self._slope, *scratch)
                for column in range(scale):
                    result[first * scale : stop * scale, column::scale] = own[:, column]

        return work


@kernel
def _upsample(
    x: Floats,
    expand: Floats,
    taps: Floats,
    slope: float,
    hidden: Floats,
    by_subpixel: Floats,
    spread: Floats,
    planes: Floats,
    sums: Floats,
) -> None:
    scale, line = sums.shape[1], spread.strides[0]
    for row in range(len(x)):
        for first in range(0, x.shape[1], LANES):
            count = min(LANES, x.shape[1] - first)
            product(x[row, first : first + count], expand, hidden)
            activate(hidden[:count], slope)
            product(by_subpixel[: count * scale**2], taps, spread)
            spread[count * scale**2 :].fill(0)
            for subpixel in range(scale**2):
                source = address_of(spread) + subpixel * line
                transpose(source, scale**2 * line, address_of(planes), line)
                down, right = subpixel // scale, subpixel % scale
                for shift in range(3):
                    column = scale + right + 1 - shift
                    for tap_row in range(3):
                        place = (row * scale + down + 2 - tap_row, column % scale, first + column // scale)
                        store(sums, place, load(sums, place) + load(planes, (3 * tap_row + shift, 0)))
