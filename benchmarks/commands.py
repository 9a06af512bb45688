"""Times commands as whole processes, with the kernels cached: python benchmarks/commands.py [LIGHT_FIELD]."""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from measuring import median_seconds, report

import lfrt
from lfrt.benchmarking import seconds_once
from lfrt.lightfield.colour import convert
from lfrt.lightfield.layout import to_mosaic
from lfrt.training.scenes import Renderer

# Runs the command, and prints when certain functions began and ended. It imports nothing sooner than the command does.
_TRACED = """
import atexit, json, sys, time
from importlib.machinery import SourceFileLoader as Loader
WATCHED = {
    "lfrt.lightfield.formats": ("read", "write"),
    "lfrt.loading": ("load",),
    "lfrt.runtime.spatial": ("SpatialModel._enlarge",),
    "lfrt.runtime.cpu_device": ("CpuDevice.cut", "CpuDevice.stitch"),
    "lfrt.training.trainer": ("_Run._take_step",),
}
spans, execute = {}, Loader.exec_module
def watch(owner, name):
    function = getattr(owner, name)
    def watched(*arguments, **options):
        started, result = time.time(), function(*arguments, **options)
        spans.setdefault(name, []).append((started, time.time()))
        return result
    setattr(owner, name, watched)
def execute_and_watch(loader, module):
    execute(loader, module)
    for *owner, name in (path.split(".") for path in WATCHED.get(module.__name__, ())):
        watch(getattr(module, *owner) if owner else module, name)
Loader.exec_module = execute_and_watch
atexit.register(lambda: print(json.dumps(spans)))
from lfrt.cli import main
main()
"""


def command(*arguments, program=("-m", "lfrt")):
    return subprocess.run([sys.executable, *program, *map(str, arguments)], check=True, capture_output=True, text=True)


def traced(*arguments):
    """The seconds of the whole process, and each watched function's starts and ends since its beginning."""
    started, run = time.time(), command(*arguments, program=("-c", _TRACED))
    spans = json.loads(run.stdout.splitlines()[-1])
    return time.time() - started, {name: np.array(each) - started for name, each in spans.items()}


def run_once(source, output):
    whole, spans = traced("run", source, "-o", output, "--overwrite")
    spent = {name: float(np.diff(each).sum()) for name, each in spans.items()}
    cut_and_stitch, files = spent["cut"] + spent["stitch"], spent["read"] + spent["write"]
    network = spent["_enlarge"] - cut_and_stitch
    return {
        "whole process": whole,
        "network": network,
        "reading and writing": files,
        "cutting and stitching": cut_and_stitch,
        "loading and self-check": spent["load"],
        "Python, imports and exit": whole - spent["_enlarge"] - files - spent["load"],
        "share outside the network and the files": 1 - (network + files) / whole,
        "first tile done after": spans["stitch"][0, 0],
    }


def run(source, output):
    runs = [run_once(source, output) for _ in range(8)][1:]
    return {name: float(np.median([each[name] for each in runs])) for name in runs[0]}


def training_step(preset, steps, folder):
    """From the last quarter of a short run on stored light fields."""
    output = folder / f"{preset}.safetensors"
    _, spans = traced("train", preset, "-o", output, "--steps", steps, "--data", folder / "scene.npy", "--batch", 2)
    return float(np.median(np.diff(spans["_take_step"][-steps // 4 :])))


def stream(frame, folder, count=100):
    (folder / "in.raw").write_bytes(frame.tobytes() * count)
    options = ("--size", f"{frame.shape[1]}x{frame.shape[0]}", "--pixel-format", "rgb24", "--grid", "5x5")
    _, spans = traced("stream", folder / "in.raw", "-o", folder / "out.raw", "-m", "raslf-tiny-x4", *options)
    return float((count - 1) / (spans["_enlarge"][-1, 1] - spans["_enlarge"][0, 1]))


def main(folder):
    scene = convert(Renderer(8, textures=8).render(np.random.default_rng(8), (5, 5), (512, 512)), np.uint8)
    lfrt.write(folder / "scene.npy", scene)
    lfrt.write(folder / "small", scene[:, :, ::4, ::4])
    export = partial(command, "export", "raslf-tiny-x4", "-o")
    int8 = ("--precision", "int8", "--calibration", folder / "scene.npy")
    measures = {
        "--help, s": partial(median_seconds, partial(command, "--help")),
        "run, s": partial(run, sys.argv[1] if sys.argv[1:] else folder / "small", folder / "out"),
        "stream of 5x5x32x32, frames/s": partial(stream, to_mosaic(scene[:, :, ::16, ::16]), folder),
        "export fp32, s": partial(seconds_once, partial(export, folder / "fp32.onnx")),
        "export fp16, s": partial(seconds_once, partial(export, folder / "fp16.onnx", "--precision", "fp16")),
        "export int8, s": partial(seconds_once, partial(export, folder / "int8.onnx", *int8)),
    }
    for preset, steps in (("raslf-tiny-x4", 40), ("lfeifasr-tiny", 40), ("raslf-x4", 8)):
        measures[f"a training step of {preset}, s"] = partial(training_step, preset, steps, folder)
    report(measures)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
