"""Finds the homography between two pictures of one flat, textured target, however each is lit."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

Floats = NDArray[np.float64]
Pyramid = list[NDArray[np.float32]]  # the finest first

_COARSEST = 48  # pixels along the shorter side, at least
_MARGIN = 4  # pixels at the edge, which the filters spoil
_MOST_POINTS = 40_000
_STEPS, _SETTLED = 30, 0.005  # pixels
_NOISE_AREA = 12  # pixels that share their noise, after smoothing
_HALVING = np.diag([0.5, 0.5, 1])


class Match(NamedTuple):
    homography: Floats  # from the reference's (x, y, 1) to the other picture's
    correlation: float
    uncertainty: float = 0.0  # pixels: the standard error at the worst corner


def pyramid(grey: NDArray[Any]) -> Pyramid:
    """Detail of even contrast at each scale, which removes exposure and vignetting."""
    levels: Pyramid = []
    grey = grey.astype(np.float32)
    while not levels or min(grey.shape) >= _COARSEST:
        smooth = ndimage.gaussian_filter(grey, 1)
        detail = smooth - ndimage.uniform_filter(smooth, 7)
        energy = ndimage.uniform_filter(detail**2, 15)
        levels.append(detail / np.sqrt(energy + 0.1 * energy.mean() + 1e-12))
        grey = smooth[::2, ::2]
    return levels


def rough_match(reference: Pyramid, other: Pyramid) -> Match:
    """At the coarsest scale, starting from the best shift."""
    overlaps = _correlations(reference[-1], other[-1])
    down, across = np.subtract(np.unravel_index(overlaps.argmax(), overlaps.shape), reference[-1].shape)
    return _refined(reference[-1], other[-1], np.array([[1.0, 0, across], [0, 1, down], [0, 0, 1]]))


def exact_match(reference: Pyramid, other: Pyramid, rough: Match) -> Match:
    match = rough
    for level in reversed(range(len(reference) - 1)):
        match = _refined(reference[level], other[level], np.linalg.inv(_HALVING) @ match.homography @ _HALVING)
    return match


def repetition(reference: Pyramid) -> float:
    """How well the picture matches a shifted copy of itself: near 1 for a chequerboard or stripes."""
    worst = 0.0
    for level in reference[-3:]:
        overlaps, (height, width) = _correlations(level, level), level.shape
        itself = overlaps[height, width] + 1e-12
        overlaps[height - 4 : height + 5, width - 4 : width + 5] = 0
        worst = max(worst, float(overlaps.max() / itself))
    return worst


def _correlations(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """For every shift, with no shift at index `first.shape`."""
    size = (2 * first.shape[0], 2 * first.shape[1])
    return np.asarray(fft.fftshift(fft.irfft2(fft.rfft2(first, size).conj() * fft.rfft2(second, size), size)))


def _refined(reference: NDArray[Any], other: NDArray[Any], homography: Floats) -> Match:
    """Gauss-Newton steps, composed on the reference's side so that its gradients serve for all of them."""
    height, width = reference.shape
    step = max(1, round((height * width / _MOST_POINTS) ** 0.5))
    chosen = (slice(_MARGIN, height - _MARGIN, step), slice(_MARGIN, width - _MARGIN, step))
    rows, columns = (axis.ravel() for axis in np.mgrid[chosen])
    points, wanted = np.stack([columns, rows, np.ones_like(rows)]), reference[chosen].ravel()
    reach = max(height, width) / 2
    centring = np.array([[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, reach]]) / reach
    x, y, _ = centring @ points
    dy, dx = (slope[chosen].ravel() * reach for slope in np.gradient(reference))
    slopes = np.stack([*_slopes(x, y, dx, dy), wanted], axis=1)
    for _ in range(_STEPS):
        mapped = homography @ points
        at = mapped[1::-1] / mapped[2]
        inside = ((at >= _MARGIN) & (at <= np.array([[height], [width]]) - 1 - _MARGIN)).all(axis=0)
        if inside.mean() < 0.25:
            return Match(homography, 0.0)
        seen, used = ndimage.map_coordinates(other, at[:, inside], order=1), slopes[inside]
        correlation = float(seen @ wanted[inside] / (np.linalg.norm(seen) * np.linalg.norm(wanted[inside]) + 1e-12))
        *change, contrast = np.linalg.lstsq(used.T @ used, used.T @ seen, rcond=None)[0]
        update = np.append(change, 0).reshape(3, 3) / max(contrast, 0.5)
        homography = homography @ np.linalg.inv(centring) @ (np.eye(3) - update) @ centring
        if np.abs(update).max() * reach < _SETTLED:
            break
    variance = np.mean(seen**2) * (1 - correlation**2) * max(1, _NOISE_AREA / step**2)
    covariance = variance * np.linalg.pinv(used.T @ used)[:8, :8]
    return Match(homography / homography[2, 2], correlation, reach * _worst_error(covariance, x[inside], y[inside]))


def _slopes(x: Any, y: Any, dx: Any, dy: Any) -> list[Any]:
    """How a picture with this gradient changes with each of a homography's eight numbers."""
    outward = -(dx * x + dy * y)
    return [dx * x, dx * y, dx, dy * x, dy * y, dy, outward * x, outward * y]


def _worst_error(covariance: Floats, x: Floats, y: Floats) -> float:
    corners = itertools.product((x.min(), x.max()), (y.min(), y.max()))
    movements = (np.array([_slopes(*corner, 1, 0), _slopes(*corner, 0, 1)]) for corner in corners)
    return float(max(abs(np.trace(each @ covariance @ each.T)) for each in movements) ** 0.5)
