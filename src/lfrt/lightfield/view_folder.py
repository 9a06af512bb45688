"""A folder with one image for each view."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.files import staging_folder
from lfrt.lightfield.colour import convert, full_scale
from lfrt.lightfield.images import IMAGE_SUFFIXES, read_image, write_png
from lfrt.lightfield.view_names import Grid, arrange, view_name
from lfrt.threads import parallel_map


def image_names(folder: Path) -> list[str]:
    return [
        path.name
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".") and path.is_file()
    ]


def read_folder(folder: Path, grid: Grid | None) -> NDArray[Any]:
    if not (images := image_names(folder)):
        raise LfrtError("the folder holds no images; expected views named like view_01_01.png")
    names = arrange(images, grid)
    first = read_image(folder / names[0][0])
    views = np.empty((len(names), len(names[0]), *first.shape), first.dtype)

    def read_into_place(place: tuple[int, ...]) -> None:
        name = names[place[0]][place[1]]
        view = read_image(folder / name)
        if (view.shape, view.dtype) != (first.shape, first.dtype):
            raise LfrtError(f"{name} is {_describe(view)}, but {names[0][0]} is {_describe(first)}; views must match")
        views[place] = view

    parallel_map(read_into_place, np.ndindex(views.shape[:2]))
    opaque = views.shape[4] in (2, 4) and views[..., -1].min() == full_scale(views.dtype)
    return np.ascontiguousarray(views[..., :-1]) if opaque else views


def written_views(folder: Path) -> list[Path]:
    """The files that writing to this folder would replace."""
    return sorted(path for path in folder.glob("*") if re.fullmatch(r"view_\d+_\d+\.png", path.name, re.IGNORECASE))


def write_folder(folder: Path, views: NDArray[Any]) -> None:
    """Float pixels become 16-bit. Nothing reaches the folder until every view has been encoded."""
    with staging_folder(folder) as staging:
        staged = staging / "views"
        staged.mkdir()

        def write_view(place: tuple[int, ...]) -> None:
            view = views[place]
            write_png(staged / view_name(*place), convert(view, np.uint16) if view.dtype.kind == "f" else view)

        parallel_map(write_view, np.ndindex(views.shape[:2]))
        if not folder.exists():
            staged.rename(folder)
            return
        for earlier in written_views(folder):
            earlier.rename(staging / earlier.name)
        for path in staged.iterdir():
            path.rename(folder / path.name)


def _describe(view: NDArray[Any]) -> str:
    return f"{view.shape[1]}x{view.shape[0]} with {view.shape[2]} channels of {view.dtype}"
