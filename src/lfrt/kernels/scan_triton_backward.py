"""The selective scan's backward kernels. The adjoint is a scan too, so it is chunked in the same way."""

import triton.language as tl
from triton.language import constexpr, tensor

from lfrt.kernels.scan_triton import (
    LOG2_E,
    chunk_kernel,
    load_step,
    load_tile,
    load_weights,
    locate_chunk,
    raw_step_size,
    softplus,
    store_tile,
)


@chunk_kernel
def chunk_adjoints(
    x: tensor, dt: tensor, bc: tensor, dt_weight: tensor, dt_bias: tensor, a: tensor, table: tensor, grad_y: tensor,
    ends: tensor,
    tokens: tensor, channels: tensor, paths: tensor, rank: tensor, path: tensor, length: tensor, chunk: tensor,
    STATES: constexpr, STATE_BLOCK: constexpr, RANK_BLOCK: constexpr, CHANNEL_BLOCK: constexpr,
) -> None:  # fmt: skip
    """The gradient of the state that enters each chunk, from that chunk's outputs alone."""
    visits, step, first_row, _ = locate_chunk(table, tokens, path, length, chunk)
    weight, bias, rate = load_weights(
        dt_weight, dt_bias, a, path, channels, rank, STATES, STATE_BLOCK, RANK_BLOCK, CHANNEL_BLOCK
    )
    adjoint = tl.zeros_like(rate)
    while step > 0:
        step -= 1
        row = first_row + tl.load(visits + step)
        _value, low_rank, _b, c = load_step(
            x, dt, bc, row, channels, paths, rank, path, STATES, STATE_BLOCK, RANK_BLOCK, CHANNEL_BLOCK
        )
        decay = tl.exp2(softplus(raw_step_size(low_rank, weight, bias)) * rate)
        adjoint = decay * (adjoint + c * load_tile(grad_y, row, 1, channels, 1, CHANNEL_BLOCK))
    store_tile(ends, tl.program_id(0), STATES, channels, adjoint)


@chunk_kernel
def gradients(
    x: tensor, dt: tensor, bc: tensor, dt_weight: tensor, dt_bias: tensor, a: tensor, table: tensor, d: tensor,
    grad_y: tensor, starts: tensor, adjoints: tensor, history: tensor,
    grad_x: tensor, grad_dt: tensor, grad_bc: tensor, grad_dt_weight: tensor, grad_dt_bias: tensor, grad_a: tensor,
    grad_d: tensor,
    tokens: tensor, channels: tensor, paths: tensor, rank: tensor, path: tensor, length: tensor, chunk: tensor,
    STATES: constexpr, STATE_BLOCK: constexpr, RANK_BLOCK: constexpr, CHANNEL_BLOCK: constexpr,
) -> None:  # fmt: skip
    """Replays a chunk into `history`, then walks it backwards."""
    visits, steps, first_row, index = locate_chunk(table, tokens, path, length, chunk)
    weight, bias, rate = load_weights(
        dt_weight, dt_bias, a, path, channels, rank, STATES, STATE_BLOCK, RANK_BLOCK, CHANNEL_BLOCK
    )
    program, chunks = tl.program_id(0), tl.cdiv(length, chunk)
    state = load_tile(starts, program, STATES, channels, STATE_BLOCK, CHANNEL_BLOCK, index > 0)
    step = 0
    while step < steps:
        row = first_row + tl.load(visits + step)
        value, low_rank, b, _c = load_step(
            x, dt, bc, row, channels, paths, rank, path, STATES, STATE_BLOCK, RANK_BLOCK, CHANNEL_BLOCK
        )
        store_tile(history, row, STATES, channels, state)
        delta = softplus(raw_step_size(low_rank, weight, bias))
        state = tl.exp2(delta * rate) * state + delta * value * b
        step += 1
    tl.debug_barrier()  # a thread may read back what another one stored

    skip = load_tile(d, path, 1, channels, 1, CHANNEL_BLOCK)
    adjoint = load_tile(adjoints, program, STATES, channels, STATE_BLOCK, CHANNEL_BLOCK, index < chunks - 1)
    sum_a, sum_weight = tl.zeros_like(rate), tl.zeros_like(weight)
    sum_bias, sum_skip = tl.zeros_like(bias), tl.zeros_like(skip)
    all_rows = tl.num_programs(0) // chunks * length
    n, r = tl.arange(0, STATE_BLOCK), tl.arange(0, RANK_BLOCK)
    while step > 0:
        step -= 1
        row = first_row + tl.load(visits + step)
        value, low_rank, b, c = load_step(
            x, dt, bc, row, channels, paths, rank, path, STATES, STATE_BLOCK, RANK_BLOCK, CHANNEL_BLOCK
        )
        upstream = load_tile(grad_y, row, 1, channels, 1, CHANNEL_BLOCK)
        previous = load_tile(history, row, STATES, channels, STATE_BLOCK, CHANNEL_BLOCK)
        raw = raw_step_size(low_rank, weight, bias)
        delta = softplus(raw)

        entry = (tl.program_id(1).to(tl.int64) * all_rows + row) * paths + path
        adjoint += c * upstream
        tl.store(grad_bc + 2 * entry * STATES + n, tl.sum(adjoint * (delta * value), 1), n < STATES)
        tl.store(grad_bc + (2 * entry + 1) * STATES + n, tl.sum(state * upstream, 1), n < STATES)
        grad_drive = tl.sum(adjoint * b, 0, keep_dims=True)
        adjoint *= tl.exp2(delta * rate)
        grad_exponent = adjoint * previous
        grad_delta = tl.sum(grad_exponent * rate, 0, keep_dims=True) * (1 / LOG2_E) + grad_drive * value
        grad_raw = grad_delta * tl.exp2((raw - delta) * LOG2_E)
        if RANK_BLOCK == 1:
            store_tile(grad_dt, row * paths + path, 1, channels, grad_raw * weight)
        else:
            tl.store(grad_dt + entry * rank + r, tl.sum(grad_raw * weight, 1), r < rank)
        earlier_paths = load_tile(grad_x, row, 1, channels, 1, CHANNEL_BLOCK)
        store_tile(grad_x, row, 1, channels, earlier_paths + upstream * skip + grad_drive * delta)
        sum_a += grad_exponent * delta
        sum_weight += grad_raw * low_rank
        sum_bias += grad_raw
        sum_skip += upstream * value
        state = previous

    part = program * paths + path
    store_tile(grad_a, part, STATES, channels, sum_a)
    store_tile(grad_dt_weight, part, rank, channels, sum_weight)
    store_tile(grad_dt_bias, part, 1, channels, sum_bias)
    store_tile(grad_d, part, 1, channels, sum_skip)
