"""Options that `lfrt stream` and `lfrt rig` share."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lfrt.cli.options import parse_pair
from lfrt.errors import LfrtError
from lfrt.runtime.camera.choices import PIXEL_BYTES, FrameLayout, Matrix

if TYPE_CHECKING:
    from lfrt.runtime.camera.rig import Rig

FrameGridOption = Annotated[str | None, typer.Option(metavar="UxV", help="The rows and columns of views in a frame.")]
FrameLayoutOption = Annotated[FrameLayout | None, typer.Option(help="How a frame holds them.  [default: mosaic]")]
SizeOption = Annotated[str | None, typer.Option(metavar="WxH", help="Of raw frames, or to ask of a camera.")]
PixelFormatOption = Annotated[
    str | None, typer.Option(metavar="F", help=f"Of raw frames ({', '.join(PIXEL_BYTES)}), or to ask of a camera.")
]
StrideOption = Annotated[int | None, typer.Option(metavar="BYTES", help="From row to row, if raw rows are padded.")]
MatrixOption = Annotated[Matrix, typer.Option(help="The colours of raw YUV frames.")]


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d{0,8})[xX]([1-9]\d{0,8})", text.strip())):
        raise LfrtError(f"--size is {text!r}; expected a width and a height, such as 1920x1080")
    return int(match[1]), int(match[2])


def parse_numbers(option: str, text: str, count: int, meaning: str) -> list[int]:
    if not re.fullmatch(r"\d{1,9}(,\d{1,9})*", listed := text.replace(" ", "")) or listed.count(",") != count - 1:
        raise LfrtError(f"{option} is {text!r}; expected {count} numbers between commas: {meaning}")
    return [int(number) for number in listed.split(",")]


def chosen_rig(file: Path | None, grid: str | None, layout: FrameLayout | None) -> "Rig":
    from lfrt.runtime.camera.rig import Rig
    from lfrt.runtime.camera.rig_file import read_rig

    views = parse_pair("--grid", grid)
    if file is None:
        if not views:
            raise LfrtError("a frame does not say how many views it holds; pass --grid UxV, or --rig FILE")
        return Rig(views, layout or "mosaic")
    rig = read_rig(file)
    if views not in (None, rig.grid) or layout not in (None, rig.layout):
        raise LfrtError(f"{file} describes a {rig.grid[0]}x{rig.grid[1]} {rig.layout}; leave out --grid and --layout")
    return rig
