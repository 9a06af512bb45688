"""Times readers, writers and streaming, with no network: python benchmarks/formats.py [small|large]"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lfrt
from lfrt.benchmarking import seconds_of
from lfrt.lightfield.colour import convert
from lfrt.lightfield.layout import to_mosaic
from lfrt.lightfield.view_order import is_one_axis_reversed
from lfrt.runtime.camera.choices import PIXEL_BYTES
from lfrt.runtime.camera.raw_format import RawFormat
from lfrt.runtime.camera.rig import Rig, RigView
from lfrt.runtime.camera.rig_estimate import estimate_rig
from lfrt.runtime.model import Model
from lfrt.runtime.model_file import ModelInfo
from lfrt.runtime.tasks import SpatialTask
from lfrt.training.scenes import Renderer

# The size of a view, and the frames to stream.
SIZES = {"small": ((64, 64), 1000), "large": ((512, 512), 20)}
GRID = (5, 5)


class Unchanged(Model):
    """Leaves only the stream's own cost."""

    def __call__(self, light_field: Any, **_: Any) -> Any:  # type: ignore[override]
        return light_field


def show(name: str, work: Callable[[], object], pixels: int) -> None:
    """The best of three runs, after one that compiles."""
    best = min(seconds_of(work, 3))
    print(f"  {name:<28}{1000 * best:>10.2f} ms{pixels / best / 1e6:>10.0f} Mpx/s", flush=True)


def time_files(views: NDArray[Any], folder: Path) -> None:
    pixels = views[..., 0].size
    for name in ("views", "mosaic.png", "lenslet.png", "mosaic.tif", "a.npy", "a.npz", "a.mat", "a.h5"):
        layout: Any = "lenslet" if "lenslet" in name else "mosaic"
        show(f"write {name}", partial(lfrt.write, folder / name, views, layout=layout, overwrite=True), pixels)
        show(f"read {name}", partial(lfrt.read, folder / name, grid=GRID, layout=layout), pixels)
    show("write a.gif", partial(lfrt.write, folder / "a.gif", views, overwrite=True), pixels)
    show("check the view order", partial(is_one_axis_reversed, views), pixels)


def time_frames(views: NDArray[Any], count: int, folder: Path) -> None:
    frame, pixels = to_mosaic(views), views[..., 0].size
    size, plain = (frame.shape[1], frame.shape[0]), Rig(GRID)
    for name in PIXEL_BYTES:
        layout = RawFormat(name, *size)
        image = np.ascontiguousarray(frame[..., :1]) if name.startswith("gray") else frame
        image = convert(image, np.uint16) if name.endswith("le") else image
        show(f"encode {name}", partial(layout.encode, image), pixels)
        data = layout.encode(image).view(np.uint8)
        show(f"{name} to views", lambda layout=layout, data=data: plain.light_field(layout.decode(data)), pixels)
    tilt = ((1.0, 0.01, 0.3), (-0.01, 1.0, 0.6), (1e-5, 0.0, 1.0))
    aligned = Rig(GRID, views=tuple(RigView(tile + 1, "none", tilt, (1.1,)) for tile in range(GRID[0] * GRID[1])))
    show("align by a rig", partial(aligned.light_field, frame), pixels)
    target = np.random.default_rng(0).integers(0, 200, views.shape[2:], np.uint8)
    show("estimate a rig", partial(estimate_rig, np.tile(target, (*GRID, 1)), plain), pixels)
    (folder / "in.raw").write_bytes(RawFormat("nv12", *size).encode(frame).tobytes() * count)
    model = Unchanged(ModelInfo(SpatialTask(GRID, 1, (32, 32)), 0), "none")
    for sink in ("out.raw", "out.mp4"):
        options: dict[str, Any] = {"rig": plain, "size": size, "pixel_format": "nv12", "overwrite": True}
        print(f"  stream nv12 to {sink}: {lfrt.stream(folder / 'in.raw', folder / sink, model, **options)}")


def main() -> None:
    for name in sys.argv[1:] or SIZES:
        size, count = SIZES[name]
        views = convert(Renderer(0, textures=4).render(np.random.default_rng(0), GRID, size), np.uint8)
        print(f"{name}: 5x5 RGB views of {size[1]}x{size[0]}")
        with tempfile.TemporaryDirectory() as folder:
            time_files(views, Path(folder))
            time_frames(views, count, Path(folder))


if __name__ == "__main__":
    main()
