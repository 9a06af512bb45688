"""Cutting and stitching tiles on a GPU. `tiles_numba` explains the arithmetic, `tile_tables` the tables."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def cut(
    views: tensor, tiles: tensor, row_sources: tensor, column_sources: tensor, windows: tensor, colour: tensor,
    luma_offset: tensor, first_tile: tensor, tile_rows: tensor, tile_columns: tensor, view_columns: tensor,
    height: tensor, width: tensor, channels: tensor,
    grid_rows: tensor, grid_columns: tensor, tile_height: tensor, tile_width: tensor,
    BLOCK: constexpr,
) -> None:  # fmt: skip
    """One program fills BLOCK pixels of one tile."""
    size = grid_rows * tile_height * grid_columns * tile_width
    element = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = element < size
    x, v = element % tile_width, element // tile_width % grid_columns
    line = element // (tile_width * grid_columns)
    y, u = line % tile_height, line // tile_height
    index = first_tile + tl.program_id(1)
    column, row, window = (
        index % tile_columns,
        index // tile_columns % tile_rows,
        index // (tile_columns * tile_rows),
    )

    view = (tl.load(windows + 2 * window) + u) * view_columns + tl.load(windows + 2 * window + 1) + v
    source_y = tl.load(row_sources + row * tile_height + y)
    source_x = tl.load(column_sources + column * tile_width + x)
    pixel = views + ((view.to(tl.int64) * height + source_y) * width + source_x) * channels
    luma = tl.zeros((BLOCK,), tl.float32) + luma_offset
    for c in tl.static_range(3):  # a fourth channel is alpha
        weight = tl.load(colour + c, c < channels, 0.0)
        luma += weight * tl.load(pixel + c, inside & (c < channels), 0).to(tl.float32)
    tl.store(tiles + tl.program_id(1).to(tl.int64) * size + element, luma, inside)


@triton.jit
def stitch(
    views: tensor, ring: tensor, result: tensor, not_finite: tensor, windows: tensor, colour: tensor,
    row_starts: tensor, row_blend: tensor, row_covering: tensor, row_cubic_sources: tensor, row_cubic_weights: tensor,
    column_starts: tensor, column_blend: tensor, column_covering: tensor, column_cubic_sources: tensor,
    column_cubic_weights: tensor,
    luma_offset: tensor, window: tensor, first_u: tensor, first_v: tensor, band_columns: tensor, first_y: tensor,
    first_x: tensor, past_x: tensor, scale: tensor, slots: tensor,
    tile_rows: tensor, tile_columns: tensor, view_columns: tensor, height: tensor, width: tensor, channels: tensor,
    grid_rows: tensor, grid_columns: tensor, tile_height: tensor, tile_width: tensor,
    BLOCK: constexpr,
) -> None:  # fmt: skip
    """One program writes BLOCK pixels of one output row. Tile sizes are at the output's resolution."""
    blocks = tl.cdiv(past_x - first_x, BLOCK)
    y = first_y + tl.program_id(0) // blocks
    unclamped_x = first_x + tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    x = tl.minimum(unclamped_x, past_x - 1)
    view_u, view_v = first_u + tl.program_id(1) // band_columns, first_v + tl.program_id(1) % band_columns
    u, v = view_u - tl.load(windows + 2 * window), view_v - tl.load(windows + 2 * window + 1)
    view = (view_u * view_columns + view_v).to(tl.int64)

    luma = tl.zeros((BLOCK,), tl.float32)
    first_column, past_column = tl.load(column_covering + 2 * x), tl.load(column_covering + 2 * x + 1)
    row, past_row = tl.load(row_covering + 2 * y), tl.load(row_covering + 2 * y + 1)
    while row < past_row:
        inside_y = y - tl.load(row_starts + row)
        share = tl.load(row_blend + row * tile_height + inside_y)
        for later in tl.static_range(3):  # no more tiles than this overlap
            column = first_column + later
            covered = column < past_column
            inside_x = x - tl.load(column_starts + column, covered, 0)
            slot = (((window * tile_rows + row) * tile_columns + column) % slots).to(tl.int64)
            place = (((slot * grid_rows + u) * tile_height + inside_y) * grid_columns + v) * tile_width + inside_x
            blend = tl.load(column_blend + column * tile_width + inside_x, covered, 0.0)
            luma += share * blend * tl.load(ring + place, covered, 0.0)
        row += 1
    tl.store(not_finite + 0 * x, 1, ~(tl.abs(luma) < float("inf")))

    c = tl.arange(0, 4)[None, :]
    resized = tl.zeros((BLOCK, 4), tl.float32)
    for across in tl.static_range(4):
        source_x = tl.load(column_cubic_sources + 4 * x + across)[:, None]
        weight_x = tl.load(column_cubic_weights + 4 * x + across)[:, None]
        for down in tl.static_range(4):
            line = views + (view * height + tl.load(row_cubic_sources + 4 * y + down)) * width * channels
            pixel = tl.load(line + source_x * channels + c, c < channels, 0).to(tl.float32)
            resized += tl.load(row_cubic_weights + 4 * y + down) * weight_x * pixel
    resized_luma = luma_offset + tl.sum(resized * tl.load(colour + c, c < channels, 0.0), 1)
    value = resized + tl.load(colour + channels + c, c < channels, 0.0) * (luma - resized_luma)[:, None]
    pixel_type: tl.constexpr = result.dtype.element_ty
    if pixel_type != tl.float32:
        value = tl.minimum(tl.maximum(value, 0.0), 2.0**pixel_type.primitive_bitwidth - 1) + 0.5
    target = result + ((view * height * scale + y) * width * scale + x[:, None]) * channels + c
    tl.store(target, value.to(pixel_type), (unclamped_x == x)[:, None] & (c < channels))
