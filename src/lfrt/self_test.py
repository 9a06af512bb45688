"""Runs the default model end to end on one back end: python -m lfrt.self_test BACKEND."""

import sys
import time
from typing import cast

import numpy as np

from lfrt.errors import LfrtError
from lfrt.lightfield.layout import from_mosaic, to_mosaic
from lfrt.loading import load, load_file
from lfrt.runtime.choices import BackendName
from lfrt.runtime.reference import rms, sampled
from lfrt.runtime.tasks import SpatialTask
from lfrt.shipped import DEFAULT_MODEL


def self_test(backend: BackendName) -> str:
    """The probe goes in as a light field, so cutting and stitching are tested along with the network."""
    model = load(DEFAULT_MODEL, backend)
    task, reference = model.info.task, model.info.reference or load_file(DEFAULT_MODEL).info.reference
    assert isinstance(task, SpatialTask) and reference is not None
    tile = task.probe(reference.seed)
    views = from_mosaic(tile[0, 0, ..., None], task.grid)
    model(views)
    started = time.perf_counter()
    result = model(views)
    seconds = time.perf_counter() - started
    error = rms(sampled(to_mosaic(result)[..., 0] - task.skip(tile), reference.seed) - np.array(reference.residuals))
    if error > reference.tolerance:
        raise LfrtError(f"the result is wrong by {error:.2g}, where {reference.tolerance:.2g} is allowed")
    return f"right in {model.info.precision} (error {error:.1g}); one tile in {1000 * seconds:.0f} ms"


if __name__ == "__main__":
    try:
        print(self_test(cast(BackendName, sys.argv[1])))
    except LfrtError as failure:
        sys.exit(str(failure))
