from pathlib import Path
from typing import Annotated

import typer

from lfrt.cli.options import progress_bar, say
from lfrt.errors import LfrtError


def build(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="An .onnx file, or a shipped model's name.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="M.engine", help="[default: beside MODEL]")
    ] = None,
    batch: Annotated[
        int | None, typer.Option(min=1, max=256, help="Tiles at a time.  [default: to suit the GPU]")
    ] = None,
    workspace: Annotated[
        int | None, typer.Option(min=16, metavar="MIB", help="[default: an eighth of the GPU's memory]")
    ] = None,
) -> None:
    """Build a TensorRT engine for this GPU. `run` does so by itself on first use."""
    from lfrt.loading import is_checkpoint, is_engine, load_file
    from lfrt.runtime.model_file import specialised
    from lfrt.runtime.tasks import SpatialTask
    from lfrt.runtime.tensorrt.engine_file import metadata_path
    from lfrt.runtime.tensorrt.engines import build_engine, build_options

    if is_checkpoint(model) or is_engine(model):
        raise LfrtError(f"engines are built from .onnx files, not from {model}; `lfrt export` makes one")
    file = load_file(model, shipped_precision="fp16")
    output = output or Path(model).with_suffix(".engine")
    if not is_engine(output):
        raise LfrtError(f"the output is {output}; expected a name that ends in .engine")
    if not isinstance(file.info.task, SpatialTask):
        raise LfrtError(
            "a view-synthesis engine fits one size of view, so `lfrt run` builds and caches it on first use"
        )
    options = build_options(file.info, batch, workspace and workspace * 2**20)
    with progress_bar("step", "building") as progress:
        engine, _ = build_engine(specialised(file.proto, file.info.task), file.info, options, progress)
    engine.write(output)
    say(f"wrote {output} and {metadata_path(output).name} for {engine.platform['gpu']}; it passes the reference sample")
