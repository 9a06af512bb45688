"""`lfrt.read` and `lfrt.write`."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError, first_line
from lfrt.files import replacing
from lfrt.lightfield.checks import check_layout, checked_light_field
from lfrt.lightfield.layout import pair_text
from lfrt.lightfield.view_folder import image_names, read_folder, write_folder, written_views
from lfrt.lightfield.view_names import Grid


def read(path: str | Path, *, grid: Grid | None = None, views: Grid | None = None) -> NDArray[Any]:
    """A folder of views or a .npy file as (U, V, H, W, C), in the type that it was stored in.

    `grid` says how many views there are, where their names do not. `views` keeps only the central ones.
    """
    path = Path(path)
    try:
        light_field = _read_any(path, grid)
        check_layout(light_field.shape, light_field.dtype)
        if grid not in (None, light_field.shape[:2]):
            raise LfrtError(f"it holds {pair_text(light_field.shape[:2])} views, which --grid contradicts")
        return central_views(light_field, views) if views else light_field
    except OSError as error:
        raise LfrtError(f"cannot read {path}: {error.strerror}") from error
    except LfrtError as error:
        raise LfrtError(f"{path}: {error}") from error


def write(path: str | Path, light_field: NDArray[Any], *, overwrite: bool = False) -> None:
    """Writes a .npy file, or else a folder of PNG views."""
    path = Path(path)
    check_destination(path, overwrite)
    if _is_folder(path):
        write_folder(path, checked_light_field(light_field))
        return
    check_layout(light_field.shape, light_field.dtype)
    with replacing(path) as staged, staged.open("wb") as file:
        np.save(file, light_field)


def check_destination(path: Path, overwrite: bool) -> None:
    """Raises what `write` would, so that a caller can ask before the work."""
    if not _is_folder(path) and path.suffix.lower() != ".npy":
        raise LfrtError(f"cannot write {path.suffix} files; name a folder or a .npy file instead of {path}")
    if _is_folder(path) and path.is_file():
        raise LfrtError(f"{path} is a file; name a folder or a .npy file")
    if not overwrite and (written_views(path) if _is_folder(path) else path.exists()):
        raise LfrtError(f"{path} already holds a light field; choose another name, or pass --overwrite")


def find_light_fields(path: Path) -> list[Path]:
    """The path itself, or the light fields in it if it is a folder with no images of its own."""
    if not path.is_dir() or image_names(path):
        return [path]
    inside = sorted(each for each in path.iterdir() if not each.name.startswith("."))
    return [each for each in inside if (image_names(each) if each.is_dir() else each.suffix.lower() == ".npy")] or [
        path
    ]


def central_views(light_field: NDArray[Any], views: Grid) -> NDArray[Any]:
    top, left = ((light_field.shape[axis] - views[axis]) // 2 for axis in range(2))
    if min(top, left) < 0 or min(views) < 1:
        raise LfrtError(f"cannot keep {pair_text(views)} of its {pair_text(light_field.shape[:2])} views")
    return light_field[top : top + views[0], left : left + views[1]].copy()


def _is_folder(path: Path) -> bool:
    """A name such as "scene_v1.2" is a folder; one such as "scene.png" asks for a format."""
    return path.is_dir() or not path.suffix[1:2].isalpha()


def _read_any(path: Path, grid: Grid | None) -> NDArray[Any]:
    if path.is_dir():
        return read_folder(path, grid)
    with path.open("rb") as file:
        if path.suffix.lower() != ".npy":
            raise LfrtError("expected a folder of views or a .npy file")
        try:
            array: NDArray[Any] = np.lib.format.read_array(file)
        except (MemoryError, ValueError) as error:
            raise LfrtError(f"not a readable .npy file ({first_line(error)})") from error
    is_grey = array.ndim == 4 and array.shape[3] > 4
    return array[..., None] if is_grey else array
