"""BasicLFSR's protocol: the input is made from the truth, and the result is scored on Y."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.lightfield.checks import checked_light_field
from lfrt.lightfield.colour import luma, to_unit_range
from lfrt.lightfield.formats import central_views
from lfrt.lightfield.layout import pair_text
from lfrt.lightfield.metrics import SSIM_WINDOW, psnr, ssim
from lfrt.lightfield.resize import resize
from lfrt.lightfield.view_positions import EPI_VIEWS, interpolate_linearly, positions
from lfrt.runtime.model import Model, Progress
from lfrt.runtime.tasks import SpatialTask

DEFAULT_SYNTHESIS = (7, 7)


class Scores(NamedTuple):
    psnr: float
    ssim: float
    baseline_psnr: float
    baseline_ssim: float


class Trial(NamedTuple):
    """Light fields in 0..1."""

    truth: NDArray[Any]
    baseline: NDArray[Any]
    result: NDArray[Any]
    scored: NDArray[np.bool_]  # (U, V): the views that were not given to the model

    def scores(self) -> Scores:
        truth, figures = luma(self.truth[self.scored]), []
        for views in (self.result, self.baseline):
            y = luma(views[self.scored])
            figures += [psnr(y, truth).mean(), ssim(y, truth, sample_covariance=bool(self.scored.all())).mean()]
        return Scores(*map(float, figures))


def baseline_name(model: Model) -> str:
    return "bicubic" if isinstance(model.info.task, SpatialTask) else "linear"


def run_trial(
    model: Model, light_field: NDArray[Any], to: tuple[int, int] | None = None, progress: Progress | None = None
) -> Trial:
    """`to` is the grid that a view-synthesis model rebuilds from 3x3 of its views."""
    light_field, task = checked_light_field(light_field), model.info.task
    if isinstance(task, SpatialTask):
        if to:
            raise LfrtError("--to is for view synthesis, but this model enlarges views; leave it out")
        multiple = np.lcm(4, task.scale)
        height, width = (size // multiple * multiple for size in light_field.shape[2:4])
        truth = central_truth(light_field[:, :, :height, :width], task.grid)
        small = resize(truth, 1 / task.scale)
        result = model(small.astype(np.float32), progress=progress)
        return Trial(truth, resize(small, task.scale), result, np.ones(task.grid, bool))

    grid = to or DEFAULT_SYNTHESIS
    if max(grid) <= EPI_VIEWS or not all(size % 2 for size in grid):
        raise LfrtError(f"--to is {pair_text(grid)}; scoring needs odd numbers of views, and more than 3, such as 7x7")
    truth = central_truth(light_field, grid)
    given = np.ix_(*(positions(size, min(size, EPI_VIEWS)).astype(int) for size in grid))
    scored = np.ones(grid, bool)
    scored[given] = False
    result = model(truth[given].astype(np.float32), to=grid, progress=progress)
    return Trial(truth, interpolate_linearly(truth[given], grid), result, scored)


def central_truth(light_field: NDArray[Any], grid: tuple[int, int]) -> NDArray[np.float64]:
    rows, columns, height, width, _ = light_field.shape
    if rows < grid[0] or columns < grid[1] or min(height, width) < SSIM_WINDOW:
        raise LfrtError(
            f"it has {rows}x{columns} views of {width}x{height}; scoring this model needs at least "
            f"{pair_text(grid)} views of {SSIM_WINDOW + 1}x{SSIM_WINDOW + 1}"
        )
    return to_unit_range(central_views(light_field, grid))
