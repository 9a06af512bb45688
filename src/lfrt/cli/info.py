from pathlib import Path
from typing import Annotated

import typer

from lfrt import shipped
from lfrt.cli.options import AxesOption, GridOption, JsonOption, KeyOption, LayoutOption, parse_pair, report


def info(
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help="A model or a light field.")] = None,
    grid: GridOption = None,
    layout: LayoutOption = None,
    key: KeyOption = None,
    axes: AxesOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the shipped models, or say what a model or a light field holds."""
    from lfrt.loading import is_checkpoint, is_engine, load_file, load_network

    if file is None:
        models = {name: load_file(name).info for name in shipped.names()}
        report({name: model.facts() if as_json else model.summary() for name, model in models.items()}, as_json)
    elif is_checkpoint(file):
        network = load_network(file)
        parameters = sum(parameter.numel() for parameter in network.parameters())
        report(
            {"kind": f"{type(network).__name__} checkpoint", **vars(network.config), "parameters": parameters}, as_json
        )
    elif is_engine(file):
        from lfrt.runtime.tensorrt.engine_file import EngineFile

        engine = EngineFile.read(Path(file))
        report({"kind": "engine", **engine.info.facts(), "batch": engine.batch, **engine.platform}, as_json)
    elif file in shipped.names() or Path(file).suffix.lower() == ".onnx":
        report({"kind": "model", **load_file(file).info.facts()}, as_json)
    else:
        from lfrt.lightfield.formats import read

        views = read(file, grid=parse_pair("--grid", grid), layout=layout, key=key, axes=axes)
        rows, columns, height, width, channels = views.shape
        size = {"grid": (rows, columns), "width": width, "height": height, "channels": channels}
        report({"kind": "light field", **size, "type": views.dtype.name}, as_json)
