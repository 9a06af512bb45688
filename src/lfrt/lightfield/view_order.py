"""Tells from the parallax whether one axis of the view grid runs backwards.

A point moves by the same signed amount along both axes. Each block of the image, at each scale, where both
movements are plain and of like size casts a vote for equal or for opposite signs.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.lightfield.checks import checked_light_field
from lfrt.lightfield.images import without_alpha

_LARGEST_SIDE = 512  # of the central part that is looked at
_BLOCK = 8
_LEAST_FIT = 0.8  # the correlation between a change of view and a shift of the image
_SHIFTS = (0.03, 1.5)  # pixels at each scale: less may be noise, and more is beyond a gradient's reach
_LEAST_VOTES = 24
_MAJORITY = 0.9

Floats = NDArray[np.float32]


def is_one_axis_reversed(light_field: NDArray[Any]) -> bool | None:
    """None where the evidence is not clear. Both axes reversed together look, and work, like neither."""
    if min(light_field.shape[:2]) < 2:
        return None
    middle = tuple(
        slice(max(0, (size - most) // 2), max(0, (size - most) // 2) + most)
        for size, most in zip(light_field.shape, (3, 3, _LARGEST_SIDE, _LARGEST_SIDE), strict=False)
    )
    views = without_alpha(checked_light_field(light_field[middle]))
    grey = views[..., views.shape[4] // 2].astype(np.float32)  # green, of RGB
    equal = opposite = 0
    while min(grey.shape[2:]) >= _BLOCK + 4:
        grey = _smoothed(grey)
        ratios = _shift_ratios(grey)
        equal += int(np.sum((ratios > 0.5) & (ratios < 2)))
        opposite += int(np.sum((ratios < -0.5) & (ratios > -2)))
        grey = grey[..., ::2, ::2]
    if max(equal, opposite) < max(_LEAST_VOTES, _MAJORITY * (equal + opposite)):
        return None
    return opposite > equal


def _smoothed(grey: Floats) -> Floats:
    down = grey[..., :-2, :] + 2 * grey[..., 1:-1, :] + grey[..., 2:, :]
    both: Floats = (down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]) / 16
    return both


def _shift_ratios(grey: Floats) -> Floats:
    """Horizontal over vertical parallax, for each block of each 2x2 group of views. NaN where it is not plain."""
    above, below = grey[:-1], grey[1:]
    sums, changes = above + below, below - above
    mean = sums[:, 1:] + sums[:, :-1]
    with np.errstate(divide="ignore", invalid="ignore"):
        across = _shifts((sums[:, 1:] - sums[:, :-1])[..., 1:-1, 1:-1], mean[..., 1:-1, 2:] - mean[..., 1:-1, :-2])
        down = _shifts((changes[:, 1:] + changes[:, :-1])[..., 1:-1, 1:-1], mean[..., 2:, 1:-1] - mean[..., :-2, 1:-1])
        ratios: Floats = across / down
    return ratios


def _shifts(change: Floats, slope: Floats) -> Floats:
    """By least squares, from twice the change of view and eight times the image's slope."""
    change, slope = _blocks(change), _blocks(slope)
    product, changes, slopes = (
        np.einsum("...i,...i", a, b) for a, b in ((change, slope), (change, change), (slope, slope))
    )
    shift = 4 * product / slopes
    fit = product / np.sqrt(changes) / np.sqrt(slopes)
    return np.where((abs(fit) > _LEAST_FIT) & (abs(shift) > _SHIFTS[0]) & (abs(shift) < _SHIFTS[1]), shift, np.nan)


def _blocks(images: Floats) -> Floats:
    """One row for each block, less its mean, so that views of unequal brightness still compare."""
    rows, columns = (size // _BLOCK for size in images.shape[-2:])
    cut = images[..., : rows * _BLOCK, : columns * _BLOCK].reshape(-1, _BLOCK, columns, _BLOCK)
    blocks = cut.swapaxes(1, 2).reshape(-1, _BLOCK**2)
    centred: Floats = blocks - blocks.mean(axis=1, keepdims=True)
    return centred


def in_standard_order(light_field: NDArray[Any]) -> NDArray[Any]:
    """The array itself, unless one of its view axes clearly runs backwards."""
    return light_field[::-1] if is_one_axis_reversed(light_field) else light_field
