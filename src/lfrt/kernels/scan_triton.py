"""The selective scan's forward kernels. `scan_plan` explains how they divide the work.

Tiles are (states, channels). Pointers to anything but x, dt and bc are float32.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

LOG2_E = tl.constexpr(1.4426950408889634)
# Triton would otherwise compile a variant, with its own layouts, for sizes of 1 or multiples of 16.
chunk_kernel = triton.jit(do_not_specialize=["tokens", "channels", "paths", "rank", "path", "length", "chunk"])


@triton.jit
def softplus(value: tensor) -> tensor:
    small = tl.exp2(-tl.abs(value) * LOG2_E)
    # log(1 + small) = 2 atanh(s), which unlike the logarithm keeps the digits of a small step size.
    s = small / (small + 2)
    q = s * s
    series = 2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9 + q * (2 / 11 + q * (2 / 13))))))
    return tl.where(value < 0, 0.0, value) + s * series


@triton.jit
def locate_chunk(table: tensor, tokens: tensor, path: tensor, length: tensor, chunk: tensor) -> tuple[tensor, ...]:
    """This program's entries in the token table, their count, its sample's first row, and its place."""
    chunks = tl.cdiv(length, chunk)
    sequence, index = tl.program_id(0) // chunks, tl.program_id(0) % chunks
    first = sequence * length + index * chunk
    visits = table + path * tokens + first % tokens
    return visits, tl.minimum(chunk, length - index * chunk), first // tokens * tokens, index


@triton.jit
def tile_offsets(
    index: tensor, rows: tensor, channels: tensor, ROW_BLOCK: constexpr, CHANNEL_BLOCK: constexpr,
) -> tuple[tensor, ...]:  # fmt: skip
    """Offsets and mask of this program's channels in entry `index` of a (..., rows, channels) array."""
    row = tl.arange(0, ROW_BLOCK)[:, None]
    channel = tl.program_id(1) * CHANNEL_BLOCK + tl.arange(0, CHANNEL_BLOCK)[None, :]
    return (tl.cast(index, tl.int64) * rows + row) * channels + channel, (row < rows) & (channel < channels)


@triton.jit
def load_tile(
    array: tensor, index: tensor, rows: tensor, channels: tensor, ROW_BLOCK: constexpr, CHANNEL_BLOCK: constexpr,
    wanted: tensor = True,
) -> tensor:  # fmt: skip
    offsets, mask = tile_offsets(index, rows, channels, ROW_BLOCK, CHANNEL_BLOCK)
    return tl.load(array + offsets, mask & wanted, 0.0).to(tl.float32)


@triton.jit
def store_tile(array: tensor, index: tensor, rows: tensor, channels: tensor, tile: tensor) -> None:
    offsets, mask = tile_offsets(index, rows, channels, tile.shape[0], tile.shape[1])
    tl.store(array + offsets, tile, mask)


