"""View synthesis: fills the input's rows, then its columns, then the remaining rows from those columns."""

import itertools
from collections.abc import Callable, Iterator, Sequence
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


class _Line(NamedTuple):
    """A row of views, or a column of transposed ones."""

    views: NDArray[Any]  # (V, H, W, C)
    targets: dict[int, NDArray[Any]]  # by output view


class _Strip(NamedTuple):
    views: NDArray[Any]  # the three given ones
    targets: list[NDArray[Any]]
    top: int
    rows: int
    channels: list[int]

    def given(self, margin: int) -> NDArray[np.float32]:
        picked = mirrored(self.top + np.arange(-margin, self.rows + margin), self.views.shape[1])
        pixels = convert(self.views[:, picked], np.float32)
        return pixels if pixels.shape[-1] == 3 else pixels[..., (self.channels * 3)[:3]]

    def write(self, made: NDArray[Any]) -> None:
        made = made.mean(axis=-1, keepdims=True) if len(self.channels) == 1 else made
        for view, target in zip(convert(made, self.targets[0].dtype), self.targets, strict=True):
            part = target[self.top : self.top + self.rows, :, self.channels[0] : self.channels[-1] + 1]
            part[...] = view[: len(part)]


class AngularModel(Model):
    """EPIs are never cut along their length, so the result does not depend on the strips' size."""

    def __init__(self, network_for: Callable[[AngularTask], Network], info: ModelInfo, backend: str) -> None:
        super().__init__(info, backend)
        assert isinstance(info.task, AngularTask)
        self.task = info.task
        self._runner_for = cache(lambda task: HostRunner(network_for(task), task.input_shape, task.output_shape))
        self._frame_key: object = None
        self._strip_pixels = _STRIP_PIXELS // 2 if backend == "cpu" else _STRIP_PIXELS  # nearer to its caches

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
        by_column = [
            _Line(views[:, column].swapaxes(1, 2), dict(zip(new_rows, between[:, column].swapaxes(1, 2), strict=True)))
            for column in range(views.shape[1])
        ]
        by_row = [
            _Line(views[rows.kept[row]] if row in rows.kept else between[new_rows.index(row)], dict(enumerate(targets)))
            for row, targets in enumerate(result)
        ]
        with self._lock:
            if self._frame_key != (views.shape, to):  # networks are kept while the frames stay alike
                self._frame_key = (views.shape, to)
                self._runner_for.cache_clear()
            batches = [*self._batches(rows, by_column), *self._batches(columns, by_row)]
            for done, batch in enumerate(batches, 1):
                self._fill(*batch)
                if progress:
                    progress(done, len(batches))
        for line, (column, given) in itertools.product(by_row, columns.kept.items()):
            line.targets[column][...] = convert(line.views[given], result.dtype)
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

    def _batches(self, axis: _Axis, lines: list[_Line]) -> Iterator[tuple[HostRunner, list[_Strip]]]:
        """The strips of all lines share batches, so that small views too fill the device."""
        _, height, width, channels = lines[0].views.shape
        for start, indices, wanted in axis.windows:
            most = max(1, self._strip_pixels // (width * (EPI_VIEWS + len(wanted))))
            rows = -(-height // -(-height // most))  # strips of equal height waste the least
            runner = self._runner_for(replace(self.task, tile=(rows, width), coordinates=wanted))
            strips = [
                _Strip(
                    line.views[start : start + EPI_VIEWS], [line.targets[index] for index in indices], top, rows, group
                )
                for line, group, top in itertools.product(lines, _PASSES[channels], range(0, height, rows))
            ]
            for first in range(0, len(strips), runner.batch):
                yield runner, strips[first : first + runner.batch]

    def _fill(self, runner: HostRunner, strips: list[_Strip]) -> None:
        results = runner(np.stack([strip.given(self.task.neighbours) for strip in strips]))
        if not np.isfinite(results).all():
            raise LfrtError(NOT_FINITE)
        for strip, made in zip(strips, results, strict=True):
            strip.write(made)
