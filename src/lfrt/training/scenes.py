"""Renders light fields of slanted, textured planes that hide one another."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lfrt.kernels.jit import kernel
from lfrt.training.textures import SIZE, TEXELS_PER_PIXEL, Floats


def render(
    rng: np.random.Generator, textures: Sequence[Floats], grid: tuple[int, int], size: tuple[int, int]
) -> Floats:
    """(U, V, H, W, C) in 0..1, from textures of C colour channels and one of coverage."""
    views = np.zeros((*grid, *size, textures[0].shape[-1] - 1), np.float32)
    # In pixels per view. Plenoptic cameras stay under 1; gantries and arrays reach several.
    reach = rng.choice([0.4, 0.8, 1.5, 2.5])
    disparities = np.sort(rng.uniform(-reach, reach, rng.integers(1, 5)))
    for depth, disparity in enumerate(disparities):
        slant = rng.normal(0, reach * 0.3 / max(*size, 64), 2)
        upright = rng.random() < 0.5
        angle = rng.integers(4) * math.pi / 2 + rng.normal(0, 0.04 if upright else 2)
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        to_texels = (turn + rng.normal(0, 0.05, (2, 2))) * TEXELS_PER_PIXEL * rng.uniform(0.6, 1.3)
        texture = textures[rng.integers(len(textures))]
        _paint_plane(views, texture, disparity, slant, to_texels, rng.uniform(0, SIZE, 2), depth == 0)
    if rng.random() < 0.5:  # a real sensor: uneven views, and noise
        views *= rng.normal(1, rng.uniform(0, 0.015), (*grid, 1, 1, 1)).astype(np.float32)
        views += rng.standard_normal(views.shape, np.float32) * np.float32(rng.uniform(0, 0.012))
    return views.clip(0, 1)


@kernel
def _paint_plane(
    views: Floats,
    texture: Floats,
    disparity: float,
    slant: NDArray[np.float64],
    to_texels: NDArray[np.float64],
    origin: NDArray[np.float64],
    opaque: bool,
) -> None:
    rows, columns, height, width, channels = views.shape
    sample = np.empty(channels + 1, np.float32)
    for u, v, y, x in np.ndindex(rows, columns, height, width):
        down, right = u - (rows - 1) / 2, v - (columns - 1) / 2
        centred_y, centred_x = y - height / 2, x - width / 2
        # The disparity where this ray meets the plane, and so where the central view sees that point.
        shift = (disparity + slant[0] * centred_y + slant[1] * centred_x) / (
            1 - slant[0] * down - slant[1] * right
        )
        seen_y, seen_x = centred_y + shift * down, centred_x + shift * right
        texel_y = origin[0] + to_texels[0, 0] * seen_y + to_texels[0, 1] * seen_x
        texel_x = origin[1] + to_texels[1, 0] * seen_y + to_texels[1, 1] * seen_x
        top, left = math.floor(texel_y), math.floor(texel_x)
        below, beside = texel_y - top, texel_x - left
        y0, y1, x0, x1 = top % SIZE, (top + 1) % SIZE, left % SIZE, (left + 1) % SIZE
        for c in range(channels + 1):
            upper = texture[y0, x0, c] * (1 - beside) + texture[y0, x1, c] * beside
            lower = texture[y1, x0, c] * (1 - beside) + texture[y1, x1, c] * beside
            sample[c] = upper * (1 - below) + lower * below
        coverage = 1.0 if opaque else sample[channels]
        for c in range(channels):
            views[u, v, y, x, c] += coverage * (sample[c] - views[u, v, y, x, c])
