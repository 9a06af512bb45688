"""Runs a chain of layers a line of pixels at a time, so that what lies between them stays in the cache.

The chain is data (see `line_program`), so one compiled kernel serves every network.
"""

import math
from enum import IntEnum

import numpy as np

from lfrt.kernels.jit import inlined, kernel
from lfrt.kernels.simd import (
    FLOAT_BYTES,
    LANES,
    Floats,
    Table,
    at_least,
    at_most,
    copy_floats,
    floats_at,
    load,
    prefetch,
    splat,
    store,
    total,
)
from lfrt.kernels.simd_math import gelu, leaky_relu, nearest_whole, silu
from lfrt.kernels.simd_product import product

_FETCH_EVERY = 8  # pixels of a product
DEPTHWISE_RUN = 4  # pixels that share each load of a weight


class Op(IntEnum):
    """Each with its constants, which are rows of one number for each channel."""

    COPY = 0
    ADD = 1
    SUBTRACT = 2
    MULTIPLY = 3
    AFFINE = 4  # scale, shift
    LEAKY_RELU = 5  # slope
    SILU = 6
    GELU = 7
    INT8_ROUNDING = 8  # step
    NORM = 9  # scale, shift, epsilon
    PRODUCT = 10  # packed weights
    DEPTHWISE = 11  # each tap, bias


@inlined
def _line(place: Table, buffers: Table, line: int) -> int:
    buffer, offset, ring, line_pitch = place[0], place[1], place[2], place[3]
    return buffers[buffer] + (offset + (line if line < ring else line % ring) * line_pitch) * FLOAT_BYTES  # type: ignore[no-any-return]


@inlined
def _each_vector(op: int, x: Floats, other: Floats, constants: Floats, width: int, y: Floats) -> None:
    for c in range(0, width, LANES):
        if op == Op.ADD:
            for row in range(len(y)):
                store(y, (row, c), load(x, (row, c)) + load(other, (row, c)))
        elif op == Op.SUBTRACT:
            for row in range(len(y)):
                store(y, (row, c), load(x, (row, c)) - load(other, (row, c)))
        elif op == Op.MULTIPLY:
            for row in range(len(y)):
                store(y, (row, c), load(x, (row, c)) * load(other, (row, c)))
        elif op == Op.AFFINE:
            scale, shift = load(constants, (0, c)), load(constants, (1, c))
            for row in range(len(y)):
                store(y, (row, c), load(x, (row, c)) * scale + shift)
        elif op == Op.LEAKY_RELU:
            slope = load(constants, (0, c))
            for row in range(len(y)):
                store(y, (row, c), leaky_relu(load(x, (row, c)), slope))
        elif op == Op.SILU:
            for row in range(len(y)):
                store(y, (row, c), silu(load(x, (row, c))))
        elif op == Op.GELU:
            for row in range(len(y)):
                store(y, (row, c), gelu(load(x, (row, c))))
        else:
            step = load(constants, (0, c))
            for row in range(len(y)):
                store(y, (row, c), nearest_whole(at_most(at_least(load(x, (row, c)) / step, -128.0), 127.0)) * step)


@inlined
def _norm(x: Floats, constants: Floats, width: int, y: Floats) -> None:
    per_channel = np.float32(1 / width)
    for row in range(len(y)):
        sums = squares = splat(0.0)
        for c in range(0, width, LANES):
            sums += load(x, (row, c))
        mean = total(sums) * per_channel
        for c in range(0, width, LANES):
            centred = load(x, (row, c)) - mean
            squares += centred * centred
        gain = np.float32(1) / math.sqrt(total(squares) * per_channel + constants[2, 0])
        for c in range(0, width, LANES):
            store(y, (row, c), (load(x, (row, c)) - mean) * gain * load(constants, (0, c)) + load(constants, (1, c)))


@inlined
def _depthwise_run(
    lines: Table, first: int, stop: int, wide: int, taps: Floats, bias: int, pitch: int, pixel: int, c: int, y: Floats
) -> None:
    y0 = y1 = y2 = y3 = load(taps, (bias, c))
    for down in range(first, stop):
        x = floats_at(lines[np.uintp(down)], (len(y), pitch))
        x0, x1, x2 = load(x, (pixel, c)), load(x, (pixel + 1, c)), load(x, (pixel + 2, c))
        for right in range(wide):
            x3, tap = load(x, (pixel + right + 3, c)), load(taps, (down * wide + right, c))
            y0, y1, y2, y3 = y0 + x0 * tap, y1 + x1 * tap, y2 + x2 * tap, y3 + x3 * tap
            x0, x1, x2 = x1, x2, x3
    store(y, (pixel, c), y0)
    store(y, (pixel + 1, c), y1)
    store(y, (pixel + 2, c), y2)
    store(y, (pixel + 3, c), y3)


