from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from lfrt.cli import camera_options as camera
from lfrt.cli.options import JsonOption, report
from lfrt.cli.run import OverwriteOption
from lfrt.errors import LfrtError


def rig(
    frame: Annotated[
        str, typer.Argument(metavar="FRAME", help="An image of a flat target, or a source whose first frame is one.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The rig file to write.")],
    grid: camera.FrameGridOption = None,
    layout: camera.FrameLayoutOption = None,
    order: Annotated[
        str | None, typer.Option(metavar="N,N,...", help="The tile of each view, row by row, counted from 1.")
    ] = None,
    start: Annotated[
        Path | None, typer.Option("--rig", metavar="FILE", help="An earlier rig, for its layout, order and frame crop.")
    ] = None,
    size: camera.SizeOption = None,
    pixel_format: camera.PixelFormatOption = None,
    stride: camera.StrideOption = None,
    matrix: camera.MatrixOption = "bt601",
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Estimate a camera array's mirroring, alignment and brightness from one frame."""
    from lfrt.files import check_new_file
    from lfrt.runtime.camera.rig import RigView
    from lfrt.runtime.camera.rig_estimate import estimate_rig
    from lfrt.runtime.camera.rig_file import write_rig
    from lfrt.runtime.camera.sources import SourceOptions, open_source

    check_new_file(output, overwrite, [Path(frame)])
    known = camera.chosen_rig(start, grid, layout)
    if order:
        tiles = camera.parse_numbers("--order", order, known.grid[0] * known.grid[1], "the tile of each view")
        known = replace(known, views=tuple(map(RigView, tiles)))
    options = SourceOptions(camera.parse_size(size) or known.frame_size, pixel_format, stride, matrix)
    with open_source(frame, options) as source:
        first = next(source.frames, None)
    if first is None:
        raise LfrtError(f"{frame} gave no frame; check it, or the program that feeds lfrt")
    found, correlations = estimate_rig(first.pixels, known)
    write_rig(output, found)
    assert found.view_crop
    gains = [gain for view in found.views for gain in view.gain]
    facts = {
        "grid": found.grid,
        "view_width": found.view_crop[2],
        "view_height": found.view_crop[3],
        "mirrored_tiles": [view.tile for view in found.views if view.mirror != "none"],
        "gain_range": [round(min(gains), 3), round(max(gains), 3)],
        "least_correlation": round(min(correlations), 3),
    }
    report(facts, as_json)
