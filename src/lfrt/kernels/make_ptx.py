"""Writes the shipped PTX from the Triton kernels: python -m lfrt.kernels.make_ptx [FOLDER]."""

import itertools
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from lfrt.kernels.launches import Plan
from lfrt.kernels.ptx_variants import FOLDER, MANIFEST, Variant, compile_variant
from lfrt.kernels.scan_operands import ScanSizes
from lfrt.kernels.scan_plan import plan_forward
from lfrt.kernels.tile_tables import AxisTables, Band, FrameTables
from lfrt.kernels.tiles_plan import plan_cut, plan_stitch, table_buffers

SHIPPED_STATES = (1, 8, 16)
SHIPPED_RANK = 4  # and all below it


def shipped_variants() -> set[Variant]:
    variants = set()
    for plan, types in _example_plans():
        variants |= {Variant.of(launch, defaultdict(lambda: "float32", types)) for launch in plan.launches}
    return variants


def _example_plans() -> Iterator[tuple[Plan, dict[str, str]]]:
    """With the types of their buffers, where those are not float32."""
    for states, (rank, per_channel_dt) in itertools.product(SHIPPED_STATES, ((SHIPPED_RANK, False), (1, True))):
        chunked = plan_forward(ScanSizes(1, 1024, 32, 1, rank, states, per_channel_dt), 1024, multiprocessors=8)
        for kind in ("float32", "float16"):
            yield chunked, {"x": kind, "dt": kind, "bc": kind, "table": "int32"}
    ints, floats = np.zeros(1, np.int32), np.zeros(1, np.float32)
    axis = AxisTables(ints, ints, floats, ints, ints, floats)
    tables, shape, one = FrameTables(axis, axis, ints, floats, 0.0), (1,) * 5, range(1)
    table_types = {name: table.dtype.name for name, table in table_buffers(tables).items()}
    for kind in ("uint8", "uint16", "float32"):
        types = {**table_types, "views": kind, "result": kind, "not_finite": "int32"}
        yield plan_cut(shape, shape, tables, one), types
        yield plan_stitch(shape, shape, tables, Band(0, one, one, one, one)), types


def write(folder: Path) -> None:
    kernels = {variant.name: asdict(compile_variant(variant)) for variant in shipped_variants()}
    for stale in folder.glob("*.ptx"):
        stale.unlink()
    for name, kernel in kernels.items():
        (folder / f"{name}.ptx").write_text(kernel.pop("ptx"))
    lines = (f"{json.dumps(name)}: {json.dumps(kernels[name])}" for name in sorted(kernels))
    (folder / MANIFEST).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]) if sys.argv[1:] else FOLDER)
