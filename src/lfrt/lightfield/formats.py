"""`lfrt.read` and `lfrt.write`."""

import logging
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.files import check_writable, replacing
from lfrt.lightfield.array_files import ARRAY_FORMATS
from lfrt.lightfield.checks import check_array, check_layout, checked_light_field
from lfrt.lightfield.choices import Flip, Layout
from lfrt.lightfield.images import IMAGE_SUFFIXES, IMAGE_WRITERS
from lfrt.lightfield.layout import pair_text
from lfrt.lightfield.packed_image import check_name_fits, plain_stem, read_packed, write_packed
from lfrt.lightfield.preview import PREVIEW_SUFFIXES, write_preview
from lfrt.lightfield.stored_array import read_array
from lfrt.lightfield.view_folder import image_paths, read_folder, write_folder, written_views
from lfrt.lightfield.view_names import Grid, are_numbered

_log = logging.getLogger(__name__)

_FLIPPED_AXES = {None: (), "rows": (0,), "columns": (1,), "both": (0, 1)}
_WRITTEN_SUFFIXES = (*ARRAY_FORMATS, *IMAGE_WRITERS, *PREVIEW_SUFFIXES)


def read(
    path: str | Path,
    *,
    grid: Grid | None = None,
    layout: Layout | None = None,
    views: Grid | None = None,
    key: str | None = None,
    axes: str | None = None,
    transpose: bool = False,
    flip: Flip | None = None,
) -> NDArray[Any]:
    """A folder of views, one image or an array file as (U, V, H, W, C), in the type that it was stored in.

    `grid` and `layout` say how many views there are and how one image holds them, where the file does not.
    `key` picks an array, and `axes` gives its order, such as "hwcuv". The grid is then transposed, flipped,
    and cut down to its central `views`, in that order.
    """
    path = Path(path)
    _check_option("layout", layout, Layout)
    _check_option("flip", flip, Flip)
    try:
        light_field = _read_any(path, (grid[0], grid[1]) if grid else None, layout, key, axes)
        check_layout(light_field.shape, light_field.dtype)
        if grid and tuple(grid) != light_field.shape[:2]:
            raise LfrtError(f"it holds {pair_text(light_field.shape[:2])} views, which --grid contradicts")
        light_field = np.flip(light_field.swapaxes(0, 1) if transpose else light_field, _FLIPPED_AXES[flip])
        light_field = central_views(light_field, views) if views else light_field
        return np.require(light_field, light_field.dtype.newbyteorder("="), ["C", "W"])
    except OSError as error:
        raise LfrtError(f"cannot read {path}: {error.strerror}") from error
    except LfrtError as error:
        raise LfrtError(f"{path}: {error}") from error


def write(path: str | Path, light_field: NDArray[Any], *, layout: Layout = "mosaic", overwrite: bool = False) -> None:
    """Writes the format that the extension names, or else a folder of PNG views. `layout` is for one image."""
    path = Path(path)
    _check_option("layout", layout, Layout)
    check_array(light_field)
    check_destination(path, overwrite, light_field.shape[:2])
    if is_folder_name(path):
        write_folder(path, checked_light_field(light_field))
        return
    with replacing(path) as staged:
        if array_format := ARRAY_FORMATS.get(path.suffix.lower()):
            with staged.open("w+b") as file:
                array_format.write(file, np.ascontiguousarray(light_field))
        elif path.suffix.lower() in PREVIEW_SUFFIXES:
            write_preview(staged, checked_light_field(light_field))
        else:
            write_packed(staged, checked_light_field(light_field), layout)


