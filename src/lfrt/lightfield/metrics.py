"""Image quality by the light-field papers' protocol: on unclipped Y, for each whole view."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

SSIM_WINDOW = 11
_SIGMA = 1.5
_LEAST_ERROR = 1e-20  # identical views score 200 dB, not infinity, which JSON cannot hold


def psnr(result: NDArray[Any], truth: NDArray[Any]) -> NDArray[np.float64]:
    """In dB with a peak of 1, for each image of (..., H, W, 1)."""
    error = np.mean(np.square(result - truth, dtype=np.float64), axis=(-3, -2, -1))
    decibels: NDArray[np.float64] = -10 * np.log10(np.maximum(error, _LEAST_ERROR))
    return decibels


def ssim(result: NDArray[Any], truth: NDArray[Any], sample_covariance: bool = True) -> NDArray[np.float64]:
    """For each image of (..., H, W, 1), with the data range of 2 behind the papers' figures."""
    data_range = 2
    c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
    correction = SSIM_WINDOW**2 / (SSIM_WINDOW**2 - 1) if sample_covariance else 1
    scores = np.empty(truth.shape[:-3])
    for view in np.ndindex(scores.shape):
        x, y = (np.asarray(image[view][..., 0], np.float64) for image in (result, truth))
        mean_x, mean_y, squares, product = _local_means(np.stack([x, y, x * x + y * y, x * y]))
        means, cross = mean_x**2 + mean_y**2, mean_x * mean_y
        structure = (2 * correction * (product - cross) + c2) / (correction * (squares - means) + c2)
        scores[view] = np.mean((2 * cross + c1) / (means + c1) * structure)
    return scores


def _local_means(images: NDArray[np.float64]) -> NDArray[np.float64]:
    """Gaussian, where the whole window fits."""
    weights = np.exp(-0.5 * ((np.arange(SSIM_WINDOW) - SSIM_WINDOW // 2) / _SIGMA) ** 2)
    for _ in range(2):
        blurred = np.einsum("nywk,k->nyw", sliding_window_view(images, SSIM_WINDOW, axis=1), weights / weights.sum())
        images = np.ascontiguousarray(blurred.swapaxes(1, 2))
    return images
