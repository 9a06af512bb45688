"""A folder with one image for each view.

Many files cannot be replaced in one step. So a complete set of new views first appears inside the folder as
`_ARRIVED`, is renamed `_MOVING` once the earlier views are gone, and is then emptied into the folder. Wherever
a kill stops that, `read_folder` finds one whole light field, and the next write finishes the move.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.files import staging_folder
from lfrt.lightfield.checks import check_size
from lfrt.lightfield.images import IMAGE_SUFFIXES, read_image, without_opaque_alpha, write_png
from lfrt.lightfield.view_names import Grid, arrange, view_name
from lfrt.threads import parallel_map

_ARRIVED, _MOVING = ".lfrt-arrived", ".lfrt-moving"


def image_paths(folder: Path) -> dict[str, Path]:
    """By name."""
    if (folder / _ARRIVED).is_dir():
        return _images_in(folder / _ARRIVED)
    return _images_in(folder) | (_images_in(folder / _MOVING) if (folder / _MOVING).is_dir() else {})


def read_folder(folder: Path, grid: Grid | None) -> NDArray[Any]:
    if not (paths := image_paths(folder)):
        raise LfrtError("the folder holds no images; expected views named like view_01_01.png")
    names = arrange(paths, grid)
    first = read_image(paths[names[0][0]])
    check_size(shape := (len(names), len(names[0]), *first.shape), first.dtype, "the views")
    views = np.empty(shape, first.dtype)

    def read_into_place(place: tuple[int, ...]) -> None:
        name = names[place[0]][place[1]]
        view = read_image(paths[name]) if any(place) else first
        if (view.shape, view.dtype) != (first.shape, first.dtype):
            raise LfrtError(f"{name} is {_describe(view)}, but {names[0][0]} is {_describe(first)}; views must match")
        views[place] = view

    parallel_map(read_into_place, np.ndindex(views.shape[:2]))
    return without_opaque_alpha(views)


def written_views(folder: Path) -> list[Path]:
    """The files that writing to this folder would replace."""
    return _own_views(image_paths(folder)) if folder.is_dir() else []


def write_folder(folder: Path, views: NDArray[Any]) -> None:
    """Float pixels become 16-bit. Nothing reaches the folder until every view has been encoded."""
    with staging_folder(folder) as staging:
        staged = staging / "views"
        staged.mkdir()
        parallel_map(lambda place: write_png(staged / view_name(*place), views[place]), np.ndindex(views.shape[:2]))
        if not folder.exists():
            staged.rename(folder)
            return
        _finish_move(folder)
        staged.rename(folder / _ARRIVED)
        try:
            _finish_move(folder)
        finally:
            _finish_move(folder)  # after Ctrl-C


def _finish_move(folder: Path) -> None:
    if (folder / _ARRIVED).is_dir():
        for earlier in _own_views(_images_in(folder)):
            earlier.unlink()
        (folder / _ARRIVED).rename(folder / _MOVING)
    if (folder / _MOVING).is_dir():
        for path in list((folder / _MOVING).iterdir()):
            path.rename(folder / path.name)
        (folder / _MOVING).rmdir()


def _images_in(folder: Path) -> dict[str, Path]:
    return {
        path.name: path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".") and path.is_file()
    }


def _own_views(images: dict[str, Path]) -> list[Path]:
    return [path for name, path in images.items() if re.fullmatch(r"view_\d+_\d+\.png", name, re.IGNORECASE)]


def _describe(view: NDArray[Any]) -> str:
    return f"{view.shape[1]}x{view.shape[0]} with {view.shape[2]} channels of {view.dtype}"