def check_destination(path: Path, overwrite: bool, grid: tuple[int, ...] | None = None) -> None:
    """Raises what `write` would, so that a caller can ask before the work."""
    check_writable(path)
    if is_folder_name(path):
        if path.is_file():
            raise LfrtError(f"{path} is a file; name a folder, or a file with an extension such as .npy")
    elif path.suffix.lower() not in _WRITTEN_SUFFIXES:
        raise LfrtError(f"cannot write {path}; name a folder, or a file that ends in {', '.join(_WRITTEN_SUFFIXES)}")
    elif grid and path.suffix.lower() in IMAGE_WRITERS:
        check_name_fits(path, grid)
    if not overwrite and replaced_files(path):
        raise LfrtError(f"{path} already holds a light field; choose another name, or pass --overwrite")


def replaced_files(path: Path) -> list[Path]:
    """What writing to this path would replace."""
    return written_views(path) if is_folder_name(path) else [path] * path.exists()


def is_folder_name(path: Path) -> bool:
    """A name such as "scene_v1.2" is a folder; one such as "scene.png" asks for a format."""
    return path.is_dir() or not path.suffix[1:2].isalpha()


def find_light_fields(path: Path, layout: Layout | None = None) -> list[Path]:
    """The path itself, or the light fields in it if it is a folder with no views of its own.

    An image counts as a light field if `layout` is given, or if its name says that it is one.
    """

    def holds_all_views(image: Path) -> bool:
        return bool(layout) or plain_stem(image) != image.stem

    def is_light_field(each: Path) -> bool:
        if each.is_dir():
            try:
                has_views = any(not holds_all_views(image) for image in image_paths(each).values())
                if not has_views and not each.is_symlink() and find_light_fields(each, layout) != [each]:
                    deeper.append(each.name)
                return has_views
            except OSError:
                return True  # reading it will say why not
        suffix = each.suffix.lower()
        return suffix in ARRAY_FORMATS or (suffix in IMAGE_SUFFIXES and holds_all_views(each))

    deeper: list[str] = []
    try:
        if not path.is_dir():
            return [path]
        inside = [each for each in sorted(path.iterdir()) if not each.name.startswith(".") and is_light_field(each)]
        taken = {
            stem for each in inside for stem in (each.stem, plain_stem(each))
        }  # an image of the same name is one of them, or its thumbnail
        has_views = are_numbered(name for name, image in image_paths(path).items() if image.stem not in taken)
    except OSError as error:
        raise LfrtError(f"cannot read {path}: {error.strerror}") from error
    if deeper and not has_views:
        _log.warning("%s holds more light fields in %s; name those folders to include them", path, ", ".join(deeper))
    return inside if inside and not has_views else [path]


def central_views(light_field: NDArray[Any], views: Grid) -> NDArray[Any]:
    top, left = ((light_field.shape[axis] - views[axis]) // 2 for axis in range(2))
    if min(top, left) < 0 or min(views) < 1:
        raise LfrtError(f"cannot keep {pair_text(views)} of its {pair_text(light_field.shape[:2])} views")
    return light_field[top : top + views[0], left : left + views[1]].copy()


def _check_option(name: str, value: str | None, choices: Any) -> None:
    if value not in (None, *get_args(choices)):
        raise LfrtError(f"{name} is {value!r}; choose from {', '.join(get_args(choices))}")


def _read_any(path: Path, grid: Grid | None, layout: Layout | None, key: str | None, axes: str | None) -> NDArray[Any]:
    suffix = path.suffix.lower()
    path.stat()
    if suffix in ARRAY_FORMATS and not path.is_dir():
        return read_array(path, grid, layout, key, axes)
    if key or axes:
        raise LfrtError("--key and --axes are for array files; --flip and --transpose rearrange any views")
    if path.is_dir():
        return read_folder(path, grid)
    if suffix in IMAGE_SUFFIXES:
        return read_packed(path, grid, layout)
    if suffix in (".lfp", ".lfr"):
        raise LfrtError("it is a raw Lytro capture; decode it first, with the LF Toolbox or PlenoptiCam")
    raise LfrtError(f"expected a folder of views, a PNG, JPEG, BMP, TIFF or PPM image, or {', '.join(ARRAY_FORMATS)}")
