"""Writing that either finishes or leaves the destination as it was."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lfrt.errors import LfrtError


def check_writable(destination: Path) -> None:
    """Lets a caller find out before the work, rather than after it."""
    folders = [destination] if os.path.isdir(destination) else destination.absolute().parents  # noqa: PTH112
    home = next(folder for folder in folders if os.path.exists(folder))  # noqa: PTH110 (Path's may raise)
    if not (home.is_dir() and os.access(home, os.W_OK | os.X_OK)):
        raise LfrtError(f"cannot write {destination}: {home} is not a writable folder; choose another output")


def check_new_file(destination: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    check_writable(destination)
    check_inputs_are_safe([destination], inputs)
    if destination.exists() and not destination.is_file():
        raise LfrtError(f"{destination} is not an ordinary file; choose another output")
    if destination.exists() and not overwrite:
        raise LfrtError(f"{destination} already exists; choose another name, or pass --overwrite")


def check_inputs_are_safe(destinations: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Sees through links."""

    def identity(path: Path) -> tuple[int, int] | None:
        try:
            status = path.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino

    protected = set(map(identity, inputs)) - {None}
    for destination in destinations:
        if identity(destination) in protected:
            raise LfrtError(f"{destination} is the input, which is never overwritten; choose another output")


@contextmanager
def staging_folder(destination: Path) -> Iterator[Path]:
    """A temporary folder from which `destination`, or a file inside it, is one rename away."""
    try:
        home = destination if destination.is_dir() else destination.parent
        home.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".lfrt-", dir=home) as folder:
            yield Path(folder)
    except OSError as error:
        raise LfrtError(f"cannot write {destination}: {error.strerror or error}") from error


@contextmanager
def replacing(destination: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `destination` if the block succeeds."""
    with staging_folder(destination) as folder:
        staged = folder / destination.name
        yield staged
        staged.replace(destination)
