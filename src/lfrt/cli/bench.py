import json
from dataclasses import asdict
from typing import Annotated

import typer

from lfrt.cli.camera_options import parse_size
from lfrt.cli.options import BackendOption, JsonOption, TilingOption, load_with_progress
from lfrt.shipped import DEFAULT_MODEL


def bench(
    models: Annotated[
        list[str] | None, typer.Argument(metavar="[MODEL]...", help="Several are timed side by side.")
    ] = None,
    size: Annotated[str, typer.Option(metavar="WxH", help="Of each input view.")] = "128x128",
    repeats: Annotated[int, typer.Option(min=1)] = 5,
    backend: BackendOption = "auto",
    tiling: TilingOption = "blended",
    as_json: JsonOption = False,
) -> None:
    """Time whole light fields on this machine, tiling and copies included."""
    from lfrt.benchmarking import time_model

    width, height = parse_size(size) or (0, 0)
    timings = [
        time_model(name, load_with_progress(name, backend, tiling), (height, width), repeats)
        for name in models or [DEFAULT_MODEL]
    ]
    if as_json:
        typer.echo(json.dumps([asdict(timing) for timing in timings], indent=2))
        return
    for timing in timings:
        figures = [
            f"{timing.median_ms:.1f} ms (slowest {timing.slowest_ms:.1f})",
            f"{timing.megapixels_per_second:.1f} Mpx/s",
        ]
        figures += [f"{timing.gflops:.0f} GFLOP/s"] if timing.gflops else []
        figures += [f"{timing.times_the_floor:.2f}x the floor's time"] if timing.times_the_floor else []
        figures += (
            [f"{timings[0].median_ms / timing.median_ms:.2f}x the first's speed"] if timing is not timings[0] else []
        )
        typer.echo(f"{timing.model} ({timing.precision}, {timing.backend}): {', '.join(figures)}")
    typer.echo(f"peak host memory: {timings[-1].peak_host_mb} MB")
