"""Writing that either finishes or leaves the destination as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lfrt.errors import LfrtError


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
