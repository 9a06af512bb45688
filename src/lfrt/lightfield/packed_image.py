"""One image that holds every view: a mosaic, a lenslet image, a Lytro ESLF or a Looking Glass quilt."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.lightfield.choices import Layout
from lfrt.lightfield.images import IMAGE_WRITERS, read_image, without_alpha, without_opaque_alpha
from lfrt.lightfield.layout import pair_text, split_image, to_lenslet, to_mosaic
from lfrt.lightfield.view_names import Grid

_ESLF_GRID = (14, 14)
_ESLF = re.compile(r"_eslf$", re.IGNORECASE)
_QUILT = re.compile(r"_qs([1-9]\d*)x([1-9]\d*)a\d+(\.\d+)?$", re.IGNORECASE)


def plain_stem(path: Path) -> str:
    """The name without its extension, and without an ending that says how the views are packed."""
    return _QUILT.sub("", _ESLF.sub("", path.stem))


def read_packed(path: Path, grid: Grid | None, layout: Layout | None) -> NDArray[Any]:
    image = read_image(path)
    if tiles := _quilt_tiles(path):
        # A quilt's size need not be a multiple of its tiles, which start at the bottom left.
        height, width = (image.shape[axis] // tiles[axis] for axis in range(2))
        used = image[image.shape[0] - height * tiles[0] :, : width * tiles[1]]
        views = split_image(used, tiles, "mosaic")[::-1].reshape(1, tiles[0] * tiles[1], height, width, image.shape[2])
        return without_opaque_alpha(views)
    if _ESLF.search(path.stem) and layout != "mosaic" and not (grid and layout):
        # Its alpha is a weight. A cut-off last lens is filled with black, as the LF Toolbox does.
        padding = [(0, -image.shape[axis] % _ESLF_GRID[axis]) for axis in range(2)]
        whole = np.pad(image, [*padding, (0, 0)]) if np.any(padding) else image
        return without_alpha(split_image(whole, _ESLF_GRID, "lenslet"))
    return unpack(without_opaque_alpha(image), grid, layout)


def unpack(image: NDArray[Any], grid: Grid | None, layout: Layout | None) -> NDArray[Any]:
    if not (grid and layout):
        missing = ["--grid UxV"] * (not grid) + ["--layout mosaic or --layout lenslet"] * (not layout)
        raise LfrtError(f"a single image does not say how its views are arranged; pass {', and '.join(missing)}")
    return split_image(image, grid, layout)


def check_name_fits(path: Path, grid: tuple[int, ...]) -> None:
    if (tiles := _quilt_tiles(path)) and (count := tiles[0] * tiles[1]) != grid[1]:
        raise LfrtError(f"{path.name} names a quilt of {count} views, but a row has {grid[1]}; pass --to 1x{count}")
    if _ESLF.search(path.stem) and grid != _ESLF_GRID:
        raise LfrtError(f"{path.name} names an ESLF of 14x14 views, but there are {pair_text(grid)}; use another name")


def write_packed(path: Path, views: NDArray[Any], layout: Layout) -> None:
    if tiles := _quilt_tiles(path):  # it has no vertical parallax, so it takes the middle row
        image = to_mosaic(views[(len(views) - 1) // 2].reshape(*tiles, *views.shape[2:])[::-1])
    else:
        image = to_lenslet(views) if layout == "lenslet" or _ESLF.search(path.stem) else to_mosaic(views)
    IMAGE_WRITERS[path.suffix.lower()](path, image)


def _quilt_tiles(path: Path) -> Grid | None:
    """Rows and columns. The name gives the columns first."""
    match = _QUILT.search(path.stem)
    return (int(match[2]), int(match[1])) if match else None
