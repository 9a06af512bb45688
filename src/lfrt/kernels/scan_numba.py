"""The selective scan on the CPU, sixteen channels to a vector, on the caller's thread."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfrt.kernels.jit import inlined, kernel
from lfrt.kernels.scan_operands import OPERANDS, ScanSizes, checked_sizes
from lfrt.kernels.scan_order import ScanOrder, token_table
from lfrt.kernels.share import Share
from lfrt.kernels.simd import LANES, Floats, Vector, aligned_copy, aligned_zeros, load, prefetch, splat, store, total
from lfrt.kernels.simd_math import LOG2_E, accumulate, exp2, softplus

Tokens = NDArray[np.int32]

# Steps whose step sizes are found together, so that softplus's latency stays out of the recurrence.
RUN = 16


class _BackwardScratch(NamedTuple):
    raw: Floats  # step sizes before softplus
    delta: Floats
    decays: Floats
    history: Floats
    before_run: Floats
    grad_state: Floats
    lane_sums: Floats  # one token's grad_bc and then grad_dt, not yet summed over the lanes


class Scan:
    """A `CpuKernel` for x, dt and bc of these shapes."""

    def __init__(self, shapes: Sequence[tuple[int, ...]], weights: Sequence[Floats], order: ScanOrder) -> None:
        checked_sizes([*shapes, *(weight.shape for weight in weights)], order)
        self._shapes, self._order, self._weights = shapes, order, list(map(aligned_copy, weights))

    def __call__(self, inputs: Sequence[Floats], outputs: Sequence[Floats], share: Share) -> Callable[[], None]:
        activations = [each.reshape(shape) for each, shape in zip(inputs, self._shapes, strict=True)]
        y = outputs[0].reshape(self._shapes[0])
        return partial(scan_forward, [*activations, *self._weights], self._order, y, share)


def scan_forward(operands: Sequence[Floats], order: ScanOrder, y: Floats, share: Share | None = None) -> None:
    """Writes the sum over all paths to `y`, which is C-contiguous and has the shape of x. Shares are of channels."""
    sizes = checked_sizes([operand.shape for operand in operands], order)
    x, dt, bc, *weights = _padded(operands, sizes)
    padded_y = y if y.shape == x.shape else np.empty_like(x)
    raw, delta, state = (aligned_zeros((rows, x.shape[2])) for rows in (RUN, RUN, sizes.states))
    low, high = (LANES * vector for vector in (share or Share()).of(x.shape[2] // LANES))
    steps_vary = np.array([weight.any() for weight in weights[0]])  # by path
    for sample in range(sizes.batch if low < high else 0):
        inputs = (x[sample], dt[sample], bc[sample], *weights)
        _forward(
            inputs,
            steps_vary,
            token_table(order),
            order.length,
            low,
            high,
            raw,
            delta,
            state,
            padded_y[sample],
        )
    if padded_y is not y:
        y[..., low:high] = padded_y[..., low : min(high, sizes.channels)]


def scan_backward(operands: Sequence[Floats], order: ScanOrder, grad_y: Floats) -> list[Floats]:
    """The gradient of each operand."""
    sizes = checked_sizes([operand.shape for operand in operands], order)
    padded = _padded(operands, sizes)
    grads = [aligned_zeros(operand.shape) for operand in padded]
    grad_y = _whole_vectors(grad_y)
    channels = grad_y.shape[2]
    state = (sizes.states, channels)
    scratch = _BackwardScratch(
        raw=aligned_zeros((RUN, channels)),
        delta=aligned_zeros((RUN, channels)),
        decays=aligned_zeros((RUN, *state)),
        history=aligned_zeros((RUN + 1, *state)),
        before_run=aligned_zeros((math.ceil(order.length / RUN), *state)),
        grad_state=aligned_zeros(state),
        lane_sums=aligned_zeros((2 * sizes.states + sizes.rank, LANES)),
    )
    for sample in range(sizes.batch):
        inputs, outputs = ((x[sample], dt[sample], bc[sample], *rest) for x, dt, bc, *rest in (padded, grads))
        _backward(inputs, outputs, token_table(order), order.length, grad_y[sample], scratch)
    return [np.ascontiguousarray(grad[..., : operand.shape[-1]]) for grad, operand in zip(grads, operands, strict=True)]


def _whole_vectors(array: Floats) -> Floats:
    if missing := -array.shape[-1] % LANES:
        array = np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, missing)])
    return np.ascontiguousarray(array, np.float32)


def _padded(operands: Sequence[Floats], sizes: ScanSizes) -> list[Floats]:
    by_channel = {"channels", "dt_width"} if sizes.per_channel_dt else {"channels"}
    return [
        _whole_vectors(operand) if axes[-1] in by_channel else np.ascontiguousarray(operand, np.float32)
        for operand, axes in zip(operands, OPERANDS.values(), strict=True)
    ]


@inlined
def _dt_lanes(dt: Floats, dt_weight: Floats, token: int, path: int, r: int, c: int) -> Vector:
    return splat(dt[token, path, r]) if dt.shape[2] == dt_weight.shape[1] else load(dt, (token, path, c))


@inlined
def _step_sizes(operands: Any, path: int, run: Tokens, low: int, high: int, raw: Floats, delta: Floats) -> None:
    _, dt, _, dt_weight, dt_bias, _, _ = operands
    for step, token in enumerate(run):
        for c in range(low, high, LANES):
            value = load(dt_bias, (path, c))
            for r in range(dt_weight.shape[1]):
                value += load(dt_weight, (path, r, c)) * _dt_lanes(dt, dt_weight, token, path, r, c)
            store(raw, (step, c), value)
    for step in range(len(run)):  # a loop of its own, short enough for the processor to overlap turns
        for c in range(low, high, LANES):
            store(delta, (step, c), softplus(load(raw, (step, c))))


@kernel
def _forward(
    operands: Any,
    steps_vary: NDArray[np.bool_],
    table: Tokens,
    length: int,
    low: int,
    high: int,
    raw: Floats,
    delta: Floats,
    state: Floats,
    y: Floats,
) -> None:
    x, dt, bc, _, _, a, d = operands
    paths, states, _ = a.shape
    tokens = len(x)
    for path in range(paths):
        for start in range(0, tokens, length):
            state.fill(0)
            for first in range(start, start + length, RUN):
                run = table[path, first : min(first + RUN, start + length)]
                if steps_vary[path] or first == 0:
                    _step_sizes(operands, path, run, low, high, raw, delta)
                for step, token in enumerate(run):
                    # Most orders jump about in memory, which the hardware's prefetcher cannot follow.
                    ahead = table[path, min(first + step + RUN, tokens - 1)]
                    prefetch(dt, (ahead, path, 0))
                    for n in range(0, 2 * states + LANES - 1, LANES):
                        prefetch(bc, (ahead, path, n))
                    for c in range(low, high, LANES):
                        prefetch(x, (ahead, c))
                        prefetch(y, (ahead, c))
                        value, size = load(x, (token, c)), load(delta, (step, c))
                        rate, drive = size * LOG2_E, size * value
                        output = value * load(d, (path, c))
                        for n in range(states):
                            decay = exp2(rate * load(a, (path, n, c)))
                            h = decay * load(state, (n, c)) + drive * bc[token, path, n]
                            store(state, (n, c), h)
                            output += h * bc[token, path, np.uintp(states + n)]
                        store(y, (token, c), output + load(y, (token, c)) if path else output)


@inlined
def _replay(operands: Any, path: int, run: Tokens, raw: Floats, delta: Floats, decays: Floats, history: Floats) -> None:
    """From the state in history[0], fills in the decay and the state at each step of a run."""
    x, _, bc, _, _, a, _ = operands
    _step_sizes(operands, path, run, 0, x.shape[1], raw, delta)
    for step, token in enumerate(run):
        for c in range(0, x.shape[1], LANES):
            size = load(delta, (step, c))
            rate, drive = size * LOG2_E, size * load(x, (token, c))
            for n in range(a.shape[1]):
                decay = exp2(rate * load(a, (path, n, c)))
                store(decays, (step, n, c), decay)
                store(
                    history,
                    (step + 1, n, c),
                    decay * load(history, (step, n, c)) + drive * bc[token, path, n],
                )


@inlined
def _prefetch_run(by_channel: Floats, by_path: Floats, path: int, run: Tokens) -> None:
    for token in run:
        for c in range(0, by_channel.shape[1], LANES):
            prefetch(by_channel, (token, c))
        for n in range(0, by_path.shape[2] + LANES - 1, LANES):
            prefetch(by_path, (token, path, n))


@inlined
def _copy_state(source: Floats, source_index: int, target: Floats, target_index: int) -> None:
    for n in range(source.shape[1]):
        for c in range(0, source.shape[2], LANES):
            store(target, (target_index, n, c), load(source, (source_index, n, c)))


@kernel
def _backward(operands: Any, grads: Any, table: Tokens, length: int, grad_y: Floats, scratch: _BackwardScratch) -> None:
    x, dt, bc, dt_weight, _, a, d = operands
    grad_x, grad_dt, grad_bc, grad_dt_weight, grad_dt_bias, grad_a, grad_d = grads
    paths, states, channels = a.shape
    rank = dt_weight.shape[1]
    per_channel_dt = dt.shape[2] != rank
    raw, delta, decays, history, before_run, grad_state, lane_sums = scratch
    runs = len(before_run)

    for path in range(paths):
        for start in range(0, len(x), length):
            sequence = table[path, start : start + length]
            # Only the state before each run is kept; the way back replays the run from it.
            for index in range(runs - 1):
                _prefetch_run(x, bc, path, sequence[(index + 1) * RUN : (index + 2) * RUN])
                _copy_state(before_run, index, history, 0)
                _replay(operands, path, sequence[index * RUN : (index + 1) * RUN], raw, delta, decays, history)
                _copy_state(history, RUN, before_run, index + 1)
            grad_state.fill(0)
            for index in range(runs - 1, -1, -1):
                run = sequence[index * RUN : (index + 1) * RUN]
                _prefetch_run(grad_x, grad_bc, path, run)
                _prefetch_run(grad_y, grad_dt, path, run)
                _prefetch_run(x, bc, path, sequence[max(0, index - 1) * RUN : index * RUN])
                _copy_state(before_run, index, history, 0)
                _replay(operands, path, run, raw, delta, decays, history)
                for step in range(len(run) - 1, -1, -1):
                    token = run[step]
                    for c in range(0, channels, LANES):
                        value, size, upstream = (
                            load(x, (token, c)),
                            load(delta, (step, c)),
                            load(grad_y, (token, c)),
                        )
                        drive = size * value
                        grad_drive = grad_size = splat(0.0)
                        for n in range(states):
                            grad_h = load(grad_state, (n, c)) + upstream * bc[token, path, np.uintp(states + n)]
                            accumulate(lane_sums, (n, 0), grad_h * drive)
                            accumulate(lane_sums, (states + n, 0), upstream * load(history, (step + 1, n, c)))
                            grad_drive += grad_h * bc[token, path, n]
                            grad_h = grad_h * load(decays, (step, n, c))
                            store(grad_state, (n, c), grad_h)
                            grad_exponent = grad_h * load(history, (step, n, c))
                            accumulate(grad_a, (path, n, c), grad_exponent * size)
                            grad_size += grad_exponent * load(a, (path, n, c))
                        accumulate(grad_x, (token, c), upstream * load(d, (path, c)) + grad_drive * size)
                        accumulate(grad_d, (path, c), upstream * value)
                        sigmoid = exp2((load(raw, (step, c)) - size) * LOG2_E)
                        grad_raw = (grad_size + grad_drive * value) * sigmoid
                        accumulate(grad_dt_bias, (path, c), grad_raw)
                        for r in range(rank):
                            accumulate(
                                grad_dt_weight, (path, r, c), grad_raw * _dt_lanes(dt, dt_weight, token, path, r, c)
                            )
                            grad_lanes = grad_raw * load(dt_weight, (path, r, c))
                            if per_channel_dt:
                                store(grad_dt, (token, path, c), grad_lanes)
                            else:
                                accumulate(lane_sums, (2 * states + r, 0), grad_lanes)
                    for row in range(2 * states + (0 if per_channel_dt else rank)):
                        summed = total(load(lane_sums, (row, 0)))
                        store(lane_sums, (row, 0), 0.0)
                        if row < 2 * states:
                            grad_bc[token, path, row] = summed
                        else:
                            grad_dt[token, path, row - 2 * states] = summed
