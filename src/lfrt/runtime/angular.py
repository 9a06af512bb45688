"""View synthesis: fills the input's rows, then its columns, then the remaining rows from those columns."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.lightfield.checks import check_size, checked_light_field
from lfrt.lightfield.colour import convert
from lfrt.lightfield.layout import pair_text
from lfrt.lightfield.resize import mirrored
from lfrt.lightfield.view_positions import EPI_VIEWS, coordinates, positions
from lfrt.runtime.device import NOT_FINITE, HostRunner, Network
from lfrt.runtime.model import Model, Progress
from lfrt.runtime.model_file import ModelInfo
from lfrt.runtime.tasks import AngularTask

_STRIP_PIXELS = 2**15  # given and new, in one strip: this bounds the network's working memory
# The channels of each pass through the RGB network, by the light field's number of channels.
_PASSES = {1: [[0]], 2: [[0], [1]], 3: [[0, 1, 2]], 4: [[0, 1, 2], [3]]}


class _Axis(NamedTuple):
    kept: dict[int, int]  # output view -> the input view that it is
    windows: list[tuple[int, list[int], tuple[float, ...]]]  # first input view, new views, their coordinates


class AngularModel(Model):
    """EPIs are never cut along their length, so the result does not depend on the strips' size."""

    def __init__(self, network_for: Callable[[AngularTask], Network], info: ModelInfo, backend: str) -> None:
        super().__init__(info, backend)
        assert isinstance(info.task, AngularTask)
        self.task = info.task
        self._runner_for = cache(lambda task: HostRunner(network_for(task), task.input_shape, task.output_shape))
        self._frame_key: object = None

    def __call__(  # type: ignore[override]
        self, light_field: Any, *, to: tuple[int, int], progress: Progress | None = None
    ) -> NDArray[Any]:
        """`to` is the grid to synthesise. Input views that fall on it come back unchanged."""
        views = checked_light_field(light_field)
        rows, columns = (self._axis(views.shape[:2], to, axis) for axis in range(2))
        check_size((*to, *views.shape[2:]), views.dtype, "the result")
        result = np.empty((*to, *views.shape[2:]), views.dtype)
        new_rows = [row for row in range(to[0]) if row not in rows.kept]
        between = np.empty((len(new_rows), *views.shape[1:]), np.float32)
        total, done = to[0] + views.shape[1], itertools.count(1)

        def fill(axis: _Axis, line: NDArray[Any], targets: dict[int, NDArray[Any]]) -> None:
            self._fill_line(axis, line, targets)
            if progress:
                progress(next(done), total)

        with self._lock:
            if self._frame_key != (views.shape, to):  # networks are kept while the frames stay alike
                self._frame_key = (views.shape, to)
                self._runner_for.cache_clear()
            for column in range(views.shape[1]):
                targets = dict(zip(new_rows, between[:, column].swapaxes(1, 2), strict=True))
                fill(rows, views[:, column].swapaxes(1, 2), targets)
            for row in range(to[0]):
                line = views[rows.kept[row]] if row in rows.kept else between[new_rows.index(row)]
                fill(columns, line, dict(enumerate(result[row])))
                for column, given in columns.kept.items():
                    result[row, column] = convert(line[given], result.dtype)
        return result.astype(light_field.dtype, copy=False)

    def _axis(self, grid: Sequence[int], to: tuple[int, int], axis: int) -> _Axis:
        given, wanted = grid[axis], to[axis]
        if wanted < 1:
            raise LfrtError(f"cannot make {pair_text(to)} views; expected at least 1x1")
        places = positions(given, wanted)
        new = places % 1 != 0
        if given < EPI_VIEWS and (new.any() or wanted > given):
            raise LfrtError(
                f"cannot make {pair_text(to)} views from {pair_text(tuple(grid))}: "
                f"new views need at least {EPI_VIEWS} given ones along their axis"
            )
        starts = np.minimum(places // 2 * 2, given - EPI_VIEWS).astype(int)
        spacing = (given - 1) / max(1, wanted - 1)
        windows = []
        for start in np.unique(starts[new]).tolist():
            (indices,) = (new & (starts == start)).nonzero()
            found = coordinates(places[indices] - start, spacing, self.task.true_positions)
            windows.append((start, indices.tolist(), tuple(found.astype(np.float32).tolist())))
        return _Axis({index: int(places[index]) for index in np.flatnonzero(~new).tolist()}, windows)

    def _fill_line(self, axis: _Axis, line: NDArray[Any], targets: dict[int, NDArray[Any]]) -> None:
        """Writes the new views of one row, (V, H, W, C), to `targets`."""
        _, height, width, channels = line.shape
        margin = self.task.neighbours
        for (start, indices, wanted), group in itertools.product(axis.windows, _PASSES[channels]):
            most = max(1, _STRIP_PIXELS // (width * (EPI_VIEWS + len(wanted))))
            lines = -(-height // -(-height // most))  # strips of equal height waste the least
            task = replace(self.task, tile=(lines, width), coordinates=wanted)
            runner = self._runner_for(task)
            for top in range(0, height, lines * runner.batch):
                bottom = min(height, top + lines * runner.batch)
                picked = mirrored(np.arange(top, bottom, lines)[:, None] + np.arange(-margin, lines + margin), height)
                strips = line[start : start + EPI_VIEWS, picked][..., (group * 3)[:3]].swapaxes(0, 1)
                made = runner(convert(strips, np.float32))
                if not np.isfinite(made).all():
                    raise LfrtError(NOT_FINITE)
                if len(group) == 1:
                    made = made.mean(axis=-1, keepdims=True)
                for index, view in zip(indices, made.swapaxes(0, 1), strict=True):
                    target = targets[index][top:bottom, :, group[0] : group[-1] + 1]
                    target[...] = convert(view.reshape(-1, width, len(group))[: bottom - top], target.dtype)
