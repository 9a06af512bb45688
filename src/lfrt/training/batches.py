"""From a source's patches to a network's inputs and target."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lfrt.errors import LfrtError
from lfrt.lightfield.layout import to_mosaic
from lfrt.lightfield.resize import resize
from lfrt.lightfield.view_positions import EPI_VIEWS, coordinates, positions
from lfrt.models import LfeifasrConfig, RaslfConfig
from lfrt.training.sources import Pair, Source

_LINES = 4  # EPIs in one strip


class Batch(NamedTuple):
    inputs: tuple[Any, ...]
    target: Tensor

    def to(self, device: torch.device) -> "Batch":
        inputs = tuple(each.to(device) if isinstance(each, Tensor) else each for each in self.inputs)
        return Batch(inputs, self.target.to(device))


def patch_size(config: RaslfConfig | LfeifasrConfig, patch: int) -> Pair:
    if isinstance(config, RaslfConfig):
        return patch * config.scale, patch * config.scale
    return _LINES + 2 * config.neighbours, patch


def draw_batch(
    rng: np.random.Generator,
    source: Source,
    config: RaslfConfig | LfeifasrConfig,
    count: int,
    patch: int,
    sub_grid_share: float = 0,
) -> Batch:
    size = patch_size(config, patch)
    if isinstance(config, LfeifasrConfig):
        return _angular(rng, source, config, count, size)
    grid = config.grid
    if rng.random() < sub_grid_share:
        grid = (int(rng.integers(grid[0]) + 1), int(rng.integers(grid[1]) + 1))
    large = np.stack([source.patch(rng, grid, size) for _ in range(count)])
    small_mosaic, large_mosaic = (
        _tensor(to_mosaic(views)[:, None, ..., 0]) for views in (resize(large, 1 / config.scale), large)
    )
    return Batch((small_mosaic, grid), large_mosaic)


def _angular(rng: np.random.Generator, source: Source, config: LfeifasrConfig, count: int, size: Pair) -> Batch:
    if source.longest_line < 5:
        raise LfrtError(
            f"a light field has only {source.longest_line} views in a line; view synthesis trains on 5 or more"
        )
    views = int(rng.choice(range(5, source.longest_line + 1, 2)))
    strips = np.concatenate([source.patch(rng, (1, views), size) for _ in range(count)])
    within = positions(EPI_VIEWS, views)
    given = within % 1 == 0
    wanted = coordinates(within[~given], within[1], config.true_positions)
    target = strips[:, ~given, config.neighbours : config.neighbours + _LINES]
    return Batch((_tensor(strips[:, given]), _tensor(wanted)), _tensor(target))


def _tensor(array: NDArray[Any]) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))
