"""What counts as a light field."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError

# Unclipped results overshoot 0..1 a little; pixels left in 0..255 overshoot it by far more.
_FLOAT_LIMIT = 8
MAX_BYTES = 2**35


def check_size(shape: tuple[int, ...], dtype: np.dtype[Any], what: str) -> None:
    if (size := math.prod(shape) * dtype.itemsize) > MAX_BYTES:
        raise LfrtError(
            f"{what} would take {size / 2**30:,.0f} GiB as {dtype} {shape}; the limit is {MAX_BYTES // 2**30} GiB, "
            "so use fewer or smaller views"
        )


def check_layout(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if len(shape) != 5 or not 1 <= shape[4] <= 4 or 0 in shape:
        raise LfrtError(f"found an array of shape {shape}; expected (U, V, H, W, C) with 1 to 4 channels")
    if (dtype.kind, dtype.itemsize) not in {("u", 1), ("u", 2), ("f", 2), ("f", 4), ("f", 8)}:
        raise LfrtError(f"found pixels of type {dtype}; convert them to uint8, uint16, or float in 0..1")


def check_array(array: NDArray[Any]) -> None:
    if not isinstance(array, np.ndarray):
        raise LfrtError(f"found a {type(array).__name__}; expected a NumPy array, such as lfrt.read(path) gives")
    check_layout(array.shape, array.dtype)


def checked_light_field(array: NDArray[Any]) -> NDArray[Any]:
    """The array as kernels need it: contiguous, in native byte order, and not float16."""
    check_array(array)
    if array.dtype.kind != "f":
        return np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise LfrtError("the light field holds NaN or infinite pixels; replace them, as numpy.nan_to_num does")
    if max(high, -low) > _FLOAT_LIMIT:
        raise LfrtError(f"found float pixels from {low:g} to {high:g}; expected 0..1, so divide by the value of white")
    return np.ascontiguousarray(array, np.promote_types(array.dtype, np.float32))
