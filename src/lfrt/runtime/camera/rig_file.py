"""A rig as JSON. Users keep these files, so every later release must read version 1."""

import json
import math
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from lfrt.errors import LfrtError
from lfrt.files import replacing
from lfrt.json_values import as_tuples
from lfrt.runtime.camera.rig import Rig, RigView

FORMAT_VERSION = 1
_WHOLE_NUMBERS = {"grid": 2, "frame_size": 2, "frame_crop": 4, "view_crop": 4}


def write_rig(path: Path, rig: Rig) -> None:
    """One line for each setting and each view, as people edit them."""
    settings = {"format_version": FORMAT_VERSION, **asdict(rig)}
    views = ",\n".join(f"    {json.dumps(view)}" for view in settings.pop("views"))
    lines = "".join(f'  "{name}": {json.dumps(value)},\n' for name, value in settings.items())
    with replacing(path) as staged:
        staged.write_text(f'{{\n{lines}  "views": [\n{views}\n  ]\n}}\n')


def read_rig(path: str | Path) -> Rig:
    try:
        return _parse(json.loads(Path(path).read_bytes()))
    except OSError as error:
        raise LfrtError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise LfrtError(f"{path} is not valid JSON ({error}); expected a rig file, as `lfrt rig` writes") from error
    except LfrtError as error:
        raise LfrtError(f"{path}: {error}") from error


def _parse(content: Any) -> Rig:
    version = content.pop("format_version", None) if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise LfrtError(f'it is not a rig file; expected "format_version": {FORMAT_VERSION}')
    if version > FORMAT_VERSION:
        raise LfrtError(f"its format version is {version}, but this lfrt reads up to {FORMAT_VERSION}; upgrade lfrt")
    settings = _settings(content, Rig, "grid")
    for name, count in _WHOLE_NUMBERS.items():
        if name in settings and not _are_numbers(settings[name], count, int):
            raise LfrtError(f"{name} is {json.dumps(settings[name])}; expected a list of {count} whole numbers")
    if not isinstance(views := settings.pop("views", ()), tuple):
        raise LfrtError("expected views to be a list")
    return Rig(**settings, views=tuple(map(_parse_view, views)))


def _parse_view(content: Any) -> RigView:
    settings = _settings(content, RigView, "tile")
    if type(tile := settings["tile"]) is not int:
        raise LfrtError(f"a view's tile is {json.dumps(tile)}; expected a whole number, counted from 1")
    gain = settings.pop("gain", 1)
    gain = gain if isinstance(gain, tuple) else (gain,)
    if not (len(gain) in (1, 3) and _are_numbers(gain, len(gain), int, float) and min(gain) > 0):
        raise LfrtError(f"the gain of tile {tile} is {json.dumps(gain)}; expected one positive number, or three")
    if (rows := settings.get("homography")) is not None:
        is_matrix = isinstance(rows, tuple) and len(rows) == 3 and all(_are_numbers(row, 3, int, float) for row in rows)
        if not is_matrix or np.linalg.det(rows) == 0:
            raise LfrtError(f"the homography of tile {tile} is {json.dumps(rows)}; expected an invertible 3x3 matrix")
    return RigView(**settings, gain=gain)


def _settings(content: Any, kind: Any, required: str) -> dict[str, Any]:
    """Without the nulls, which stand for the defaults."""
    names = [field.name for field in fields(kind)]
    if not isinstance(content, dict) or content.get(required) is None:
        raise LfrtError(f'expected an object with "{required}" in it, but found {json.dumps(content)[:60]}')
    if unknown := [name for name in content if name not in names]:
        raise LfrtError(f"there is no setting called {unknown[0]!r}; choose from {', '.join(names)}")
    return {name: as_tuples(value) for name, value in content.items() if value is not None}


def _are_numbers(values: Any, count: int, *types: type) -> bool:
    is_list = isinstance(values, tuple) and len(values) == count
    return is_list and all(type(value) in types and abs(value) < math.inf for value in values)
