"""One or more models applied in turn, as `lfrt run` does."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt import shipped
from lfrt.errors import LfrtError
from lfrt.lightfield.checks import checked_light_field
from lfrt.lightfield.colour import convert
from lfrt.lightfield.layout import pair_text
from lfrt.runtime.model import Model, Progress
from lfrt.runtime.tasks import AngularTask

Grid = tuple[int, int]


class Chain:
    """With no model named, it uses the shipped one that fits each light field."""

    def __init__(self, names: Sequence[str], to: Grid | None, load: Callable[[str], Model]) -> None:
        self._names = list(names) or ([shipped.DEFAULT_SYNTHESIS] if to else [])
        self._to, self._load = to, cache(load)
        synthesisers = [name for name in self._names if isinstance(self._load(name).info.task, AngularTask)]
        if to and not synthesisers:
            raise LfrtError(f"--to needs a model that synthesises views; add -m {shipped.DEFAULT_SYNTHESIS}")
        if synthesisers and not to:
            raise LfrtError(f"{synthesisers[0]} synthesises views; say how many, as in --to 7x7")
        self.last_used = ""

    def __call__(self, light_field: NDArray[Any], progress: Progress | None = None) -> NDArray[Any]:
        names = self._names or [fitting_model(light_field.shape[:2])]
        dtype = light_field.dtype
        if len(names) > 1:  # rounded once, at the end
            light_field = convert(checked_light_field(light_field), np.float32)
        for model in map(self._load, names):
            options = {"to": self._to} if isinstance(model.info.task, AngularTask) else {}
            light_field = model(light_field, progress=progress, **options)
        self.last_used = ", ".join(f"{Path(name).name} on {self._load(name).backend}" for name in names)
        return convert(light_field, dtype)


def fitting_model(grid: Sequence[int]) -> str:
    """The shipped x4 model that uses the most of these views."""
    for name, (rows, columns) in shipped.X4_MODELS.items():
        if rows <= grid[0] and columns <= grid[1]:
            return name
    fitting = tuple(map(min, grid, shipped.X4_MODELS[shipped.DEFAULT_MODEL]))
    raise LfrtError(
        f"no shipped model takes {pair_text(tuple(grid))} views; make one with "
        f"`lfrt export {shipped.DEFAULT_MODEL} --grid {pair_text(fitting)} -o model.onnx`, and pass -m model.onnx"
    )
