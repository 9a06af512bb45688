"""A fixed number of random crops, however many light fields there are."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.evaluation.protocol import central_truth
from lfrt.lightfield.checks import checked_light_field
from lfrt.lightfield.formats import find_light_fields, read
from lfrt.lightfield.resize import mirrored
from lfrt.lightfield.view_order import in_standard_order
from lfrt.runtime.tasks import SpatialTask, Task

_FOR_RANGES, _HELD_OUT = 8, 4
_SYNTHESIS_SIDE = 48
_SYNTHESIS_VIEWS = (7, 5)


class Crop(NamedTuple):
    """Ground truth for one tile of the model."""

    source: Path
    views: NDArray[Any]


def draw_crops(paths: Sequence[Path], task: Task) -> tuple[list[Crop], list[Crop]]:
    """Those for the ranges, and those held out. With enough light fields, the two share none."""
    if not paths:
        raise LfrtError("INT8 needs real light fields to find its ranges; name some with --calibration PATH")
    rng = np.random.default_rng(0)
    sources = [source for path in paths for source in find_light_fields(path)]
    sources = [sources[index] for index in rng.permutation(len(sources))]
    held_out_from = sources[:_HELD_OUT]
    ranges_from = sources[_HELD_OUT:] if len(sources) >= 2 * _HELD_OUT else sources
    wanted = [
        group[index % len(group)]
        for group, count in ((ranges_from, _FOR_RANGES), (held_out_from, _HELD_OUT))
        for index in range(count)
    ]
    crops: dict[int, Crop] = {}
    for source in dict.fromkeys(wanted):
        light_field = in_standard_order(read(source))
        try:
            crops |= {
                index: Crop(source, _crop(rng, light_field, task))
                for index, each in enumerate(wanted)
                if each == source
            }
        except LfrtError as error:
            raise LfrtError(f"{source}: {error}") from error
    ordered = [crops[index] for index in range(len(wanted))]
    for_ranges, held_out = ordered[:_FOR_RANGES], ordered[_FOR_RANGES:]
    return [*for_ranges, *(_harder(crop, index) for index, crop in enumerate(for_ranges))], held_out


def _harder(crop: Crop, index: int) -> Crop:
    """With full contrast and another focus. Ranges from a few scenes alone clip on the next one."""
    low, high = np.percentile(crop.views, [5, 95])
    views = ((crop.views - low) / max(high - low, 0.2)).clip(0, 1).astype(np.float32)
    shift = (-2, 1, -1, 2)[index % 4]  # pixels for each view
    rows, columns, height, width, _ = views.shape
    for u, v in np.ndindex(rows, columns):
        y, x = np.arange(height) + shift * (u - rows // 2), np.arange(width) + shift * (v - columns // 2)
        views[u, v] = views[u, v][np.ix_(mirrored(y, height), mirrored(x, width))]
    return Crop(crop.source, 1 - views if index % 3 == 2 else views)


def _crop(rng: np.random.Generator, light_field: NDArray[Any], task: Task) -> NDArray[Any]:
    if isinstance(task, SpatialTask):
        grid, size = task.grid, np.multiply(task.tile, task.scale)
    else:
        side = next((views for views in _SYNTHESIS_VIEWS if views <= min(light_field.shape[:2])), _SYNTHESIS_VIEWS[-1])
        grid, size = (side, side), np.full(2, _SYNTHESIS_SIDE)
    size = np.minimum(size, light_field.shape[2:4])
    top, left = rng.integers(light_field.shape[2:4] - size + 1)
    crop = central_truth(checked_light_field(light_field[:, :, top : top + size[0], left : left + size[1]]), grid)
    flips = tuple(axis for axes in ((0, 2), (1, 3)) if rng.random() < 0.5 for axis in axes)
    return np.flip(crop, flips).astype(np.float32)
