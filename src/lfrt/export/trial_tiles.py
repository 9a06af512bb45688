"""The inputs that an export is tried on. Tracing saw none of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.lightfield.layout import to_mosaic
from lfrt.runtime.choices import Precision
from lfrt.runtime.tasks import SpatialTask, Task

REFERENCE_SEED = 1


def trial_tiles(task: Task, precision: Precision) -> dict[str, NDArray[np.float32]]:
    """Each is a batch of one. The reference sample's probe comes first."""
    shape = (*task.grid, *task.tile, 1) if isinstance(task, SpatialTask) else (1, *task.input_shape)
    views = {"a scene": _scene(shape)}
    if precision != "fp32":  # the extremes, to find the tensors' ranges
        _, _, y, x, _ = np.indices(shape)
        views |= {"black": np.zeros(shape), "white": np.ones(shape), "a checkerboard": (y + x) % 2}
    if isinstance(task, SpatialTask):
        views = {name: to_mosaic(each)[None, None, ..., 0] for name, each in views.items()}
    return {"noise": task.probe(REFERENCE_SEED)} | {name: each.astype(np.float32) for name, each in views.items()}


def _scene(shape: tuple[int, ...]) -> NDArray[Any]:
    """Waves with a natural image's spectrum, clipped into hard edges, with half a pixel of parallax."""
    rng = np.random.default_rng(0)
    u, v, y, x, channel = np.indices(shape, sparse=True)
    waves = np.zeros(shape)
    for frequency in np.geomspace(0.1, 2.5, 24):
        angle, phase = rng.uniform(0, 2 * np.pi, 2)
        along = (y + u / 2) * np.sin(angle) + (x + v / 2) * np.cos(angle)
        waves += np.sin(frequency * along + phase + channel / 2) / frequency**0.5
    return np.clip(0.4 + 0.05 * waves + 0.2 * (waves > 1), 0, 1)
