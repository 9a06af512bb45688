import ast
import json
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from lfrt.cli.options import JsonOption, parse_pair, progress_bar, say
from lfrt.errors import LfrtError
from lfrt.runtime.choices import DEFAULT_TILE, Precision


def export(
    checkpoint: Annotated[str, typer.Argument(metavar="CHECKPOINT", help="A checkpoint, or a shipped model's name.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL.onnx", help="The file to write.")],
    precision: Annotated[Precision, typer.Option(help="The type that the layers compute in.")] = "fp32",
    tile: Annotated[
        str | None, typer.Option(metavar="N|HxW", help="A tile's size in input pixels.  [default: 32]")
    ] = None,
    grid: Annotated[str | None, typer.Option(metavar="UxV", help="The views that the model takes.")] = None,
    model_file: Annotated[
        str | None, typer.Option(metavar="F.py[:Class]", help="Your own network's code, which is run.")
    ] = None,
    calibration: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="For int8: light fields like yours.")
    ] = None,
    budget: Annotated[
        float | None, typer.Option(metavar="DB", min=1e-6, help="For int8: the loss allowed.  [default: 0.05]")
    ] = None,
    as_json: JsonOption = False,
    arg: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="An argument of that network.")] = None,
) -> None:
    """Turn a checkpoint into an ONNX file, checked against PyTorch."""
    tile_size, views, arguments = (
        parse_pair("--tile", tile),
        parse_pair("--grid", grid),
        dict(map(_parse_argument, arg or ())),
    )
    if output.suffix.lower() != ".onnx":
        raise LfrtError(f"the output is {output}; expected a name that ends in .onnx")
    if arguments and not model_file:
        raise LfrtError("--arg is for a network of your own; name its code with --model-file")
    if precision == "int8" and not calibration:
        raise LfrtError("INT8 needs real light fields to find its ranges; name some with --calibration PATH")
    if precision != "int8" and (calibration or budget is not None):
        raise LfrtError("--calibration and --budget are for INT8; add --precision int8")

    from lfrt.files import replacing
    from lfrt.lightfield.formats import find_light_fields, read
    from lfrt.loading import checkpoint_path, load_network, needs_export_extra

    with needs_export_extra():
        from lfrt.calibration.search import DEFAULT_BUDGET, calibrate
        from lfrt.export import export_model
        from lfrt.models.user_file import user_network

    if model_file:
        source = user_network(checkpoint_path(checkpoint), model_file, arguments, views, tile_size or DEFAULT_TILE)
    for path in calibration or ():
        read(find_light_fields(path)[0])  # a mistake shows now, not after the export
    with replacing(output) as staged:
        with source if model_file else nullcontext(load_network(checkpoint)) as network:
            file = export_model(network, precision="fp32" if calibration else precision, tile=tile_size, grid=views)
        report = None
        if calibration:
            with progress_bar("layer", "calibrating") as progress:
                file, report = calibrate(file, calibration, DEFAULT_BUDGET if budget is None else budget, progress)
        staged.write_bytes(file.serialise())
    if as_json:
        typer.echo(json.dumps(file.info.facts() | (vars(report) if report else {}), indent=2))
    elif report:
        typer.echo(report.table())
    say(f"wrote {output} ({file.info.summary()}); {'it keeps the budget' if report else 'it agrees with PyTorch'}")


def _parse_argument(text: str) -> tuple[str, Any]:
    """A value is a Python literal if it can be, and text otherwise."""
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise LfrtError(f"--arg is {text!r}; expected NAME=VALUE, such as channels=64")
    try:
        return name, ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (SyntaxError, ValueError):
        return name, value
