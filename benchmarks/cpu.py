"""The CPU back end beside stock ONNX Runtime, in one run: python benchmarks/cpu.py."""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import onnxruntime
from measuring import SCANS, machine, median_seconds, paper_scan

import lfrt
from lfrt.benchmarking import cpu_floor
from lfrt.export import export_model
from lfrt.kernels.scan_numba import scan_forward
from lfrt.models import create
from lfrt.runtime.cpu_backend import CpuNetwork
from lfrt.runtime.device import run_on_host
from lfrt.runtime.workload import workload
from lfrt.threads import parallel_map, usable_cores

_MEMORY = """
import re, time, numpy, lfrt
views = numpy.random.default_rng(0).integers(256, size=(5, 5, 434, 625, 3), dtype="uint8")
model = lfrt.load(backend="cpu")
started = time.perf_counter()
result = model(views)
peak = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(time.perf_counter() - started, peak - views.nbytes - result.nbytes)
"""


def scan_rates():
    rates = {}
    for length in SCANS:
        order, operands, updates = paper_scan(length)
        seconds = median_seconds(partial(scan_forward, operands, order, np.empty_like(operands[0])))
        rates[length] = round(updates / seconds / 1e9, 2)
    return rates


def paper_tile():
    """Seconds for each tile, with every core at work. Stock ONNX Runtime gets both ways of using them."""
    file, cores = export_model(create("raslf-x4")), usable_cores()
    tiles = np.concatenate([file.info.task.probe(seed) for seed in range(cores)])
    network, content = CpuNetwork(file.proto), file.serialise()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    threaded, single = onnxruntime.InferenceSession(content), onnxruntime.InferenceSession(content, options)
    ways = {
        "lfrt": lambda: run_on_host(network, tiles, file.info.task.output_shape),
        "stock, its own threads": lambda: [threaded.run(None, {"tiles": tile[None]}) for tile in tiles],
        "stock, a tile on each core": lambda: parallel_map(lambda tile: single.run(None, {"tiles": tile[None]}), tiles),
    }
    seconds = {name: round(median_seconds(way, 5) / cores, 3) for name, way in ways.items()}
    speed_up = min(list(seconds.values())[1:]) / seconds["lfrt"]
    return seconds | {
        "speed-up": round(speed_up, 2),
        "floor": round(cpu_floor(workload(file.proto, file.info.task)), 3),
    }


def shipped_models():
    """Seconds for a whole light field of 128x128 views, from and to NumPy."""
    views = np.random.default_rng(0).integers(256, size=(5, 5, 128, 128, 3), dtype=np.uint8)
    calls = {
        "raslf-tiny-x4": (views, {}),
        "raslf-tiny-x2": (views, {}),
        "raslf-tiny-x4-3x3": (views[:3, :3], {}),
        "lfeifasr-tiny": (views[:3, :3], {"to": (7, 7)}),
    }
    return {
        name: round(median_seconds(partial(lfrt.load(name, "cpu"), given, **options), 3), 2)
        for name, (given, options) in calls.items()
    }


def large_light_field():
    """In a process of its own, whose whole peak counts: Python, the libraries and the model too."""
    seconds, extra = map(float, subprocess.check_output([sys.executable, "-c", _MEMORY], text=True).split())
    return {"seconds": round(seconds, 1), "MB beyond input and output": round(extra / 1e6)}


if __name__ == "__main__":
    measures = {
        "machine": machine,
        "scan, G state updates/s on one core, by sequence length": scan_rates,
        "raslf-x4, s per 5x5x32x32 tile": paper_tile,
        "shipped models, s per light field": shipped_models,
        "default model on 5x5x434x625": large_light_field,
    }
    for title, measure in measures.items():
        print(f"{title}: {json.dumps(measure())}", flush=True)
