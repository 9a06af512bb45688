import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from lfrt.cli.options import say
from lfrt.errors import LfrtError
from lfrt.training.recipes import RECIPES


def train(
    preset: Annotated[str, typer.Argument(metavar="PRESET", help=f"One of {', '.join(RECIPES)}.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="CHECKPOINT", help="A .safetensors or .pth file.")],
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Light fields or BasicLFSR's patches.  [default: rendered]"),
    ] = None,
    validation: Annotated[list[str] | None, typer.Option(metavar="PATH", help="The same, held out.")] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="CHECKPOINT", help="Fine-tune this, or a shipped model.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Fit the schedule into this many steps.")] = None,
    minutes: Annotated[float | None, typer.Option(min=0.01, help="Fit the schedule into this time.")] = None,
    batch: Annotated[int | None, typer.Option(min=1, help="Patches in a step, for each process.")] = None,
    learning_rate: Annotated[float | None, typer.Option(min=1e-12, help="The first stage's.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    mixed_precision: Annotated[bool, typer.Option(help="bfloat16, where the hardware has it.")] = True,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a finished checkpoint.")] = False,
) -> None:
    """Train or fine-tune a network. Repeat the command to resume after an interruption."""
    from lfrt.loading import CHECKPOINT_SUFFIXES, checkpoint_path, is_checkpoint, needs_export_extra

    if not is_checkpoint(output):
        raise LfrtError(f"the output is {output}; expected a name that ends in one of {', '.join(CHECKPOINT_SUFFIXES)}")
    with needs_export_extra():
        from lfrt.training import trainer
        from lfrt.training.snapshot import snapshot_path

    if output.exists() and not overwrite and not snapshot_path(output).exists():
        raise LfrtError(f"{output} exists; choose another name, or pass --overwrite")
    trainer.log.addHandler(logging.StreamHandler())
    trainer.log.setLevel(logging.INFO)
    options = trainer.Options(
        preset,
        data=tuple(data or ()),
        validation=tuple(validation or ()),
        start_from=start_from and str(checkpoint_path(start_from)),
        steps=steps,
        minutes=minutes,
        batch=batch,
        learning_rate=learning_rate,
        seed=seed,
        device=device,
        mixed_precision=mixed_precision,
    )
    psnr = trainer.train(options, output)
    say(f"wrote {output} (validation {psnr:.2f} dB)")
