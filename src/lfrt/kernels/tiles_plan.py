"""The GPU launches that cut and stitch tiles."""

from collections.abc import Mapping
from typing import Any

from lfrt.kernels.launches import Launch, Plan, ceil_div, same_names
from lfrt.kernels.tile_tables import Band, FrameTables

_BLOCK = 128
_STITCH_TABLES = " ".join(
    f"{axis}_{table}"
    for axis in ("row", "column")
    for table in ("starts", "blend", "covering", "cubic_sources", "cubic_weights")
)


def table_buffers(tables: FrameTables) -> dict[str, Any]:
    """The tables, under the names that the launches know them by."""
    axes = {"row": tables.rows, "column": tables.columns}
    named = {f"{axis}_{name}": table for axis, each in axes.items() for name, table in each._asdict().items()}
    return {**named, "windows": tables.windows, "colour": tables.colour}


def plan_cut(views: tuple[int, ...], tiles: tuple[int, ...], tables: FrameTables, indices: range) -> Plan:
    """From the shapes of the buffers "views" and "tiles"."""
    _, rows, height, columns, width = tiles
    grid = (ceil_div(rows * height * columns * width, _BLOCK), len(indices), 1)
    numbers = {**_sizes(views, tiles, tables), "first_tile": indices.start}
    return _plan("cut", grid, "views tiles row_sources column_sources", numbers)


def plan_stitch(views: tuple[int, ...], ring: tuple[int, ...], tables: FrameTables, band: Band) -> Plan:
    large_width = tables.columns.covering.shape[0]
    grid = (len(band.rows) * ceil_div(len(band.columns), _BLOCK), len(band.view_rows) * len(band.view_columns), 1)
    numbers = {
        **_sizes(views, ring, tables),
        "window": band.window,
        "first_u": band.view_rows.start,
        "first_v": band.view_columns.start,
        "band_columns": len(band.view_columns),
        "first_y": band.rows.start,
        "first_x": band.columns.start,
        "past_x": band.columns.stop,
        "scale": large_width // views[3],
        "slots": ring[0],
    }
    return _plan("stitch", grid, f"views ring result not_finite {_STITCH_TABLES}", numbers)


def _sizes(views: tuple[int, ...], tiles: tuple[int, ...], tables: FrameTables) -> dict[str, int | float]:
    return {
        "luma_offset": tables.luma_offset,
        "tile_rows": tables.rows.starts.shape[0],
        "tile_columns": tables.columns.starts.shape[0],
        **dict(zip(("view_columns", "height", "width", "channels"), views[1:], strict=True)),
        **dict(zip(("grid_rows", "tile_height", "grid_columns", "tile_width"), tiles[1:], strict=True)),
    }


def _plan(kernel: str, grid: tuple[int, int, int], buffers: str, numbers: Mapping[str, int | float]) -> Plan:
    named = same_names(f"{buffers} windows colour")
    return Plan((Launch(f"tiles_triton.{kernel}", grid, named, dict(numbers), {"BLOCK": _BLOCK}, _BLOCK // 32),))
