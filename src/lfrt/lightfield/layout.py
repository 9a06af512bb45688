"""Between (U,V,H,W,C) and one image that holds every view."""

from typing import Any

from numpy.typing import NDArray


def to_mosaic(views: NDArray[Any]) -> NDArray[Any]:
    """(..., U, V, H, W, C) to (..., U*H, V*W, C)."""
    *batch, rows, columns, height, width, channels = views.shape
    return views.swapaxes(-4, -3).reshape(*batch, rows * height, columns * width, channels)


def from_mosaic(mosaic: NDArray[Any], grid: tuple[int, int]) -> NDArray[Any]:
    *batch, height, width, channels = mosaic.shape
    rows, columns = grid
    return mosaic.reshape(*batch, rows, height // rows, columns, width // columns, channels).swapaxes(-4, -3)


def pair_text(pair: tuple[int, ...]) -> str:
    return "x".join(map(str, pair))
