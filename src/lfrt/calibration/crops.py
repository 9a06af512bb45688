"""A fixed number of random crops, however many light fields there are."""

from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.evaluation.protocol import central_truth
from lfrt.lightfield.checks import checked_light_field
from lfrt.lightfield.formats import find_light_fields, read
from lfrt.lightfield.layout import randomly_mirrored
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
    """Those for the ranges, and those held out, with the most detailed first. The two share no pixel."""
    if not paths:
        raise LfrtError("INT8 needs real light fields to find its ranges; name some with --calibration PATH")
    rng = np.random.default_rng(0)
    sources = list(dict.fromkeys(source for path in paths for source in find_light_fields(path)))
    sources = [sources[index] for index in rng.permutation(len(sources))]
    are_many = len(sources) >= 2 * _HELD_OUT
    ranges_from = list(islice(cycle(sources[_HELD_OUT:] if are_many else sources), _FOR_RANGES))
    held_out_from = list(islice(cycle(sources), _HELD_OUT))
    for_ranges, held_out = [], []
    for source in dict.fromkeys(ranges_from + held_out_from):
        light_field = in_standard_order(read(source))
        # A few light fields must each serve both ends, so they are cut in two across their longer side.
        axis = 2 + int(np.argmax(light_field.shape[2:4]))
        first, second = (
            [light_field] * 2 if are_many else np.split(light_field, [light_field.shape[axis] * 3 // 5], axis)
        )
        try:
            for_ranges += [Crop(source, _crop(rng, first, task)) for _ in range(ranges_from.count(source))]
            held_out += [Crop(source, _crop(rng, second, task)) for _ in range(held_out_from.count(source))]
        except LfrtError as error:
            raise LfrtError(f"{source}, or a part of it: {error}") from error
    harder = [_harder(crop, index) for index, crop in enumerate(for_ranges)]
    return for_ranges + harder, sorted(held_out, key=lambda crop: -_detail(crop.views))


def _detail(views: NDArray[Any]) -> float:
    return float(np.abs(np.diff(views[len(views) // 2, 0].astype(np.float32), axis=0)).sum())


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
    corners = rng.integers(light_field.shape[2:4] - size + 1, size=(2, 2))
    # The better of two, so that a plain background seldom takes the place of the subject.
    crop = max((light_field[:, :, top : top + size[0], left : left + size[1]] for top, left in corners), key=_detail)
    crop = central_truth(checked_light_field(crop), grid)
    return randomly_mirrored(rng, crop).astype(np.float32)
