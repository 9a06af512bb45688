import time
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lfrt.cli.options import (
    AxesOption,
    BackendOption,
    GridOption,
    KeyOption,
    LayoutOption,
    TilingOption,
    load_with_progress,
    parse_pair,
    progress_bar,
    say,
)
from lfrt.errors import LfrtError
from lfrt.lightfield.choices import Flip, Layout

if TYPE_CHECKING:
    from lfrt.chain import Chain

ModelsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--model", "-m", metavar="MODEL", help="A shipped name, .onnx, .engine or checkpoint. Twice chains two."
    ),
]
ToOption = Annotated[str | None, typer.Option(metavar="UxV", help="The grid of views to synthesise.")]
CheckOrderOption = Annotated[bool, typer.Option(help="Detect a reversed view axis, and mend it for the network.")]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier output.")]


def run(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A folder of views, an image, an array file, or a folder of those.")
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="OUT", help="A folder, or a .npy, .mat, .h5, .png, .tif or .gif file."),
    ],
    model: ModelsOption = None,
    to: ToOption = None,
    backend: BackendOption = "auto",
    tiling: TilingOption = "blended",
    grid: GridOption = None,
    layout: LayoutOption = None,
    views: Annotated[str | None, typer.Option(metavar="UxV", help="Keep only the central views.")] = None,
    key: KeyOption = None,
    axes: AxesOption = None,
    transpose: Annotated[bool, typer.Option("--transpose", help="Swap the grid's rows and columns.")] = False,
    flip: Annotated[Flip | None, typer.Option(help="Reverse the order of the views.")] = None,
    check_order: CheckOrderOption = True,
    output_layout: Annotated[
        Layout | None, typer.Option(help="For a single image.  [default: --layout, or mosaic]")
    ] = None,
    suffix: Annotated[
        str, typer.Option(metavar=".EXT", help="For many light fields: write a file each, not a folder of views.")
    ] = "",
    resume: Annotated[bool, typer.Option("--resume", help="Skip light fields whose output exists.")] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Enlarge the views of a light field (x4 by default), synthesise new ones, or both."""
    from lfrt.batch import Job, plan_jobs, run_overlapped
    from lfrt.files import check_inputs_are_safe
    from lfrt.lightfield import formats

    stored_grid, kept, wanted = parse_pair("--grid", grid), parse_pair("--views", views), parse_pair("--to", to)
    if resume and overwrite:
        raise LfrtError("--resume keeps earlier output and --overwrite replaces it; pass only one")
    check_inputs_are_safe([output], [source])
    sources = formats.find_light_fields(source, layout)
    many = sources != [source]
    if suffix and not many:
        raise LfrtError(f"--suffix is for a folder of light fields, but {source} is one; end -o in {suffix} instead")
    if many and not formats.is_folder_name(output):
        reason = " (--layout says that each image is one; --output-layout is for the result)" if layout else ""
        raise LfrtError(f"{source} holds several light fields{reason}; give -o a folder, with --suffix {output.suffix}")
    if many:
        sources = [each for each in sources if each.resolve() != output.resolve()] or sources
    ending = f".{suffix}" if suffix and "." not in suffix else suffix
    planned = plan_jobs(sources, output, ending) if many else [Job(source, output)]
    for job in planned:
        formats.check_destination(job.output, overwrite or many or resume)
    earlier = {job: formats.replaced_files(job.output) for job in planned}
    check_inputs_are_safe([path for job in planned for path in (job.output, *earlier[job])], sources)
    jobs = [job for job in planned if overwrite or not earlier[job]]
    if skipped := len(planned) - len(jobs):
        if not resume:
            raise LfrtError(f"{output} already holds {skipped} of the results; pass --resume or --overwrite")
        say(f"skipped {skipped} already in {output}")
    started = time.perf_counter()

    @cache
    def chain() -> "Chain":
        from lfrt.chain import Chain

        return Chain(model, wanted, lambda name: load_with_progress(name, backend, tiling), check_order)

    def read(job: Job) -> Any:
        light_field = formats.read(
            job.source, grid=stored_grid, layout=layout, views=kept, key=key, axes=axes, transpose=transpose, flip=flip
        )
        formats.check_destination(job.output, overwrite, wanted or light_field.shape[:2])
        return light_field

    def compute(job: Job, light_field: Any) -> Any:
        from lfrt.chain import REVERSED_AXIS

        models = chain()
        try:
            with progress_bar("tile", job.source.name if many else None) as progress:
                result = models(light_field, progress)
        except LfrtError as error:
            raise LfrtError(f"{job.source}: {error}") from error
        if models.reversed_rows:
            say(f"{job.source}: {REVERSED_AXIS} (--no-check-order turns this off)")
        used[job] = models.last_used
        return result

    def write(job: Job, result: Any) -> None:
        formats.write(job.output, result, layout=output_layout or layout or "mosaic", overwrite=overwrite)
        rows, columns, height, width, _ = result.shape
        elapsed = f"{'after' if many else 'in'} {time.perf_counter() - started:.1f} s"
        say(f"wrote {rows}x{columns} views of {width}x{height} to {job.output} {elapsed} ({used[job]})")

    used: dict[Job, str] = {}
    if not many:
        for job in jobs:
            write(job, compute(job, read(job)))
        return
    chain()  # a bad model is one error, not one for each light field
    failures = 0
    for message in run_overlapped(jobs, read, compute, write):
        failures += 1
        say(f"failed: {message}")
    if failures:
        raise LfrtError(f"{failures} of {len(jobs)} light fields failed; mend them and run again with --resume")
