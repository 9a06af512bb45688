"""What the benchmarks share."""

import platform
import statistics
from importlib import metadata

import numpy as np

from lfrt.benchmarking import seconds_of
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


def machine():
    packages = ("numpy", "numba", "onnxruntime", "onnxruntime-gpu", "torch", "triton", "cuda-bindings", "tensorrt")
    versions = {name: found.version for name in packages for found in metadata.distributions(name=name)}
    return {"platform": platform.machine(), "cores": usable_cores(), "python": platform.python_version(), **versions}
