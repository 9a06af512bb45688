"""Where new views lie among the given ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.lightfield.colour import to_unit_range

EPI_VIEWS = 3  # what LFEIFASR sees at a time


def positions(given: int, wanted: int) -> NDArray[np.float64]:
    """In units of the given views. The outer views stay where they are; a single one is the middle."""
    return np.arange(wanted) * (given - 1) / (wanted - 1) if wanted > 1 else np.array([(given - 1) / 2])


def coordinates(within: NDArray[Any], spacing: float, true_positions: bool) -> NDArray[np.float64]:
    """The network's -1..1 coordinates of positions 0..2 in an EPI, whose new views are `spacing` apart.

    Upstream puts view j of n at the centre of cell j, which draws every view towards the middle.
    """
    centred: NDArray[np.float64] = within - 1.0
    return centred if true_positions else centred * 2 / (2 + spacing)


def linear_weights(wanted: NDArray[Any], given: int) -> NDArray[np.float64]:
    """(wanted, given)."""
    weights: NDArray[np.float64] = np.maximum(0, 1 - np.abs(wanted[:, None] - np.arange(given)))
    return weights


def interpolate_linearly(views: NDArray[Any], grid: tuple[int, int]) -> NDArray[np.float64]:
    """The baseline for view synthesis, in 0..1."""
    down, across = (linear_weights(positions(views.shape[axis], grid[axis]), views.shape[axis]) for axis in range(2))
    result: NDArray[np.float64] = np.einsum("iu,jv,uvhwc->ijhwc", down, across, to_unit_range(views), optimize=True)
    return result
