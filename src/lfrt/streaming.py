"""`lfrt.Stream`, which a camera program feeds, and `lfrt.stream`, which runs one from a source to a sink."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfrt.chain import REVERSED_AXIS, Chain, Grid, Models
from lfrt.errors import LfrtError
from lfrt.lightfield.layout import pair_text, to_mosaic
from lfrt.lightfield.view_order import is_one_axis_reversed
from lfrt.runtime.camera.choices import Matrix
from lfrt.runtime.camera.rig import Rig
from lfrt.runtime.camera.sinks import Sink, check_sink, open_sink
from lfrt.runtime.camera.sources import Frame, Source, SourceOptions, open_source
from lfrt.runtime.camera.stages import Stage, Stages
from lfrt.runtime.camera.statistics import Report, Timings

_log = logging.getLogger("lfrt")
_ORDER_CHECK_EVERY = 30  # frames, until one is clear


class _InFlight(NamedTuple):
    pixels: NDArray[Any]
    seconds: float | None
    arrived: float
    reverse_rows: bool = False


class _Abandoned(Exception):
    """Ends the network's work on a frame that nobody waits for."""


class Stream:
    """Frames go in by `put`. `on_result` gets each (U, V, H, W, C) result, in order, on a thread of its own.

    Unpacking, the network and `on_result` overlap. If `live`, `put` never waits: when the network is behind,
    the oldest waiting frame is dropped and counted. Use it in a `with` block, or call `close`.
    """

    def __init__(
        self,
        model: Models,
        rig: Rig,
        on_result: Callable[[NDArray[Any]], object],
        *,
        live: bool = True,
        to: Grid | None = None,
        check_order: bool = True,
    ) -> None:
        self._chain, self._rig, self._on_result = Chain(model, to), rig, on_result
        self._chain.models_for(rig.grid)
        self._reverse_rows = None if check_order else False
        self._unpacked, self._timings, self._closed = count(), Timings(), False
        self._kind: tuple[object, ...] | None = None
        self.seconds: float | None = None
        """Inside `on_result`: the time that `put` was given with this frame."""
        depth = 1 if live else 2
        self._stages = Stages(
            [Stage(self._unpack, depth, live), Stage(self._compute, depth, live), Stage(self._deliver, depth, False)]
        )

    def put(self, frame: NDArray[Any], seconds: float | None = None, *, copy: bool = True) -> None:
        """Takes an (H, W) or (H, W, C) frame, grey or RGB. Raises whatever has gone wrong with an earlier one.

        It is copied, as cameras reuse their buffers, unless you promise with `copy=False` to leave it alone.
        """
        self._raise_error()
        if self._closed:
            raise LfrtError("the stream is closed; stop the camera first, or open a new stream")
        arrived = time.perf_counter()
        self._stages.put(_InFlight(np.array(frame) if copy else frame, seconds, arrived))

    @property
    def report(self) -> Report:
        """Frames, drops, rate and latency so far."""
        return self._timings.report(self._stages.dropped)

    def close(self, *, abandon: bool = False) -> None:
        """Waits for the frames under way, or with `abandon` only for a result that is being handed over."""
        self._closed = True
        if abandon:
            self._stages.stop()
        try:
            self._stages.finish()
        except BaseException:
            if not abandon:  # Ctrl-C while waiting
                self.close(abandon=True)
            raise
        self._raise_error()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(abandon=kind is not None)

    def _raise_error(self) -> None:
        if self._stages.error and not isinstance(self._stages.error, _Abandoned):
            raise self._stages.error

    def _unpack(self, frame: _InFlight) -> _InFlight:
        kind = (frame.pixels.shape, frame.pixels.dtype.name)
        if kind != (first := self._kind or kind):
            raise LfrtError(f"the frames changed from {first} to {kind}; start a stream for each size")
        self._kind, views = kind, self._rig.light_field(frame.pixels)
        # The order belongs to the camera, so the first clear answer stands.
        if self._reverse_rows is None and next(self._unpacked) % _ORDER_CHECK_EVERY == 0:
            self._reverse_rows = is_one_axis_reversed(views)
            if self._reverse_rows:
                _log.warning(REVERSED_AXIS)
        return frame._replace(pixels=views, reverse_rows=bool(self._reverse_rows))

    def _compute(self, frame: _InFlight) -> _InFlight:
        def check_still_wanted(*_: int) -> None:
            if self._stages.stopped:
                raise _Abandoned

        return frame._replace(pixels=self._chain.apply(frame.pixels, frame.reverse_rows, check_still_wanted))

    def _deliver(self, frame: _InFlight) -> None:
        self.seconds = frame.seconds
        self._on_result(frame.pixels)
        self._timings.add(frame.arrived, time.perf_counter())


