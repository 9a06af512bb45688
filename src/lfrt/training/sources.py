"""Where training patches come from. Each is (U, V, H, W, C) in 0..1, drawn by the caller's generator."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.lightfield.checks import checked_light_field
from lfrt.lightfield.colour import luma, to_unit_range
from lfrt.lightfield.formats import find_light_fields, read
from lfrt.lightfield.layout import pair_text, randomly_mirrored
from lfrt.lightfield.stored_array import grid_in_path
from lfrt.lightfield.view_order import in_standard_order
from lfrt.training.scenes import Renderer

Pair = tuple[int, int]
_RENDERED_EPOCH = 10_000  # patches
_RENDERED_VIEWS = 13


class Source(Protocol):
    longest_line: int  # of views, in every light field

    def patch(self, rng: np.random.Generator, grid: Pair, size: Pair) -> NDArray[Any]: ...

    def patch_count(self, size: Pair) -> int:
        """In one epoch."""


class Rendered:
    longest_line = _RENDERED_VIEWS

    def __init__(self, seed: int, colour: bool, textures: int = 400) -> None:
        self._renderer = Renderer(seed, colour, textures)

    def patch(self, rng: np.random.Generator, grid: Pair, size: Pair) -> NDArray[Any]:
        if not self._renderer.colour:
            return self._renderer.render(rng, grid, size)
        # For view synthesis: a longer line of views is denser, not wider.
        return self._renderer.render(rng, grid, size, baseline=rng.uniform(2, 6) / (grid[1] - 1))

    def patch_count(self, size: Pair) -> int:
        return _RENDERED_EPOCH


class Stored:
    """Random crops of light fields, flipped and turned together with their view axes."""

    def __init__(self, paths: Sequence[Path], colour: bool, model_grid: Pair) -> None:
        self._colour = colour
        self._fields: dict[Path, Any] = {}
        for path in paths:
            if patches := _basiclfsr_patches(path):
                self._fields |= {file: _BasicLfsrPatch(file, model_grid) for file in patches}
            else:
                self._fields |= {
                    each: in_standard_order(checked_light_field(read(each))) for each in find_light_fields(path)
                }
        self._paths = list(self._fields)
        self.longest_line = min(max(field.shape[:2]) for field in self._fields.values())

    def patch(self, rng: np.random.Generator, grid: Pair, size: Pair) -> NDArray[Any]:
        path = self._paths[rng.integers(len(self._paths))]
        field, wanted = np.asarray(self._fields[path]), (*grid, *size)
        fitting = [
            each for each in (field, field.transpose(1, 0, 3, 2, 4)) if np.all(np.array(each.shape[:4]) >= wanted)
        ]
        if not fitting:
            raise LfrtError(
                f"{path} has {pair_text(field.shape[:2])} views of {field.shape[3]}x{field.shape[2]}; "
                f"training needs at least {pair_text(grid)} of {size[1]}x{size[0]}"
            )
        field = fitting[rng.integers(len(fitting))]
        starts = rng.integers(np.subtract(field.shape[:4], wanted) + 1)
        if min(grid) > 1:  # a plenoptic camera's outer views are dark, so a grid is taken from the middle
            starts[:2] = np.subtract(field.shape[:2], grid) // 2
        patch = field[tuple(slice(start, start + count) for start, count in zip(starts, wanted, strict=True))]
        patch = randomly_mirrored(rng, patch)
        if not self._colour:
            return luma(patch)
        return to_unit_range(patch[..., :3] if patch.shape[4] > 2 else patch[..., [0, 0, 0]])

    def patch_count(self, size: Pair) -> int:
        """As BasicLFSR counts them: half a patch apart."""
        return sum(
            math.prod(max(1, 2 * field.shape[2 + axis] // size[axis] - 1) for axis in range(2))
            for field in self._fields.values()
        )


class _BasicLfsrPatch:
    """One of the thousands of files in BasicLFSR's data_for_training, read when it is drawn."""

    def __init__(self, path: Path, model_grid: Pair) -> None:
        self._path, self._grid = path, grid_in_path(path) or model_grid
        self.shape = np.asarray(self).shape

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return read(self._path, grid=self._grid)


def _basiclfsr_patches(path: Path) -> list[Path]:
    """They are numbered files, such as 000001.h5, at any depth."""
    files = sorted(path.rglob("*.h5")) if path.is_dir() else [path]
    return [file for file in files if file.suffix == ".h5" and file.stem.isdigit()]
