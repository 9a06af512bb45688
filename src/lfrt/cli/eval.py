import json
from pathlib import Path
from typing import Annotated

import typer

from lfrt.cli.options import (
    AxesOption,
    BackendOption,
    GridOption,
    JsonOption,
    KeyOption,
    LayoutOption,
    ModelOption,
    TilingOption,
    load_with_progress,
    parse_pair,
    progress_bar,
    say,
)
from lfrt.errors import LfrtError
from lfrt.shipped import DEFAULT_MODEL


def evaluate(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Ground truth: light fields, or folders of them.")
    ],
    model: ModelOption = DEFAULT_MODEL,
    backend: BackendOption = "auto",
    tiling: TilingOption = "blended",
    grid: GridOption = None,
    layout: LayoutOption = None,
    key: KeyOption = None,
    axes: AxesOption = None,
    to: Annotated[str | None, typer.Option(metavar="UxV", help="The grid to rebuild from 3x3.  [default: 7x7]")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the scores here too.")] = None,
    pictures: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Draw a comparison for each scene.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Score a model by the papers' protocol, beside bicubic or linear interpolation."""
    from lfrt.evaluation import table
    from lfrt.evaluation.picture import comparison
    from lfrt.evaluation.protocol import baseline_name, run_trial
    from lfrt.files import replacing
    from lfrt.lightfield.formats import find_light_fields, read
    from lfrt.lightfield.view_order import in_standard_order

    stored_grid, wanted_grid = parse_pair("--grid", grid), parse_pair("--to", to)
    if csv and csv.suffix.lower() != ".csv":
        raise LfrtError(f"--csv is {csv}; expected a name that ends in .csv")
    sources = [source for path in paths for source in find_light_fields(path, layout)]
    names = [source.resolve().name for source in sources]
    loaded, scenes = load_with_progress(model, backend, tiling), []
    baseline = baseline_name(loaded)
    for number, (source, name) in enumerate(zip(sources, names, strict=True), 1):
        stored = read(source, grid=stored_grid, layout=layout, key=key, axes=axes)
        if (light_field := in_standard_order(stored)) is not stored:
            say(f"{source}: one view axis runs backwards, so its rows were reversed")
        try:
            with progress_bar("tile", name) as progress:
                trial = run_trial(loaded, light_field, wanted_grid, progress)
        except LfrtError as error:
            raise LfrtError(f"{source}: {error}") from error
        unique_name = name if names.count(name) == 1 else f"{name}-{number}"
        scenes.append((unique_name, scores := trial.scores()))
        if pictures:
            with replacing(pictures / f"{unique_name}-comparison.png") as staged:
                comparison(trial, scores, baseline, Path(model).name).save(staged)
    if csv:
        table.write_csv(csv, scenes)
    facts = {"model": model, "backend": loaded.backend, "tiling": tiling, "baseline": baseline, **table.as_json(scenes)}
    typer.echo(json.dumps(facts, indent=2) if as_json else table.as_text(scenes, baseline))
