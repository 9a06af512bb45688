import time
from pathlib import Path
from typing import Annotated

import typer

from lfrt.cli.options import (
    BackendOption,
    GridOption,
    TilingOption,
    load_with_progress,
    parse_pair,
    progress_bar,
    say,
)
from lfrt.errors import LfrtError


def run(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A folder of views, or a .npy file.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="A folder, or a .npy file.")],
    model: Annotated[
        list[str] | None,
        typer.Option(
            "--model", "-m", metavar="MODEL", help="A shipped name, .onnx, .engine or checkpoint. Twice chains two."
        ),
    ] = None,
    to: Annotated[str | None, typer.Option(metavar="UxV", help="The grid of views to synthesise.")] = None,
    backend: BackendOption = "auto",
    tiling: TilingOption = "blended",
    grid: GridOption = None,
    views: Annotated[str | None, typer.Option(metavar="UxV", help="Keep only the central views.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier output.")] = False,
) -> None:
    """Enlarge the views of a light field (x4 by default), synthesise new ones, or both."""
    from lfrt.lightfield.formats import check_destination, read, write

    started = time.perf_counter()
    if output.exists() and source.exists() and output.samefile(source):
        raise LfrtError(f"{output} is the input, which is never overwritten; choose another output")
    check_destination(output, overwrite)
    light_field = read(source, grid=parse_pair("--grid", grid), views=parse_pair("--views", views))

    from lfrt.chain import Chain

    chain = Chain(model or [], parse_pair("--to", to), lambda name: load_with_progress(name, backend, tiling))
    with progress_bar("tile") as progress:
        result = chain(light_field, progress)
    write(output, result, overwrite=overwrite)
    rows, columns, height, width, _ = result.shape
    seconds = time.perf_counter() - started
    say(f"wrote {rows}x{columns} views of {width}x{height} to {output} in {seconds:.1f} s ({chain.last_used})")
