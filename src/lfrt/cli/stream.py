import json
import signal
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from lfrt.cli import camera_options as camera
from lfrt.cli.options import BackendOption, JsonOption, TilingOption, load_with_progress, parse_pair, say
from lfrt.cli.run import CheckOrderOption, ModelsOption, OverwriteOption, ToOption


def stream(
    source: Annotated[
        str,
        typer.Argument(metavar="SOURCE", help="/dev/videoN, an rtsp:// URL, a video, or raw frames: - or a .raw file."),
    ],
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="SINK", help="A .mkv or .mp4 file, or raw frames: - or a .raw file."),
    ],
    model: ModelsOption = None,
    grid: camera.FrameGridOption = None,
    layout: camera.FrameLayoutOption = None,
    rig: Annotated[Path | None, typer.Option(metavar="FILE", help="The views' order and alignment.")] = None,
    size: camera.SizeOption = None,
    pixel_format: camera.PixelFormatOption = None,
    stride: camera.StrideOption = None,
    matrix: camera.MatrixOption = "bt601",
    view: Annotated[str | None, typer.Option(metavar="ROW,COLUMN", help="Output one view, counted from 1.")] = None,
    output_format: Annotated[
        str | None, typer.Option(metavar="F", help="Of raw output.  [default: that of raw input, or rgb24 or grey]")
    ] = None,
    fps: Annotated[float | None, typer.Option(help="Of a video written.  [default: the source's, or 30]")] = None,
    to: ToOption = None,
    backend: BackendOption = "auto",
    tiling: TilingOption = "blended",
    check_order: CheckOrderOption = True,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run a model on every frame of a camera, a video or a pipe."""
    from lfrt import streaming
    from lfrt.chain import Chain

    for ending in (signal.SIGTERM, signal.SIGHUP):  # a service or a lost terminal ends so, and keeps its recording
        if signal.getsignal(ending) != signal.SIG_IGN:  # as nohup leaves it
            signal.signal(ending, signal.default_int_handler)
    frames, frame_size, wanted = camera.chosen_rig(rig, grid, layout), camera.parse_size(size), parse_pair("--to", to)
    place = camera.parse_numbers("--view", view, 2, "a row and a column") if view else None
    chain = Chain(model, wanted, lambda name: load_with_progress(name, backend, tiling))
    names, models = zip(*chain.models_for(frames.grid), strict=True)
    report = streaming.stream(
        source,
        output,
        models,
        rig=frames,
        size=frame_size,
        pixel_format=pixel_format,
        stride=stride,
        matrix=matrix,
        output_format=output_format,
        view=(place[0] - 1, place[1] - 1) if place else None,
        fps=fps,
        to=wanted,
        check_order=check_order,
        overwrite=overwrite,
        announce=say,
    )
    if as_json:
        typer.echo(json.dumps(asdict(report)), err=output == "-")
    else:
        say(f"{report} ({', '.join(names)} on {models[-1].backend})")
