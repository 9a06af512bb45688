"""What a network takes and gives: the two kinds of model, each with its seeded probe and its skip.

The probes are part of the file format: changing one breaks the reference samples of stored models.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from lfrt.lightfield.layout import from_mosaic, pair_text, to_mosaic
from lfrt.lightfield.resize import resize
from lfrt.lightfield.view_positions import EPI_VIEWS, linear_weights


@dataclass(frozen=True)
class SpatialTask:
    """A tile is a mosaic of Y, (1, U*h, V*w); the result is the same, `scale` times as large."""

    name: ClassVar[str] = "spatial"
    grid: tuple[int, int]
    scale: int
    tile: tuple[int, int]
    colour: Literal["bt601-studio-luma"] = "bt601-studio-luma"

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (1, self.grid[0] * self.tile[0], self.grid[1] * self.tile[1])

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (1, self.input_shape[1] * self.scale, self.input_shape[2] * self.scale)

    def probe(self, seed: int) -> NDArray[np.float32]:
        return to_mosaic(_textured_views(seed, self.grid, (*self.tile, 1)))[None, None, ..., 0]

    def skip(self, tiles: NDArray[Any]) -> NDArray[np.float64]:
        """PyTorch's bicubic enlargement of each view."""
        return to_mosaic(resize(from_mosaic(tiles[..., None], self.grid), self.scale, "torch"))[..., 0]

    def summary(self) -> str:
        return f"x{self.scale}, {pair_text(self.grid)} views, {pair_text(self.tile)} tiles"


@dataclass(frozen=True)
class AngularTask:
    """A tile is a strip of three views in a line, (3, lines + 2 * neighbours, width, RGB).

    The result is (coordinates, lines, width, RGB). The file leaves those three sizes free, and
    stores the ones of its reference sample.
    """

    name: ClassVar[str] = "angular"
    neighbours: int
    true_positions: bool
    tile: tuple[int, int] = (4, 48)
    coordinates: tuple[float, ...] = (-0.625, -0.25, 0.375, 0.75)
    colour: Literal["rgb"] = "rgb"

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (EPI_VIEWS, self.tile[0] + 2 * self.neighbours, self.tile[1], 3)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (len(self.coordinates), *self.tile, 3)

    def probe(self, seed: int) -> NDArray[np.float32]:
        return _textured_views(seed, (1, EPI_VIEWS), self.input_shape[1:])

    def skip(self, tiles: NDArray[Any]) -> NDArray[np.float64]:
        """Linear interpolation between the views."""
        lines = tiles[:, :, self.neighbours : self.neighbours + self.tile[0]]
        weights = linear_weights(np.add(self.coordinates, 1), EPI_VIEWS)
        skip: NDArray[np.float64] = np.einsum("qv,bvhwc->bqhwc", weights, lines)
        return skip

    def summary(self) -> str:
        return "3x3 views to any grid"


Task = SpatialTask | AngularTask
TASKS: dict[str, type[Task]] = {task.name: task for task in (SpatialTask, AngularTask)}


def _textured_views(seed: int, grid: tuple[int, int], shape: tuple[int, ...]) -> NDArray[np.float32]:
    """A texture that all views share, and noise of their own, in 0.2..0.8."""
    random = np.random.RandomState(seed)  # NumPy promises never to change this generator
    views = 0.2 + 0.5 * random.random_sample(shape) + 0.1 * random.random_sample((*grid, *shape))
    return views.astype(np.float32)
