"""Options and output that several commands share."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lfrt.errors import LfrtError
from lfrt.lightfield.choices import Layout
from lfrt.runtime.choices import BackendName, Tiling

if TYPE_CHECKING:
    from lfrt.runtime.model import Model

ModelOption = Annotated[
    str,
    typer.Option(
        "--model", "-m", metavar="MODEL", help="A shipped model's name, an .onnx, an .engine or a checkpoint."
    ),
]
BackendOption = Annotated[BackendName, typer.Option(help="What runs the model. auto takes the fastest that works.")]
TilingOption = Annotated[Tiling, typer.Option(help="basiclfsr is the papers' protocol, with 2.5x the tiles.")]
GridOption = Annotated[str | None, typer.Option(metavar="UxV", help="The input's views, where their names do not say.")]
LayoutOption = Annotated[Layout | None, typer.Option(help="How a single image holds the views.")]
KeyOption = Annotated[str | None, typer.Option(metavar="NAME", help="The array to read, in a file with several.")]
AxesOption = Annotated[str | None, typer.Option(metavar="ORDER", help="The array's axes, such as hwcuv.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def parse_pair(option: str, text: str | None) -> tuple[int, int] | None:
    """ "5x3" is five rows and three columns, and "5" is 5x5."""
    if text is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d{0,5})(?:[xX]([1-9]\d{0,5}))?", text.strip())):
        raise LfrtError(f"{option} is {text!r}; expected rows and columns, such as 5x5")
    return int(match[1]), int(match[2] or match[1])


def say(message: str) -> None:
    typer.echo(message, err=True)


def report(facts: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(facts, indent=2))
        return
    for name, value in facts.items():
        text = "x".join(map(str, value)) if name in ("grid", "tile") else value
        typer.echo(f"{name.replace('_', ' '):<22}{text}")


@contextmanager
def progress_bar(unit: str, label: str | None = None) -> Iterator[Callable[[int, int], None]]:
    """A callback for (done, total). The bar goes to stderr, and only if that is a terminal."""
    from tqdm import tqdm

    with tqdm(desc=label, unit=unit, delay=0.2, disable=None, leave=False) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


def load_with_progress(model: str, backend: BackendName, tiling: Tiling) -> "Model":
    from lfrt.loading import load

    with progress_bar("step", "building") as progress:
        return load(model, backend, tiling=tiling, progress=progress)
