"""Finds the light field among a file's arrays, and puts its axes in lfrt's order."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError, first_line
from lfrt.lightfield.array_files import ALPHA_KEY, ARRAY_FORMATS, KEY, Arrays, transposed
from lfrt.lightfield.checks import check_size
from lfrt.lightfield.choices import Layout
from lfrt.lightfield.images import without_alpha
from lfrt.lightfield.layout import pair_text
from lfrt.lightfield.packed_image import unpack
from lfrt.lightfield.view_names import Grid

_MOSAIC_KEYS = ("Hr_SAI_y", "Lr_SAI_y", "label", "data")  # BasicLFSR's and DistgASR's, the ground truth first
_MOST_VIEWS = 17  # along one axis, in published data sets


def read_array(path: Path, grid: Grid | None, layout: Layout | None, key: str | None, axes: str | None) -> NDArray[Any]:
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if not file.peek(1):
            raise LfrtError("the file is empty; replace it with a good copy")
        try:
            with ARRAY_FORMATS[suffix].open(file) as arrays:
                key = _choose(arrays, key)
                stored = arrays[key]
                check_size(stored.shape, stored.dtype, "the array")
                if suffix in (".h5", ".hdf5") and key in _MOSAIC_KEYS and len(stored.shape) == 2:
                    stored, grid, layout = transposed(stored), grid or grid_in_path(path), "mosaic"
                array = stored.load()
        except (LfrtError, MemoryError):
            raise
        except Exception as error:  # the libraries raise a dozen types
            raise LfrtError(f"it is damaged, or not a {suffix} file ({first_line(error)})") from error
    views = _arranged(array, axes.lower() if axes else _usual_axes(array.shape), grid, layout)
    return without_alpha(views) if suffix == ".mat" and ALPHA_KEY not in arrays else views


def _choose(arrays: Arrays, key: str | None) -> str:
    if key in arrays:
        return str(key)
    if key is None:
        numeric = {name: len(stored.shape) for name, stored in arrays.items() if stored.dtype.kind in "uif"}
        for fitting in (
            [name for name in (KEY, f"{KEY}/{KEY}") if name in arrays],
            [name for name, dimensions in numeric.items() if dimensions == 5],
            [name for name in _MOSAIC_KEYS if name in numeric][:1],
            [name for name, dimensions in numeric.items() if dimensions == 4],
            list(numeric),
        ):
            if len(fitting) == 1:
                return fitting[0]
            if fitting:
                break
    held = ", ".join(f"{name} {stored.shape}" for name, stored in list(arrays.items())[:12]) or "no arrays"
    problem = f"it has no array called {key!r}" if key else "no one array is clearly the light field"
    raise LfrtError(f"{problem}; it holds {held}, so name one with --key")


def grid_in_path(path: Path) -> Grid | None:
    """As in data_for_test/SR_5x5_4x/."""
    matches = (re.fullmatch(r"SR_(\d+)x(\d+)_\d+x", part) for part in reversed(path.resolve().parts))
    return next(((int(match[1]), int(match[2])) for match in matches if match), None)


def _usual_axes(shape: tuple[int, ...]) -> str:
    has_channels = len(shape) > 2 and shape[-1] <= 4
    axes = {2: "hw", 3: "hwc", 4: "nhwc" if has_channels else "uvhw", 5: "uvhwc"}.get(len(shape), "")
    pixels_come_first = axes.startswith("uv") and min(shape[:2]) > max(*shape[2:4], _MOST_VIEWS)
    if not axes or pixels_come_first or (axes.endswith("c") and not has_channels):
        raise LfrtError(
            f"found an array of shape {shape}; expected (U, V, H, W, C), so name its axes, as in --axes hwcuv"
        )
    return axes


def _arranged(array: NDArray[Any], axes: str, grid: Grid | None, layout: Layout | None) -> NDArray[Any]:
    order = next(
        (order for order in ("uvhwc", "nhwc", "hwc") if sorted(order) in (sorted(axes), sorted(axes + "c"))), ""
    )
    if not order or len(axes) != array.ndim:
        raise LfrtError(
            f"--axes is {axes!r}, for an array of shape {array.shape}; expected one letter for each axis: "
            "u and v (or n for all views in one list), h, w, and c if it has channels"
        )
    if "c" not in axes:
        array, axes = array[..., np.newaxis], axes + "c"
    array = array.transpose([axes.index(letter) for letter in order])
    if order == "hwc":
        return unpack(array, grid, layout)
    if order == "uvhwc":
        return array
    if not grid or grid[0] * grid[1] != len(array):
        advice = f"which --grid {pair_text(grid)} contradicts" if grid else "so pass --grid UxV"
        raise LfrtError(f"an array of shape {array.shape} is a list of {len(array)} views, {advice}")
    return array.reshape(*grid, *array.shape[1:])