def stream(
    source: str | Path | Iterable[NDArray[Any]],
    sink: str | Path | Callable[[NDArray[Any]], object],
    model: Models = None,
    *,
    rig: Rig,
    size: tuple[int, int] | None = None,
    pixel_format: str | None = None,
    stride: int | None = None,
    matrix: Matrix = "bt601",
    output_format: str | None = None,
    view: tuple[int, int] | None = None,
    fps: float | None = None,
    to: Grid | None = None,
    check_order: bool = True,
    overwrite: bool = False,
    announce: Callable[[str], None] = _log.info,
) -> Report:
    """What `lfrt stream` does, until the source ends, the sink closes or Ctrl-C is pressed.

    `size` is width and height, and `view` a row and a column counted from 0. The source may also be frames, and
    the sink a function that takes each output image. If it is stopped or the source fails, what came before is kept,
    unless the source is a file and the result would replace an earlier one.
    """
    grid = to or rig.grid
    if view and not all(0 <= view[axis] < grid[axis] for axis in range(2)):
        raise LfrtError(
            f"there is no view in row {view[0] + 1}, column {view[1] + 1} of {pair_text(grid)}; check --view"
        )
    if fps is not None and not 0.001 <= fps <= 1000:
        raise LfrtError(f"--fps is {fps}; expected frames per second, up to 1000")
    inputs = [Path("/dev/stdin" if source == "-" else source)] if isinstance(source, str | Path) else []
    if not callable(sink):
        check_sink(str(sink), output_format, overwrite, inputs)
    replaces_a_repeatable_run = not callable(sink) and Path(sink).is_file() and any(map(Path.is_file, inputs))
    models = [loaded for _, loaded in Chain(model, to).models_for(rig.grid)]  # before a camera starts to queue frames

    def deliver(views: NDArray[Any]) -> None:
        write(views[view[0], view[1]] if view else to_mosaic(views), running.seconds)

    with ExitStack() as stack:
        if isinstance(source, str | Path):
            options = SourceOptions(size or rig.frame_size, pixel_format, stride, matrix)
            opened = stack.enter_context(open_source(str(source), options))
        else:
            opened = Source(Frame(np.array(pixels)) for pixels in source)
        if callable(sink):
            write: Sink = lambda image, _: sink(image)  # noqa: E731
        else:
            rate = Fraction(fps).limit_denominator(1001) if fps else opened.rate
            sink_format = output_format or opened.pixel_format
            write = stack.enter_context(open_sink(str(sink), sink_format, matrix, rate, announce))
        running = Stream(models, rig, deliver, live=opened.live, to=to, check_order=check_order)
        failure = _pump(opened.frames if not fps or opened.live else _untimed(opened.frames), running)
        if not running.report.frames and not isinstance(failure, BrokenPipeError):  # leave no empty file
            raise failure or LfrtError("the source gave no frames; check it, or the program that feeds lfrt")
        if failure and replaces_a_repeatable_run:
            raise failure
    if isinstance(failure, LfrtError):
        raise LfrtError(f"{failure}. Kept so far: {running.report}") from failure
    return running.report


def _untimed(frames: Iterator[Frame]) -> Iterator[Frame]:
    return (Frame(frame.pixels) for frame in frames)


def _pump(frames: Iterator[Frame], running: Stream) -> BaseException | None:
    """Returns what ended the stream early, if the output is sound all the same."""
    try:
        with running:
            try:
                for frame in frames:
                    running.put(frame.pixels, frame.seconds, copy=False)
            except LfrtError as error:
                return error  # once the frames under way are out
    except (KeyboardInterrupt, BrokenPipeError, LfrtError) as ending:
        return ending
    return None
