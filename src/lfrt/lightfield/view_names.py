"""Works out, from their file names, where in the grid a folder's views belong."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from lfrt.errors import LfrtError
from lfrt.lightfield.layout import pair_text

# Camera positions, as in out_03_07_-859.7_1022.9_.png, are decimals; indices are whole numbers.
# A dash is a minus sign only where it does not already separate: view_-2_-2.png, but dragons-2.png.
_NUMBER = re.compile(r"-?\d+\.\d+|((?:(?<![^_ (,=])-)?\d+)")
_JPEG_PLENO = re.compile(r"\d{3}_\d{3}\.ppm", re.IGNORECASE)  # the column comes first

Grid = tuple[int, int]


class _Name(NamedTuple):
    text: str
    numbers: tuple[int, ...]


def view_name(row: int, column: int) -> str:
    return f"view_{row + 1:02}_{column + 1:02}.png"


def arrange(names: Iterable[str], grid: Grid | None = None) -> list[list[str]]:
    """The views' names, row by row. Images named unlike the rest, such as a depth map, are left out."""
    views = _largest_family(names)
    fields = [field for field in zip(*(view.numbers for view in views), strict=True) if len(set(field)) > 1]
    if all(_JPEG_PLENO.fullmatch(view.text) for view in views):
        columns, rows = zip(*(view.numbers for view in views), strict=True)
        return _by_row_and_column(views, rows, columns, grid)
    if len(fields) > 1:
        return _by_row_and_column(views, fields[-2], fields[-1], grid)
    return _by_running_number(views, fields[0] if fields else (0,) * len(views), grid)


def are_numbered(names: Iterable[str]) -> bool:
    """Whether any two differ only in their numbers, as views do."""
    return any(len(family) > 1 for family in _families(names))


def _families(names: Iterable[str]) -> list[list[_Name]]:
    families = defaultdict(list)
    for name in sorted(names):
        stem = name.lower().rpartition(".")[0]
        numbers = tuple(int(digits) for digits in _NUMBER.findall(stem) if digits)
        families[_NUMBER.sub("#", stem), len(numbers)].append(_Name(name, numbers))
    return sorted((part for family in families.values() for part in _apart_from_copies(family)), key=len, reverse=True)


def _apart_from_copies(family: list[_Name]) -> list[list[_Name]]:
    """Views may differ in their extension, but a second file for the same view is a copy, such as a preview."""
    if len({name.numbers for name in family}) == len(family):
        return [family]
    by_extension = defaultdict(list)
    for name in family:
        by_extension[name.text.lower().rpartition(".")[2]].append(name)
    return list(by_extension.values())


def _largest_family(names: Iterable[str]) -> list[_Name]:
    largest, *others = _families(names)
    if others and len(others[0]) == len(largest):
        raise LfrtError(
            f"there are as many images like {largest[0].text} as like {others[0][0].text}; "
            "keep one set of views in the folder, or pass --grid and --layout if each image is a whole light field"
        )
    return largest


def _by_row_and_column(
    views: list[_Name], rows: tuple[int, ...], columns: tuple[int, ...], grid: Grid | None
) -> list[list[str]]:
    placed = _placed(views, zip(rows, columns, strict=True))
    all_rows, all_columns = _evenly_spaced(rows), _evenly_spaced(columns)
    # Not itertools.product, which would list every row first: a number in a name may be a time stamp.
    for row, column in ((row, column) for row in all_rows for column in all_columns):
        if (row, column) not in placed:
            raise LfrtError(f"the view in row {row}, column {column} is missing among those named like {views[0].text}")
    if grid not in (None, found := (len(all_rows), len(all_columns))):
        raise LfrtError(f"the names give {pair_text(found)} views, which --grid contradicts; --views keeps fewer")
    return [[placed[row, column] for column in all_columns] for row in all_rows]


def _by_running_number(views: list[_Name], numbers: tuple[int, ...], grid: Grid | None) -> list[list[str]]:
    placed = _placed(views, ((number,) for number in numbers))
    ordered = []
    for number in _evenly_spaced(numbers):
        if (number,) not in placed:
            raise LfrtError(f"view number {number} is missing among those named like {views[0].text}")
        ordered.append(placed[number,])
    rows, columns = grid or _implied_grid(views)
    if rows * columns != len(views):
        expected = f"{rows * columns} for {pair_text(grid)}" if grid else "a square number, or else --grid UxV"
        raise LfrtError(f"found {len(views)} views named like {views[0].text}; expected {expected}")
    return [ordered[row * columns : (row + 1) * columns] for row in range(rows)]


def _implied_grid(views: list[_Name]) -> Grid:
    # lfrt's own names say which way a single line of views runs.
    if all(re.fullmatch(r"view_\d+_\d+\.\w+", view.text, re.IGNORECASE) for view in views):
        rows, columns = (len({view.numbers[axis] for view in views}) for axis in range(2))
        return rows, columns
    return math.isqrt(len(views)), math.isqrt(len(views))


def _placed(views: list[_Name], places: Iterable[tuple[int, ...]]) -> dict[tuple[int, ...], str]:
    placed: dict[tuple[int, ...], str] = {}
    for view, place in zip(views, places, strict=True):
        if placed.setdefault(place, view.text) != view.text:
            raise LfrtError(f"{placed[place]} and {view.text} name the same view; keep one light field in the folder")
    return placed


def _evenly_spaced(numbers: tuple[int, ...]) -> range:
    """Sparse sets such as 1, 4, 7 are whole grids too."""
    low = min(numbers)
    return range(low, max(numbers) + 1, math.gcd(*(number - low for number in numbers)) or 1)
