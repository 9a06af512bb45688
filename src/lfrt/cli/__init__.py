"""The `lfrt` command. Each command imports its machinery when it runs, which keeps `--help` quick."""

import atexit
import gc
import signal
import sys

import typer

from lfrt.cli import bench, build, doctor, eval, export, info, rig, run, stream, train
from lfrt.errors import LfrtError

app = typer.Typer(
    help="Light-field networks from PyTorch to edge GPUs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(run.run)
app.command()(stream.stream)
app.command()(rig.rig)
app.command()(export.export)
app.command()(build.build)
app.command("eval")(eval.evaluate)
app.command()(bench.bench)
app.command()(train.train)
app.command()(info.info)
app.command()(doctor.doctor)


def main() -> None:
    # Searching the libraries' objects for garbage, as they load and again at the end, is slow and finds little.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Leaving by an exception removes half-written files.
    earlier = signal.signal(signal.SIGTERM, lambda *_: sys.exit("error: terminated; unfinished output was discarded"))
    try:
        app(prog_name="lfrt")
    except LfrtError as error:
        sys.exit(f"error: {error}")
    except MemoryError as error:
        sys.exit(f"error: out of memory ({error}); use a smaller input or tile")
    finally:
        signal.signal(signal.SIGTERM, earlier)
