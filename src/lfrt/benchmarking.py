"""What `lfrt bench` measures."""

import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
import onnxruntime

from lfrt.kernels.scan_numba import scan_forward
from lfrt.kernels.scan_operands import ACTIVATIONS, ScanSizes
from lfrt.kernels.scan_order import ScanOrder
from lfrt.kernels.simd import aligned_zeros
from lfrt.loading import is_checkpoint, is_engine, load_file
from lfrt.runtime.folding import with_batch
from lfrt.runtime.graph_tools import cpu_session
from lfrt.runtime.model import Model
from lfrt.runtime.tasks import SpatialTask
from lfrt.runtime.widen import widened
from lfrt.runtime.workload import Workload, workload
from lfrt.threads import parallel_map, usable_cores


@dataclass(frozen=True)
class Timing:
    model: str
    backend: str
    precision: str
    median_ms: float  # for one light field, from host to host
    slowest_ms: float
    megapixels_per_second: float  # written
    peak_host_mb: int  # of the whole process so far
    gflops: float | None  # dense work achieved
    times_the_floor: float | None


def seconds_once(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def seconds_of(work: Callable[[], object], repeats: int) -> list[float]:
    """After one run that is not timed."""
    work()
    return [seconds_once(work) for _ in range(repeats)]


def time_model(name: str, model: Model, size: tuple[int, int], repeats: int) -> Timing:
    task, tiles = model.info.task, [0]
    options: dict[str, Any]
    grid, options = (task.grid, {}) if isinstance(task, SpatialTask) else ((3, 3), {"to": (7, 7)})
    views = np.random.default_rng(0).integers(256, size=(*grid, *size, 3), dtype=np.uint8)
    pixels = model(views, progress=lambda _, total: tiles.append(total), **options).size // 3
    seconds = seconds_of(lambda: model(views, **options), repeats)
    median, peak = statistics.median(seconds), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    gflops = floor = None
    if isinstance(task, SpatialTask) and not (is_engine(name) or is_checkpoint(name)):
        work = workload(with_batch(widened(load_file(name).proto), 1), task)
        gflops = 2 * sum(work.multiply_adds.values()) * tiles[-1] / median / 1e9
        floor = median / (cpu_floor(work) * tiles[-1]) if model.backend == "cpu" else None
    return Timing(
        name,
        model.backend,
        model.info.precision,
        1000 * median,
        1000 * max(seconds),
        pixels / median / 1e6,
        peak,
        gflops,
        floor,
    )


def cpu_floor(work: Workload) -> float:
    """Seconds for a tile, were every core to run dense work as a large SGEMM and scans from its cache."""
    return (sum(work.multiply_adds.values()) / _sgemm_rate() + work.state_updates / _scan_rate()) / usable_cores()


def _best_rate_of_a_core(work: Callable[[], Any], amount: int) -> float:
    """While all cores do the same."""
    return amount / statistics.median(parallel_map(lambda _: min(seconds_of(work, 20)), range(usable_cores())))


@cache
def _sgemm_rate() -> float:
    """Multiply-adds each second, in ONNX Runtime's own SGEMM."""
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 19]>
        product (float[2048, 512] x) => (float[2048, 512] y) { y = MatMul (x, weight) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((512, 512), np.float32), "weight"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, x = cpu_session(model.SerializeToString(), options), np.ones((2048, 512), np.float32)
    return _best_rate_of_a_core(lambda: session.run(None, {"x": x}), 2048 * 512 * 512)


@cache
def _scan_rate() -> float:
    order = ScanOrder.parse(["uvhw"] * 8, (1, 1, 1, 1024))
    sizes = ScanSizes(1, order.tokens, 64, order.paths, 4, 16)
    operands = [aligned_zeros(shape) for shape in sizes.shapes().values()]
    operands[ACTIVATIONS].fill(1)  # without these weights, the kernel would find the step sizes only once
    updates = sizes.tokens * sizes.channels * sizes.paths * sizes.states
    return _best_rate_of_a_core(lambda: scan_forward(operands, order, aligned_zeros(operands[0].shape)), updates)
