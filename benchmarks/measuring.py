"""What the benchmarks share."""

import json
import platform
import statistics
from importlib import metadata

import numpy as np
from llvmlite.binding import get_host_cpu_name

from lfrt.benchmarking import seconds_of, seconds_once
from lfrt.kernels.scan_operands import ScanSizes
from lfrt.kernels.scan_order import ScanOrder
from lfrt.threads import usable_cores

PAPER_TILE = (5, 5, 32, 32)
# RASLF's and its relatives' scans, by sequence length.
SCANS = {
    25: ("hw:uv", "-hw:uv"),
    160: ("uh:vw", "vw:uh"),
    1024: ("uv:hw", "uv:wh"),
    25600: ("hwuv", "whvu", "-hwuv", "-whvu"),
}


def median_seconds(work, repeats=7):
    return statistics.median(seconds_of(work, repeats))


def paper_scan(length, batch=1):
    """The order, random operands of the paper's size, and the number of state updates."""
    order, rng = ScanOrder.parse(SCANS[length], PAPER_TILE), np.random.default_rng(length)
    sizes = ScanSizes(batch, order.tokens, 64, order.paths, 4, 16)
    operands = [rng.standard_normal(shape, np.float32) for shape in sizes.shapes().values()]
    operands[4] -= 4
    operands[5] = -np.exp(operands[5])
    return order, operands, batch * order.tokens * sizes.channels * sizes.paths * sizes.states


def medians_in_turn(ways, repeats):
    """Each way in turn, round after round, so that a busy spell of the machine falls on all alike."""
    rounds = [[seconds_once(way) for way in ways.values()] for _ in range(1 + repeats)]
    return dict(zip(ways, np.median(rounds[1:], axis=0).tolist(), strict=True))


def random_views(*shape):
    return np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)


def rounded(figures):
    if isinstance(figures, dict):
        return {name: rounded(value) for name, value in figures.items()}
    return float(f"{figures:.3g}") if isinstance(figures, float) else figures


def report(measures):
    """Runs and prints each."""
    results = {}
    for title, measure in measures.items():
        results[title] = rounded(measure())
        print(f"{title}: {json.dumps(results[title], indent=2)}", flush=True)
    return results


def machine():
    packages = "numpy numba onnxruntime onnxruntime-gpu openvino torch triton cuda-bindings tensorrt"
    versions = {name: found.version for name in packages.split() for found in metadata.distributions(name=name)}
    return {"processor": get_host_cpu_name(), "cores": usable_cores(), "python": platform.python_version(), **versions}
