"""Image quality by the light-field papers' protocol."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.lightfield.colour import luma


def psnr(result: NDArray[Any], truth: NDArray[Any]) -> float:
    """In dB, on unclipped Y with a peak of 1, for each whole view and then averaged."""
    squared_error = np.mean((luma(result) - luma(truth)) ** 2, axis=(-3, -2, -1))
    return float(np.mean(-10 * np.log10(squared_error)))
