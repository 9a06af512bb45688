"""A rig's mirroring, homographies, gains and crop, from one frame of a flat target."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.lightfield.colour import full_scale, luma
from lfrt.runtime.camera.choices import Mirror
from lfrt.runtime.camera.registration import Match, exact_match, pyramid, repetition, rough_match
from lfrt.runtime.camera.rig import MIRRORED_AXES, Box, Rig, RigView
from lfrt.threads import parallel_map

_SMALLEST = 32  # pixels along a view's side
_LEAST_CORRELATION = 0.7
_CLEAR_CORRELATION = 0.9  # beyond which no other mirroring is tried
_MOST_REPETITION = 0.7
_MOST_UNCERTAINTY = 0.12  # pixels; on rendered rigs, errors of over 0.2 began above this
_CLIPPED = 0.98
_TARGET = "fill every view with a flat, sharp, irregular texture, such as a printed photograph of gravel"


class Estimate(NamedTuple):
    rig: Rig
    correlations: list[float]  # of each aligned view with the central one


def estimate_rig(frame: NDArray[Any], start: Rig) -> Estimate:
    """Aligns every view to the central one. The target's plane becomes the plane of no parallax.

    Of `start` it keeps the layout, the frame's crop, the order of the tiles and the central view's mirroring.
    """
    given = start.views or tuple(RigView(tile + 1) for tile in range(math.prod(start.grid)))
    stored = start.tiles(frame)
    tiles = [stored[divmod(view.tile - 1, stored.shape[1])] for view in given]
    height, width = stored.shape[2:4]
    if min(height, width) < _SMALLEST:
        raise LfrtError(f"the views are {width}x{height}; aligning them needs at least {_SMALLEST} pixels each way")
    centre = (start.grid[0] - 1) // 2 * start.grid[1] + (start.grid[1] - 1) // 2
    reference = pyramid(np.flip(luma(tiles[centre])[..., 0], MIRRORED_AXES[given[centre].mirror]))
    if repetition(reference) > _MOST_REPETITION:
        raise LfrtError(
            f"the target repeats, as a chequerboard does, so a view could match it in many places; {_TARGET}"
        )

    def register(index: int) -> tuple[Mirror, Match]:
        if index == centre:
            return given[centre].mirror, Match(np.eye(3), 1.0)
        grey, trials = luma(tiles[index])[..., 0], []
        for mirror in dict.fromkeys([given[index].mirror, *MIRRORED_AXES]):
            levels = pyramid(np.flip(grey, MIRRORED_AXES[mirror]))
            trials.append((rough_match(reference, levels), mirror, levels))
            if trials[-1][0].correlation > _CLEAR_CORRELATION:
                break
        rough, mirror, levels = max(trials, key=lambda trial: trial[0].correlation)
        match = exact_match(reference, levels, rough)
        if not match.correlation >= _LEAST_CORRELATION:
            raise LfrtError(
                f"tile {given[index].tile} does not match tile {given[centre].tile} (correlation "
                f"{match.correlation:.2f}, of {_LEAST_CORRELATION} needed); check --grid and --layout, and {_TARGET}"
            )
        if match.uncertainty > _MOST_UNCERTAINTY:
            raise LfrtError(
                f"tile {given[index].tile} can be placed only to about {2 * match.uncertainty:.1f} px, "
                f"as part of the target is blank, blurred or not flat; {_TARGET}"
            )
        return mirror, match

    mirrors, matches = zip(*parallel_map(register, range(len(tiles))), strict=True)
    views = [
        RigView(view.tile, mirror, None if index == centre else tuple(map(_rounded, match.homography)))
        for index, (view, mirror, match) in enumerate(zip(given, mirrors, matches, strict=True))
    ]
    crop = _seen_by_all([match.homography for match in matches], width, height)
    rig = replace(start, frame_size=(frame.shape[1], frame.shape[0]), view_crop=crop, views=tuple(views))
    gains = _gains(rig.light_field(frame), centre)
    matched = tuple(replace(view, gain=_rounded(gain, 5)) for view, gain in zip(views, gains, strict=True))
    return Estimate(replace(rig, views=matched), [match.correlation for match in matches])


def _seen_by_all(homographies: list[NDArray[np.float64]], width: int, height: int) -> Box:
    corners = np.array([[0, 0, width - 1, width - 1], [0, height - 1, 0, height - 1], [1, 1, 1, 1]])
    mapped = np.linalg.inv(np.array(homographies)) @ corners
    x, y = (np.round(mapped[:, axis] / mapped[:, 2], 1) for axis in range(2))
    left, top = math.ceil(x[:, :2].max()), math.ceil(y[:, ::2].max())
    # Even sizes suit YUV and video encoders.
    across, down = (math.floor(x[:, 2:].min()) + 1 - left) // 2 * 2, (math.floor(y[:, 1::2].min()) + 1 - top) // 2 * 2
    if min(across, down) < _SMALLEST // 2:
        raise LfrtError("the views have almost nothing in common; move the target further away")
    return left, top, across, down


def _gains(light_field: NDArray[Any], centre: int) -> NDArray[np.float64]:
    """(views, channels), from the pixels that no view clips."""
    pixels = light_field.reshape(math.prod(light_field.shape[:2]), -1, light_field.shape[4])
    usable = pixels.max(axis=0) < _CLIPPED * full_scale(pixels.dtype)
    if usable.mean(axis=0).min() < 0.05:
        raise LfrtError("the target is overexposed, so the views' brightness cannot be compared; use less light")
    totals = np.array([view.sum(axis=0, dtype=np.float64, where=usable) for view in pixels]) + 1e-9
    gains: NDArray[np.float64] = totals[centre] / totals
    return gains


def _rounded(values: NDArray[Any], digits: int = 8) -> tuple[float, ...]:
    return tuple(float(f"{value:.{digits}g}") for value in values)
