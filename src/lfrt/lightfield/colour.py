"""Studio-range BT.601, as BasicLFSR uses it, and the pixel types that lfrt accepts."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

_RGB_TO_YCBCR = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]) / 255
_LUMA_OFFSET = 16 / 255


class LumaMix(NamedTuple):
    """Y = offset + weights . pixel, and a change in Y alone changes the pixel by `gains` times as much."""

    weights: NDArray[np.float64]
    offset: float
    gains: NDArray[np.float64]


def full_scale(dtype: DTypeLike) -> int:
    """The value of white."""
    kind = np.dtype(dtype)
    return 256**kind.itemsize - 1 if kind.kind == "u" else 1


def to_unit_range(pixels: NDArray[Any]) -> NDArray[np.float64]:
    return pixels.astype(np.float64) / full_scale(pixels.dtype)


def convert(pixels: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """To another pixel type. An integer one is clipped and rounded."""
    if pixels.dtype == dtype:
        return pixels
    unit_range = pixels if pixels.dtype.kind == "f" else pixels / np.float32(full_scale(pixels.dtype))
    if np.dtype(dtype).kind == "f":
        return unit_range.astype(dtype, copy=False)
    scaled = unit_range.clip(0, 1).astype(np.promote_types(unit_range.dtype, np.float32), copy=False)
    scaled *= full_scale(dtype)
    rounded: NDArray[Any] = np.rint(scaled, out=scaled).astype(dtype)
    return rounded


def luma_mix(channels: int) -> LumaMix:
    """For grey, grey with alpha, RGB or RGBA in 0..1. Grey is Y as it is; alpha takes no part."""
    weights, gains = np.zeros(channels), np.zeros(channels)
    if channels < 3:
        weights[0] = gains[0] = 1
        return LumaMix(weights, 0.0, gains)
    weights[:3], gains[:3] = _RGB_TO_YCBCR[0], np.linalg.inv(_RGB_TO_YCBCR)[:, 0]
    return LumaMix(weights, _LUMA_OFFSET, gains)


def luma(pixels: NDArray[Any]) -> NDArray[np.float64]:
    """Y in 0..1, as (..., 1)."""
    mix = luma_mix(pixels.shape[-1])
    return to_unit_range(pixels) @ mix.weights[:, None] + mix.offset
