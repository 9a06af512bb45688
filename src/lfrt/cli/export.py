from pathlib import Path
from typing import Annotated

import typer

from lfrt.cli.options import parse_pair, say
from lfrt.errors import LfrtError
from lfrt.runtime.choices import Precision


def export(
    checkpoint: Annotated[str, typer.Argument(metavar="CHECKPOINT", help="A checkpoint, or a shipped model's name.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL.onnx", help="The file to write.")],
    precision: Annotated[Precision, typer.Option(help="The type that the layers compute in.")] = "fp32",
    tile: Annotated[
        str | None, typer.Option(metavar="N|HxW", help="A tile's size in input pixels.  [default: 32]")
    ] = None,
    grid: Annotated[str | None, typer.Option(metavar="UxV", help="Fewer views than the checkpoint's.")] = None,
) -> None:
    """Turn a checkpoint into an ONNX file, checked against PyTorch."""
    tile_size, views = parse_pair("--tile", tile), parse_pair("--grid", grid)
    if output.suffix.lower() != ".onnx":
        raise LfrtError(f"the output is {output}; expected a name that ends in .onnx")

    from lfrt.loading import load_network, needs_export_extra

    network = load_network(checkpoint)
    with needs_export_extra():
        from lfrt.export import export as write_onnx
        from lfrt.models import Raslf
        from lfrt.models.adapt import with_grid

    if views:
        if not isinstance(network, Raslf):
            raise LfrtError("one view-synthesis model serves every grid; leave out --grid")
        network = with_grid(network, views)
    info = write_onnx(network, output, precision=precision, tile=tile_size)
    say(f"wrote {output} ({info.summary()}); it agrees with PyTorch")
