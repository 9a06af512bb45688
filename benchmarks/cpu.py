"""The CPU back end beside its peers and its floor, in one run: python benchmarks/cpu.py [PART...] [--report FILE]."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from cpu_peers import keep_freed_memory, onnx_runtime_ways, openvino_ways, torch_ways
from measuring import SCANS, machine, median_seconds, medians_in_turn, paper_scan, random_views, report

import lfrt
from lfrt.benchmarking import cpu_floor
from lfrt.export import export, export_model
from lfrt.kernels.scan_numba import scan_forward
from lfrt.loading import load_file
from lfrt.models import create, save_checkpoint
from lfrt.runtime.backends import open_model
from lfrt.runtime.cpu_backend import CpuNetwork
from lfrt.runtime.device import HostRunner
from lfrt.runtime.model_file import specialised
from lfrt.runtime.spatial import SpatialModel
from lfrt.runtime.workload import workload
from lfrt.threads import usable_cores

BASICLFSR_TILES = 64  # in a light field of 128x128 views

_GROWTH = """
import re, sys, numpy, lfrt
from lfrt.benchmarking import seconds_of
model, views = lfrt.load(backend="cpu"), numpy.random.default_rng(0).integers(256, size=%s, dtype="uint8")
seconds = numpy.median(seconds_of(lambda: model(views), 3))
peak = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(seconds, peak - views.nbytes - numpy.prod(model.result_shape(views.shape, views.dtype)))
"""


def scans():
    """G state updates/s on one core, by sequence length."""
    rates = {}
    for length in SCANS:
        order, operands, updates = paper_scan(length)
        rates[length] = (
            updates / median_seconds(partial(scan_forward, operands, order, np.empty_like(operands[0]))) / 1e9
        )
    return rates


def tile():
    """Seconds for each 5x5x32x32 tile of paper-size RASLF x4, and for a light field of 128x128 views."""
    network = create("raslf-x4").eval()
    file, cores = export_model(network), usable_cores()
    task = file.info.task
    tiles = np.concatenate([task.probe(seed) for seed in range(cores)])
    ways = {"lfrt": HostRunner(CpuNetwork(file.proto), task.input_shape, task.output_shape)}
    ways |= onnx_runtime_ways(file) | openvino_ways(file) | torch_ways(network)
    expected = ways["lfrt"](tiles)
    for name, way in ways.items():
        np.testing.assert_allclose(way(tiles), expected, rtol=0, atol=1e-4, err_msg=name)
    seconds = medians_in_turn({name: partial(way, tiles) for name, way in ways.items()}, 3)
    seconds = {name: each / cores for name, each in seconds.items()}
    whole = median_seconds(partial(open_model(lambda _: file, "cpu", "blended", None), random_views(5, 5, 128, 128)), 3)
    basiclfsr = BASICLFSR_TILES * seconds["PyTorch, mamba-ssm's reference scan"]
    return {
        "tile": seconds | {"the floor": cpu_floor(workload(file.proto, task))},
        "light field": {"lfrt": whole, "BasicLFSR's way": basiclfsr},
    }


def synthesis():
    """Seconds for 3x3 to 9x9 views, through the same pipeline. PyTorch gets the size of strip that suits it best."""
    with tempfile.TemporaryDirectory() as folder:
        network, files = create("lfeifasr"), (Path(folder, "paper.onnx"), Path(folder, "paper.safetensors"))
        export(network, files[0])
        save_checkpoint(network, files[1])
        cases = [("lfeifasr", files, (48, 64)), ("lfeifasr-tiny", ["lfeifasr-tiny"] * 2, (128, 128))]
        seconds = {}
        for name, (exported, checkpoint), (height, width) in cases:
            models = {"lfrt": lfrt.load(exported, "cpu")}
            for power in range(12, 16):
                models[power] = lfrt.load(checkpoint, "torch")
                models[power]._strip_pixels = 2**power
            views = random_views(3, 3, height, width)
            own, *peers = medians_in_turn(
                {key: partial(each, views, to=(9, 9)) for key, each in models.items()}, 5
            ).values()
            seconds[f"{name}, {width}x{height}"] = {"lfrt": own, "PyTorch": min(peers)}
    return seconds


def profile():
    """ms of one tile or strip on one core, by kernel."""
    files = {name: export_model(create(name)) for name in ("raslf-x4", "lfeifasr")}
    profiles = {}
    for name, file in (files | {"raslf-tiny-x4": load_file("raslf-tiny-x4")}).items():
        task = file.info.task
        if name == "lfeifasr":  # a strip of 3x3 to 9x9
            task = replace(task, tile=(24, 64), coordinates=(-0.75, -0.5, -0.25, 0.25, 0.5, 0.75))
        (execution,) = CpuNetwork(specialised(file.proto, task), 1)._executions
        execution.input[:], profiles[name] = task.probe(0), Counter()
        for index, seconds in medians_in_turn(dict(enumerate(execution._steps)), 7).items():
            kernel = execution._kernels.get(index)
            profiles[name][type(kernel.func).__name__ if kernel else "ONNX Runtime"] += 1000 * seconds
    return profiles


def shipped():
    """Seconds for a light field, from and to NumPy."""
    seconds = {}
    for name in ("raslf-tiny-x4", "raslf-tiny-x2", "raslf-tiny-x4-3x3", "lfeifasr-tiny"):
        model = lfrt.load(name, "cpu")
        grid, options = (model.task.grid, {}) if isinstance(model, SpatialModel) else ((3, 3), {"to": (7, 7)})
        seconds[name] = {
            f"{width}x{height}": median_seconds(partial(model, random_views(*grid, height, width), **options), 5)
            for height, width in ((32, 32), (128, 128), (108, 156))
        }
    return seconds


def growth():
    """The default model on ten times the pixels. Each size has a process of its own, whose whole peak counts."""
    figures = {}
    for height, width in ((128, 128), (405, 405), (137, 198), (434, 625)):
        output = subprocess.check_output([sys.executable, "-c", _GROWTH % ((5, 5, height, width, 3),)], text=True)
        seconds, extra = map(float, output.split())
        figures[f"{width}x{height}"] = {"seconds": seconds, "MB beyond input and output": round(extra / 1e6)}
    return figures


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scans, tile, synthesis, profile, shipped, growth)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--report", type=Path)
    arguments = parser.parse_args()
    keep_freed_memory()
    results = report({"machine": machine} | {name: parts[name] for name in arguments.parts or parts})
    if arguments.report:
        arguments.report.write_text(json.dumps(results, indent=2))
