"""Studio-range YUV with chroma at half the width, and at half the height or all of it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.kernels.jit import inlined, kernel
from lfrt.runtime.camera.choices import Matrix

Bytes = NDArray[np.uint8]
Planes = tuple[Bytes, Bytes, Bytes]

_RED_AND_BLUE = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}
_POINT = 16  # bits after the point, in the kernels' integers


def to_rgb(planes: Planes, matrix: Matrix) -> Bytes:
    rgb = np.empty((*planes[0].shape, 3), np.uint8)
    y, u, v = map(np.ascontiguousarray, planes)
    _to_rgb(y, u, v, _fixed_point(np.linalg.inv(_from_rgb_matrix(matrix))), rgb.reshape(len(rgb), -1))
    return rgb


def from_rgb(rgb: Bytes, planes: Planes, matrix: Matrix) -> None:
    _from_rgb(np.ascontiguousarray(rgb).reshape(len(rgb), -1), _fixed_point(_from_rgb_matrix(matrix)), *planes)


def _from_rgb_matrix(matrix: Matrix) -> NDArray[np.float64]:
    red, blue = _RED_AND_BLUE[matrix]
    luma, unit = np.array([red, 1 - red - blue, blue]), np.eye(3)
    return np.array(
        [219 / 255 * luma, 112 / 255 * (unit[2] - luma) / (1 - blue), 112 / 255 * (unit[0] - luma) / (1 - red)]
    )


def _fixed_point(matrix: NDArray[Any]) -> tuple[int, ...]:
    return tuple(round(value * 2**_POINT) for value in matrix.ravel().tolist())


@inlined
def _byte(value: int, point: int) -> int:
    return min(max((value + (1 << (point - 1))) >> point, 0), 255)


@kernel
def _to_rgb(y: Bytes, u: Bytes, v: Bytes, m: tuple[int, ...], rgb: Bytes) -> None:
    for row in range(len(y)):
        chroma_row = row * len(u) // len(y)
        lumas, blues, reds, line = y[row], u[chroma_row], v[chroma_row], rgb[row]
        for pair in range(len(blues)):
            cb, cr = np.int64(blues[pair]) - 128, np.int64(reds[pair]) - 128
            for side in range(2):
                luma, at = m[0] * (np.int64(lumas[2 * pair + side]) - 16), 6 * pair + 3 * side
                line[at] = _byte(int(luma + m[2] * cr), _POINT)
                line[at + 1] = _byte(int(luma + m[4] * cb + m[5] * cr), _POINT)
                line[at + 2] = _byte(int(luma + m[7] * cb), _POINT)


@inlined
def _mix(m: tuple[int, ...], first: int, red: int, green: int, blue: int) -> int:
    return m[first] * red + m[first + 1] * green + m[first + 2] * blue


@kernel
def _from_rgb(rgb: Bytes, m: tuple[int, ...], y: Bytes, u: Bytes, v: Bytes) -> None:
    for row in range(len(y)):
        line, lumas = rgb[row], y[row]
        for x in range(len(lumas)):
            lumas[x] = 16 + _byte(_mix(m, 0, line[3 * x], line[3 * x + 1], line[3 * x + 2]), _POINT)
    step = len(y) // len(u)
    for row in range(len(u)):
        top, bottom, blues, reds = rgb[row * step], rgb[row * step + step - 1], u[row], v[row]
        for x in range(len(blues)):
            red, green, blue = _sum(top, bottom, 6 * x), _sum(top, bottom, 6 * x + 1), _sum(top, bottom, 6 * x + 2)
            blues[x] = _byte(_mix(m, 3, red, green, blue) + (128 << _POINT + 2), _POINT + 2)
            reds[x] = _byte(_mix(m, 6, red, green, blue) + (128 << _POINT + 2), _POINT + 2)


@inlined
def _sum(top: Bytes, bottom: Bytes, at: int) -> int:
    """One channel of 2x2 pixels."""
    return int(np.int64(top[at]) + np.int64(top[at + 3]) + np.int64(bottom[at]) + np.int64(bottom[at + 3]))