@inlined
def _depthwise(
    step: Table, source: Table, buffers: Table, line: int, height: int, lines: Table, taps: Floats, y: Floats
) -> None:
    """The source's lines have margins of zeros, and y has room for a whole last run."""
    width, high, wide, top = step[2], step[3], step[4], step[5]
    first, stop = max(0, top - line % height), min(high, height + top - line % height)
    for down in range(first, stop):
        lines[down] = _line(source, buffers, line + down - top)
    for pixel in range(0, len(y), DEPTHWISE_RUN):
        for c in range(0, width, LANES):
            if wide == 3:  # compiled apart, with its loop unrolled
                _depthwise_run(lines, first, stop, 3, taps, high * wide, source[4], pixel, c, y)
            else:
                _depthwise_run(lines, first, stop, wide, taps, high * wide, source[4], pixel, c, y)
    for pixel in range(len(y), len(y) + -len(y) % DEPTHWISE_RUN):  # the last run may have spoilt y's own margin
        for c in range(0, width, LANES):
            store(y, (pixel, c), 0.0)


@inlined
def _fetch_ahead(ahead: Table, buffers: Table, turn: int, start: float, stop: float) -> None:
    """A part of each tensor's next line. Memory then works while a product computes."""
    for place in ahead:
        size = place[3]
        line = floats_at(buffers[place[0]] + (place[1] + turn * size) * FLOAT_BYTES, (size,))
        for index in range(int(size * start) & -LANES, int(size * stop), LANES):
            prefetch(line, (index,))


@kernel
def run_lines(
    steps: Table,
    places: Table,
    ahead: Table,
    buffers: Table,
    scratch: Floats,
    pixels: int,
    height: int,
    per_line: int,
    first: int,
    stop: int,
) -> None:
    """A step is (op, lag, width, three sizes). Its places are the result, two operands and the constants.

    A place is (buffer, offset, lines before it wraps around, line pitch, pixel pitch), in floats. `ahead` has the place
    of each input and output, moved to the line that the second turn needs.
    """
    scratch.fill(0)  # for the margins
    last_lag, work, deepest = 0, 1, 0
    for step in steps:
        last_lag, deepest = max(last_lag, step[1]), max(deepest, step[3])
        work += step[2] * step[3] if step[0] == Op.PRODUCT else 0
    lines, share_of_work = np.empty(deepest, np.int64), _FETCH_EVERY / (per_line * work)
    for turn in range(first, stop + last_lag):
        fetched = 0.0
        for index in range(len(steps)):
            step, place = steps[index], places[index]
            op, line, width = step[0], turn - step[1], step[2]
            if not first <= line < stop:
                continue
            count = min(per_line, pixels - line * per_line)
            target, source = _line(place[0], buffers, line), _line(place[1], buffers, line)
            y, x = floats_at(target, (count, place[0, 4])), floats_at(source, (count, place[1, 4]))
            constants = floats_at(_line(place[3], buffers, 0), (1, place[3, 4]))
            if op == Op.COPY:
                for row in range(count):
                    copy_floats(source + row * x.strides[0], target + row * y.strides[0], width)
            elif op == Op.PRODUCT:
                panels = (width + LANES - 1) // LANES
                weights = floats_at(_line(place[3], buffers, 0), (panels, step[3] + 1, LANES))
                for row in range(0, count, _FETCH_EVERY):
                    before, fetched = fetched, fetched + width * step[3] * share_of_work
                    _fetch_ahead(ahead, buffers, turn, before, fetched)
                    product(x[row : row + _FETCH_EVERY], weights, y[row : row + _FETCH_EVERY])
            elif op == Op.NORM:
                _norm(x, constants, width, y)
            elif op == Op.DEPTHWISE:
                _depthwise(step, place[1], buffers, line, height, lines, constants, y)
            else:
                other = floats_at(_line(place[2], buffers, line), (count, place[2, 4]))
                _each_vector(op, x, other, constants, width, y)
