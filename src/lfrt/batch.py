"""A folder of light fields: the next is read, and the last written, while one is computed."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.lightfield.formats import is_folder_name
from lfrt.lightfield.packed_image import plain_stem


class Job(NamedTuple):
    source: Path
    output: Path


def plan_jobs(sources: Sequence[Path], folder: Path, suffix: str) -> list[Job]:
    """Each output is named after its input. Where two would share a name, as a.mat and a.h5 would, all of it stays."""
    stems = [source.name if source.is_dir() else plain_stem(source) or source.stem for source in sources]
    counts = Counter(stem.casefold() for stem in stems)
    jobs: dict[str, Job] = {}
    for source, stem in zip(sources, stems, strict=True):
        name = stem if counts[stem.casefold()] == 1 else source.name.replace(".", "_")
        if not suffix and not is_folder_name(folder / name):
            name = name.replace(".", "_")
        job = Job(source, folder / (name + suffix))
        if (other := jobs.setdefault(name.casefold(), job)) is not job:
            raise LfrtError(f"{other.source} and {source} would both be written to {job.output}; rename one")
    return list(jobs.values())


def run_overlapped(
    jobs: Sequence[Job],
    read: Callable[[Job], NDArray[Any]],
    compute: Callable[[Job, NDArray[Any]], NDArray[Any]],
    write: Callable[[Job, NDArray[Any]], None],
) -> Iterator[str]:
    """Yields a message for each job that fails, and goes on. At most two inputs and two results are held."""
    with ThreadPoolExecutor(1, "lfrt-read") as reader, ThreadPoolExecutor(1, "lfrt-write") as writer:
        ahead = [reader.submit(read, job) for job in jobs[:1]]
        behind: list[tuple[Job, Future[None]]] = []

        def finish_writing() -> Iterator[str]:
            while behind:
                job, writing = behind.pop()
                try:
                    writing.result()
                except (LfrtError, MemoryError) as error:
                    yield _message(job, error)

        for number, job in enumerate(jobs):
            ahead += [reader.submit(read, following) for following in jobs[number + 1 : number + 2]]
            try:
                result = compute(job, ahead.pop(0).result())
            except (LfrtError, MemoryError) as error:
                yield _message(job, error)
                continue
            yield from finish_writing()
            behind.append((job, writer.submit(write, job, result)))
        yield from finish_writing()


def _message(job: Job, error: Exception) -> str:
    return f"{job.source}: out of memory" if isinstance(error, MemoryError) else str(error)
