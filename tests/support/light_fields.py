"""Light fields and models that cost almost nothing, and need no torch."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from lfrt.lightfield.colour import to_unit_range
from lfrt.runtime.tasks import SpatialTask
from support.tiles import model_of, uneven_enlargement


def speckle(shape, dtype=np.uint8, seed=0):
    values = np.random.default_rng(seed).random(shape)
    return (values * (np.iinfo(dtype).max if np.dtype(dtype).kind == "u" else 1)).astype(dtype)


def chroma(rgb):
    """BT.601's Cb and Cr, in studio range."""
    return (to_unit_range(rgb) @ np.array([[-37.797, -74.203, 112], [112, -93.786, -18.214]]).T + 128) / 255


def texture(size, seed=0):
    """(H, W, 3) in 0.1..0.7, with detail at several scales."""
    rng = np.random.default_rng(seed)
    layers = sum(blur * ndimage.gaussian_filter(rng.normal(size=(*size, 3)), (blur, blur, 1)) for blur in (1.2, 3, 8))
    return 0.1 + 0.6 * (layers - layers.min()) / np.ptp(layers)


def shifted_views(grid, size, parallax, seed=0):
    """A plane that moves by `parallax` pixels from view to view."""
    plane = texture(size, seed)
    views = [
        ndimage.shift(plane, (u * parallax, v * parallax, 0), order=1, mode="grid-wrap") for u, v in np.ndindex(grid)
    ]
    return np.rint(255 * np.reshape(views, (*grid, *size, 3))).astype(np.uint8)


def cheap_model(grid=(2, 2), tile=(8, 8), function=uneven_enlargement):
    """x2. It treats each view differently, so their order matters."""
    return model_of(function, SpatialTask(grid, 2, tile))


def command(*arguments, prelude=""):
    """lfrt in a process of its own, where every model is `cheap_model()`."""
    script = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n"
        "import lfrt.loading, support.light_fields\n"
        "lfrt.loading.load = lambda *_, **__: support.light_fields.cheap_model()\n"
        f"{prelude}\nfrom lfrt.cli import main\nmain()"
    )
    return [sys.executable, "-c", script, *map(str, arguments), "-m", "cheap"]


def finished(arguments, **options):
    return subprocess.run(list(map(str, arguments)), capture_output=True, timeout=120, check=False, **options)


def contents(folder):
    return {os.path.relpath(path, folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