@triton.jit
def load_column(
    start: tensor, rows: tensor, ROW_BLOCK: constexpr, CHANNEL_BLOCK: constexpr, AT_ONCE: constexpr,
    FIRST: constexpr = 0,
) -> tensor:  # fmt: skip
    """`rows` values, repeated for each channel.

    Four aligned ones at once make one vector load in every thread. Given more than it can load so,
    Triton deals them out among the threads, and each step then pays for shuffles and shared memory.
    """
    if ROW_BLOCK <= AT_ONCE:
        row = FIRST + tl.arange(0, ROW_BLOCK)[:, None] + tl.zeros((1, CHANNEL_BLOCK), tl.int32)
        column = tl.load(start + row, row < rows, 0.0).to(tl.float32)
    else:
        upper = load_column(start, rows, ROW_BLOCK // 2, CHANNEL_BLOCK, AT_ONCE, FIRST)
        lower = load_column(start, rows, ROW_BLOCK // 2, CHANNEL_BLOCK, AT_ONCE, FIRST + ROW_BLOCK // 2)
        column = tl.join(upper, lower).permute(2, 0, 1).reshape(ROW_BLOCK, CHANNEL_BLOCK)
    return column


@triton.jit
def load_weights(
    dt_weight: tensor, dt_bias: tensor, a: tensor, path: tensor, channels: tensor, rank: tensor,
    STATES: constexpr, STATE_BLOCK: constexpr, RANK_BLOCK: constexpr, CHANNEL_BLOCK: constexpr,
) -> tuple[tensor, ...]:  # fmt: skip
    weight = load_tile(dt_weight, path, rank, channels, RANK_BLOCK, CHANNEL_BLOCK)
    bias = load_tile(dt_bias, path, 1, channels, 1, CHANNEL_BLOCK)
    return weight, bias, load_tile(a, path, STATES, channels, STATE_BLOCK, CHANNEL_BLOCK) * LOG2_E


@triton.jit
def load_step(
    x: tensor, dt: tensor, bc: tensor, row: tensor, channels: tensor, paths: tensor, rank: tensor, path: tensor,
    STATES: constexpr, STATE_BLOCK: constexpr, RANK_BLOCK: constexpr, CHANNEL_BLOCK: constexpr,
) -> tuple[tensor, ...]:  # fmt: skip
    """One token's x, dt, B and C."""
    entry = (row * paths + path).to(tl.int64)
    if RANK_BLOCK == 1:  # dt has a value for each channel
        low_rank = load_tile(dt, entry, 1, channels, 1, CHANNEL_BLOCK)
    else:
        low_rank = load_column(dt + entry * rank, rank, RANK_BLOCK, CHANNEL_BLOCK, 1)
    return (
        load_tile(x, row, 1, channels, 1, CHANNEL_BLOCK),
        low_rank,
        load_column(bc + 2 * entry * STATES, STATES, STATE_BLOCK, CHANNEL_BLOCK, 4),
        load_column(bc + (2 * entry + 1) * STATES, STATES, STATE_BLOCK, CHANNEL_BLOCK, 4),
    )


@triton.jit
def raw_step_size(low_rank: tensor, weight: tensor, bias: tensor) -> tensor:
    return tl.sum(low_rank * weight, 0, keep_dims=True) + bias


@chunk_kernel
def chunk_ends(
    x: tensor, dt: tensor, bc: tensor, dt_weight: tensor, dt_bias: tensor, a: tensor, table: tensor, ends: tensor,
    elapsed: tensor,
    tokens: tensor, channels: tensor, paths: tensor, rank: tensor, path: tensor, length: tensor, chunk: tensor,
    STATES: constexpr, STATE_BLOCK: constexpr, RANK_BLOCK: constexpr, CHANNEL_BLOCK: constexpr,
) -> None:  # fmt: skip
    """Each chunk's last state, had it started from zero, and the sum of its step sizes."""
    visits, steps, first_row, _ = locate_chunk(table, tokens, path, length, chunk)
    weight, bias, rate = load_weights(
        dt_weight, dt_bias, a, path, channels, rank, STATES, STATE_BLOCK, RANK_BLOCK, CHANNEL_BLOCK
    )
    state, total = tl.zeros_like(rate), tl.zeros_like(bias)
    row = first_row + tl.load(visits)
    step = 0
    while step < steps:
        value, low_rank, b, _c = load_step(
            x, dt, bc, row, channels, paths, rank, path, STATES, STATE_BLOCK, RANK_BLOCK, CHANNEL_BLOCK
        )
        step += 1
        row = first_row + tl.load(visits + step, step < steps, 0)
        delta = softplus(raw_step_size(low_rank, weight, bias))
        state = tl.exp2(delta * rate) * state + delta * value * b
        total += delta
    store_tile(ends, tl.program_id(0), STATES, channels, state)
    store_tile(elapsed, tl.program_id(0), 1, channels, total)


@triton.jit(do_not_specialize=["channels", "states", "path", "chunks", "backwards"])
def carry(
    a: tensor, ends: tensor, elapsed: tensor, starts: tensor, channels: tensor, states: tensor, path: tensor,
    chunks: tensor, backwards: tensor, BLOCK: constexpr,
) -> None:  # fmt: skip
    """The state that enters each chunk, from the chunks before it (or after it, for gradients)."""
    element = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    channel, size = element % channels, states * channels
    rate = tl.load(a + path * size + element, element < size, 0.0) * LOG2_E
    state = tl.zeros_like(rate)
    done = 0
    while done < chunks:
        index = tl.program_id(0).to(tl.int64) * chunks + tl.where(backwards != 0, chunks - 1 - done, done)
        end = tl.load(ends + index * size + element, element < size, 0.0)
        decay = tl.exp2(tl.load(elapsed + index * channels + channel) * rate)
        tl.store(starts + index * size + element, state, element < size)
        state = decay * state + end
        done += 1


@chunk_kernel
def outputs(
    x: tensor, dt: tensor, bc: tensor, dt_weight: tensor, dt_bias: tensor, a: tensor, table: tensor, d: tensor,
    starts: tensor, y: tensor,
    tokens: tensor, channels: tensor, paths: tensor, rank: tensor, path: tensor, length: tensor, chunk: tensor,
    STATES: constexpr, STATE_BLOCK: constexpr, RANK_BLOCK: constexpr, CHANNEL_BLOCK: constexpr,
) -> None:  # fmt: skip
    """Scans each chunk from its true state. Path 0 sets y, and the others add to it."""
    visits, steps, first_row, index = locate_chunk(table, tokens, path, length, chunk)
    weight, bias, rate = load_weights(
        dt_weight, dt_bias, a, path, channels, rank, STATES, STATE_BLOCK, RANK_BLOCK, CHANNEL_BLOCK
    )
    skip = load_tile(d, path, 1, channels, 1, CHANNEL_BLOCK)
    state = load_tile(starts, tl.program_id(0), STATES, channels, STATE_BLOCK, CHANNEL_BLOCK, index > 0)
    row = first_row + tl.load(visits)
    step = 0
    while step < steps:
        value, low_rank, b, c = load_step(
            x, dt, bc, row, channels, paths, rank, path, STATES, STATE_BLOCK, RANK_BLOCK, CHANNEL_BLOCK
        )
        earlier_paths = load_tile(y, row, 1, channels, 1, CHANNEL_BLOCK, path > 0)
        step += 1
        next_row = first_row + tl.load(visits + step, step < steps, 0)
        delta = softplus(raw_step_size(low_rank, weight, bias))
        state = tl.exp2(delta * rate) * state + delta * value * b
        store_tile(y, row, 1, channels, earlier_paths + skip * value + tl.sum(state * c, 0, keep_dims=True))
        row = next_row
