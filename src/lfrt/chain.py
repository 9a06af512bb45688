"""One or more models applied in turn, as `lfrt run` does."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt import shipped
from lfrt.errors import LfrtError
from lfrt.lightfield.checks import check_array, checked_light_field
from lfrt.lightfield.colour import convert
from lfrt.lightfield.layout import pair_text
from lfrt.lightfield.view_order import is_one_axis_reversed
from lfrt.loading import load
from lfrt.runtime.model import Model, Progress
from lfrt.runtime.tasks import AngularTask

Grid = tuple[int, int]
Models = str | Path | Model | Sequence[str | Path | Model] | None
REVERSED_AXIS = "one view axis runs backwards, so the network got the rows reversed; the result is in your order"


def run(
    light_field: NDArray[Any], model: Models = None, *, to: Grid | None = None, check_order: bool = True
) -> NDArray[Any]:
    """What `lfrt run` does between reading and writing. Unlike calling a model, it mends a reversed view axis.

    `model` is a loaded model, a name or a path, or a list of them to apply in turn.
    """
    chain = Chain(model, to, check_order=check_order)
    result = chain(light_field)
    if chain.reversed_rows:
        logging.getLogger("lfrt").warning(REVERSED_AXIS)
    return result


class Chain:
    """With no model named, it uses the shipped one that fits each light field."""

    def __init__(
        self, models: Models, to: Grid | None, load: Callable[[str], Model] = load, check_order: bool = True
    ) -> None:
        listed = [models] if isinstance(models, str | Path | Model) else list(models or [])
        self._to, self._load, self._check_order = to, cache(load), check_order
        self._models = [self._named(model) for model in listed or ([shipped.DEFAULT_SYNTHESIS] if to else [])]
        synthesisers = [name for name, model in self._models if isinstance(model.info.task, AngularTask)]
        if to and not synthesisers:
            raise LfrtError(f"--to needs a model that synthesises views; add -m {shipped.DEFAULT_SYNTHESIS}")
        if synthesisers and not to:
            raise LfrtError(f"{synthesisers[0]} synthesises views; say how many, as in --to 7x7")
        self.last_used, self.reversed_rows = "", False

    def __call__(self, light_field: NDArray[Any], progress: Progress | None = None) -> NDArray[Any]:
        check_array(light_field)
        self.reversed_rows = self._check_order and bool(is_one_axis_reversed(light_field))
        return self.apply(light_field, self.reversed_rows, progress)

    def apply(self, light_field: NDArray[Any], reverse_rows: bool, progress: Progress | None = None) -> NDArray[Any]:
        """The rows are reversed for the networks only."""
        models, dtype = self.models_for(light_field.shape[:2]), light_field.dtype
        rows = slice(None, None, -1 if reverse_rows else 1)
        light_field = light_field[rows]
        if len(models) > 1:  # rounded once, at the end
            light_field = convert(checked_light_field(light_field), np.float32)
        for _, model in models:
            options = {"to": self._to} if isinstance(model.info.task, AngularTask) else {}
            light_field = model(light_field, progress=progress, **options)
        self.last_used = ", ".join(f"{name} on {model.backend}" for name, model in models)
        return convert(light_field[rows], dtype)

    def models_for(self, grid: Sequence[int]) -> list[tuple[str, Model]]:
        """Loaded, each with its name."""
        return self._models or [self._named(fitting_model(grid))]

    def _named(self, model: str | Path | Model) -> tuple[str, Model]:
        return ("the model", model) if isinstance(model, Model) else (Path(model).name, self._load(str(model)))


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
