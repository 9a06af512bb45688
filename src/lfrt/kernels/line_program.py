"""Assembles a chain of layers for `lines_numba`: when each runs, and where its result lies."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lfrt.kernels.lines_numba import DEPTHWISE_RUN, Op, run_lines
from lfrt.kernels.share import Share
from lfrt.kernels.simd import LANES, Floats, aligned_copy, whole_vectors
from lfrt.kernels.simd_product import RUN, packed

_SCRATCH, _CONSTANTS, _FIRST_TENSOR = range(3)


class Window(NamedTuple):
    """Of a depthwise convolution that keeps the size of its images."""

    image: tuple[int, int]
    taps: tuple[int, int]
    top: int  # its padding
    left: int


@dataclass(frozen=True)
class Layer:
    """From tensors of (pixels, channels) to another."""

    op: Op
    inputs: tuple[str, ...]
    output: str
    pixels: int
    width: int
    constants: Floats | None = None  # (rows, width), as `Op` lists them; a product's are its weights and its bias
    window: Window | None = None
    columns: tuple[range, ...] = ()  # a copy joins these channels of its inputs

    @property
    def outputs(self) -> tuple[str]:
        return (self.output,)

    @property
    def lookahead(self) -> int:
        return self.window.taps[0] - 1 - self.window.top if self.window else 0


class _Place(NamedTuple):
    buffer: int
    offset: int
    ring: int
    line_pitch: int
    pixel_pitch: int

    def moved(self, pixels: int = 0, channels: int = 0) -> "_Place":
        return self._replace(offset=self.offset + pixels * self.pixel_pitch + channels)


class LineProgram:
    """A `CpuKernel`. `inputs` has the width of each. All windows must lie on images of one size."""

    def __init__(self, layers: Sequence[Layer], inputs: Mapping[str, int], outputs: Sequence[str]) -> None:
        self._pixels = layers[0].pixels
        self._height, self._per_line = next((each.window.image for each in layers if each.window), (1, RUN))
        self._widths = {**inputs, **{layer.output: layer.width for layer in layers}}
        layers = self._with_staging(layers, list(inputs), outputs)
        lags = dict.fromkeys(inputs, 0)  # a window's result comes some lines after its source
        for layer in layers:
            lags[layer.output] = max(lags[name] for name in layer.inputs) + layer.lookahead
        places = {
            name: _Place(index, 0, self._pixels, self._per_line * self._widths[name], self._widths[name])
            for index, name in enumerate([*inputs, *outputs], _FIRST_TENSOR)
        }
        self._scratch_size = self._place_in_scratch(layers, lags, places)
        self._assemble(layers, lags, places)
        ahead = [places[name].moved((1 - lags[name]) * self._per_line) for name in [*inputs, *outputs]]
        self._ahead = np.array(ahead, np.int64)

    def __call__(self, inputs: Sequence[Floats], outputs: Sequence[Floats], share: Share) -> Callable[[], None]:
        (scratch,) = share.scratch((self._scratch_size,))
        tensors = (scratch, self._constants, *inputs, *outputs)
        buffers = np.array([tensor.ctypes.data for tensor in tensors], np.int64)
        images = math.ceil(self._pixels / (self._height * self._per_line))
        first, stop = (image * self._height for image in share.of(images))
        tables, sizes = (self._steps, self._places, self._ahead), (self._pixels, self._height, self._per_line)
        return partial(run_lines, *tables, buffers, scratch, *sizes, first, stop)

    def _with_staging(self, layers: Sequence[Layer], inputs: list[str], outputs: Sequence[str]) -> list[Layer]:
        """Copies for the inputs and outputs that a layer would overrun: only scratch has room to spare."""
        overrun = set()
        for layer in layers:
            is_ragged = layer.width % LANES and layer.op != Op.COPY
            if is_ragged or (layer.window and self._per_line % DEPTHWISE_RUN):
                overrun.add(layer.output)
            if layer.window or (is_ragged and layer.op != Op.PRODUCT):
                overrun.update(layer.inputs)
        staged = {name: f"{name}/staged" for name in [*inputs, *outputs] if name in overrun}
        self._widths |= {copy: self._widths[name] for name, copy in staged.items()}

        def copy(source: str, target: str) -> Layer:
            width = self._widths[source]
            return Layer(Op.COPY, (source,), target, self._pixels, width, columns=(range(width),))

        result = [copy(name, staged[name]) for name in inputs if name in staged]
        for layer in layers:
            sources = tuple(staged.get(name, name) for name in layer.inputs)
            result.append(replace(layer, inputs=sources, output=staged.get(layer.output, layer.output)))
            if layer.output in staged:
                result.append(copy(staged[layer.output], layer.output))
        return result

    def _place_in_scratch(self, layers: list[Layer], lags: dict[str, int], places: dict[str, _Place]) -> int:
        """Adds the missing places, and returns the room that they take."""
        rings, margins, last_reader = defaultdict[str, int](lambda: 1), defaultdict[str, int](int), {}
        for layer in layers:
            for name in layer.inputs:
                held = lags[layer.output] - lags[name] + (layer.window.top if layer.window else 0) + 1
                rings[name], last_reader[name] = max(rings[name], held), layer.output
                margins[name] = max(margins[name], layer.window.taps[1] - 1 if layer.window else 0)
        size, free = 0, defaultdict[int, list[_Place]](list)  # reuse keeps the scratch in the first cache
        reusable = {name for name in last_reader if rings[name] == 1 and not margins[name] and name not in places}
        for layer in layers:
            name, pitch = layer.output, whole_vectors(layer.width)
            if name in reusable and free[pitch]:
                places[name] = free[pitch].pop()
            elif name not in places:
                line_pitch = (self._per_line + 2 * margins[name] + DEPTHWISE_RUN) * pitch
                places[name] = _Place(_SCRATCH, size, rings[name], line_pitch, pitch).moved(margins[name])
                size += rings[name] * line_pitch
            for source in dict.fromkeys(layer.inputs):
                if source in reusable and last_reader[source] == name:
                    free[places[source].pixel_pitch].append(places[source])
        return size

    def _assemble(self, layers: list[Layer], lags: dict[str, int], places: dict[str, _Place]) -> None:
        steps, operands, constants = [], [], list[Floats]()
        for layer in layers:
            lag, target, sources = lags[layer.output], places[layer.output], [places[name] for name in layer.inputs]
            own = _Place(_CONSTANTS, sum(map(len, constants)), 1, 0, whole_vectors(layer.width))
            if layer.op == Op.COPY:
                for source, columns in zip(sources, layer.columns, strict=True):
                    steps.append((Op.COPY, lag, len(columns), 0, 0, 0))
                    operands.append((target, source.moved(channels=columns.start), own, own))
                    target = target.moved(channels=len(columns))
                continue
            sizes = (*layer.window.taps, layer.window.top) if layer.window else (self._widths[layer.inputs[0]], 0, 0)
            steps.append((layer.op, lag, layer.width, *sizes))
            operands.append((target, sources[0].moved(-layer.window.left if layer.window else 0), sources[-1], own))
            if (rows := layer.constants) is None:
                continue
            if layer.op == Op.PRODUCT:
                constants.append(packed(rows[:-1], rows[-1]).ravel())
            else:
                constants.append(np.pad(rows, [(0, 0), (0, -layer.width % LANES)], "edge").ravel())
        self._steps, self._places = np.array(steps, np.int64), np.array(operands, np.int64)
        self._constants = aligned_copy(np.concatenate([np.empty(0, np.float32), *constants]))
