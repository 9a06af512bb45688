"""Bicubic resizing, MATLAB's way (the papers' data) and PyTorch's (the networks' skip)."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Convention = Literal["matlab", "torch"]


def mirrored(positions: NDArray[np.intp], size: int) -> NDArray[np.intp]:
    """Folds positions outside 0..size back in, repeating the edge pixel."""
    folded = positions % (2 * size)
    return np.minimum(folded, 2 * size - 1 - folded)


def cubic_taps(
    size: int, scale: float, convention: Convention = "matlab"
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """For each output pixel of one axis, the input pixels that it mixes and their weights."""
    matlab = convention == "matlab"
    slope = -0.5 if matlab else -0.75
    stretch = max(1 / scale, 1) if matlab else 1
    centres = (np.arange(math.ceil(size * scale - 1e-9)) + 0.5) / scale - 0.5
    first = np.floor(centres - 2 * stretch).astype(np.intp) + 1
    positions = first[:, None] + np.arange(math.ceil(4 * stretch))
    t = np.abs(positions - centres[:, None]) / stretch
    near = ((slope + 2) * t - (slope + 3)) * t * t + 1
    far = slope * (t - 1) * (t - 2) ** 2
    weights = np.select([t <= 1, t < 2], [near, far])
    sources = mirrored(positions, size) if matlab else positions.clip(0, size - 1)
    return sources, weights / weights.sum(axis=1, keepdims=True)


def cubic_matrix(size: int, scale: float, convention: Convention = "matlab") -> NDArray[np.float64]:
    """The same as an (output size, size) matrix."""
    sources, weights = cubic_taps(size, scale, convention)
    matrix = np.zeros((len(sources), size))
    np.add.at(matrix, (np.arange(len(sources))[:, None], sources), weights)
    return matrix


def resize(views: NDArray[Any], scale: float, convention: Convention = "matlab") -> NDArray[np.float64]:
    """Resizes (..., H, W, C) in float64, with no rounding or clipping."""
    rows, columns = (cubic_matrix(size, scale, convention) for size in views.shape[-3:-1])
    planes = np.ascontiguousarray(np.moveaxis(views, -1, -3), np.float64)
    return np.moveaxis(rows @ planes @ columns.T, -3, -1)
