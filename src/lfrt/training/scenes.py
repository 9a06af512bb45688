"""Renders light fields of slanted, textured planes that hide one another."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from lfrt.kernels.jit import kernel
from lfrt.lightfield.colour import convert, luma
from lfrt.training.textures import SIZE, TEXELS_PER_PIXEL, Floats, Texture, random_texture


class Renderer:
    """Scenes in RGB, or in Y alone, from a bank of textures that `seed` decides."""

    def __init__(self, seed: int, colour: bool = True, textures: int = 400) -> None:
        self.seed, self.colour, self.texture_count = seed, colour, textures
        self._texture = cache(self._make_texture)

    def render(
        self, rng: np.random.Generator, grid: tuple[int, int], size: tuple[int, int], baseline: float = 1
    ) -> Floats:
        """(U, V, H, W, C) in 0..1. `baseline` scales the distance between the views."""
        views = np.zeros((*grid, *size, 3 if self.colour else 1), np.float32)
        # In pixels per view. Plenoptic cameras stay under 1; gantries and arrays reach several.
        reach = baseline * rng.choice([0.4, 0.8, 1.5, 2.5])
        disparities = np.sort(rng.uniform(-reach, reach, rng.integers(1, 5)))
        for depth, disparity in enumerate(disparities):
            slant = rng.normal(0, reach * 0.3 / max(*size, 64), 2)
            upright = rng.random() < 0.5
            angle = rng.integers(4) * math.pi / 2 + rng.normal(0, 0.04 if upright else 2)
            turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
            to_texels = (turn + rng.normal(0, 0.05, (2, 2))) * TEXELS_PER_PIXEL * rng.uniform(0.6, 1.3)
            texture = self._texture(int(rng.integers(self.texture_count)))
            origin, light = rng.uniform(0, SIZE, 2), rng.uniform(0.6, 1.2)
            _paint_plane(views, texture, disparity, slant, to_texels, origin, light, depth == 0)
        if rng.random() < 0.5:  # a real sensor: uneven views, and noise
            views *= rng.normal(1, rng.uniform(0, 0.015), (*grid, 1, 1, 1)).astype(np.float32)
            views += rng.standard_normal(views.shape, np.float32) * np.float32(rng.uniform(0, 0.012))
        return views.clip(0, 1)

    def _make_texture(self, index: int) -> Texture:
        texture = random_texture(np.random.default_rng([self.seed, index]))
        if self.colour:
            return texture
        return np.dstack([convert(luma(texture[..., :3]), np.uint8), texture[..., 3]])


@kernel
def _paint_plane(
    views: Floats,
    texture: Texture,
    disparity: float,
    slant: NDArray[np.float64],
    to_texels: NDArray[np.float64],
    origin: NDArray[np.float64],
    light: float,
    opaque: bool,
) -> None:
    rows, columns, height, width, channels = views.shape
    for u, v, y, x in np.ndindex(rows, columns, height, width):
        down, right = u - (rows - 1) / 2, v - (columns - 1) / 2
        centred_y, centred_x = y - height / 2, x - width / 2
        # The disparity where this ray meets the plane, and so where the central view sees that point.
        shift = (disparity + slant[0] * centred_y + slant[1] * centred_x) / (1 - slant[0] * down - slant[1] * right)
        seen_y, seen_x = centred_y + shift * down, centred_x + shift * right
        texel_y = origin[0] + to_texels[0, 0] * seen_y + to_texels[0, 1] * seen_x
        texel_x = origin[1] + to_texels[1, 0] * seen_y + to_texels[1, 1] * seen_x
        top, left = math.floor(texel_y), math.floor(texel_x)
        below, beside = texel_y - top, texel_x - left
        y0, y1, x0, x1 = top % SIZE, (top + 1) % SIZE, left % SIZE, (left + 1) % SIZE
        coverage = 1.0
        for c in range(channels - 1 if opaque else channels, -1, -1):  # coverage first
            upper = texture[y0, x0, c] * (1 - beside) + texture[y0, x1, c] * beside
            lower = texture[y1, x0, c] * (1 - beside) + texture[y1, x1, c] * beside
            value = (upper * (1 - below) + lower * below) * (1 / 255)
            if c == channels:
                coverage = value
            else:
                views[u, v, y, x, c] += coverage * (light * value - views[u, v, y, x, c])
