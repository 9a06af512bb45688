"""Between (U,V,H,W,C) and one image that holds every view."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.lightfield.choices import Layout


def to_mosaic(views: NDArray[Any]) -> NDArray[Any]:
    """(..., U, V, H, W, C) to (..., U*H, V*W, C)."""
    *batch, rows, columns, height, width, channels = views.shape
    return views.swapaxes(-4, -3).reshape(*batch, rows * height, columns * width, channels)


def from_mosaic(mosaic: NDArray[Any], grid: tuple[int, int]) -> NDArray[Any]:
    *batch, height, width, channels = mosaic.shape
    rows, columns = grid
    return mosaic.reshape(*batch, rows, height // rows, columns, width // columns, channels).swapaxes(-4, -3)


def to_lenslet(views: NDArray[Any]) -> NDArray[Any]:
    """(U, V, H, W, C) to (H*U, W*V, C)."""
    return to_mosaic(views.transpose(2, 3, 0, 1, 4))


def split_image(image: NDArray[Any], grid: tuple[int, int], layout: Layout) -> NDArray[Any]:
    """The views of one (H, W, C) image, without a copy."""
    (height, width), (rows, columns) = image.shape[:2], grid
    if min(grid) < 1 or height % rows or width % columns:
        raise LfrtError(
            f"an image {width} wide and {height} high does not divide into {rows} rows and {columns} columns of views; "
            "check --grid, which gives the rows first"
        )
    if layout == "mosaic":
        return from_mosaic(image, grid)
    return from_mosaic(image, (height // rows, width // columns)).transpose(2, 3, 0, 1, 4)


def randomly_mirrored(rng: np.random.Generator, views: NDArray[Any]) -> NDArray[Any]:
    """Each pixel axis is flipped together with its view axis, which keeps the parallax true."""
    return np.flip(views, tuple(axis for axes in ((0, 2), (1, 3)) if rng.random() < 0.5 for axis in axes))


def pair_text(pair: tuple[int, ...]) -> str:
    return "x".join(map(str, pair))
