"""What tiling, FP16 and INT8 cost in dB: python benchmarks/quality.py tiling | fp16 SCENES | int8 SCENES MODEL A,B."""

import sys
import time
from pathlib import Path

import numpy as np

import lfrt
from lfrt import shipped
from lfrt.calibration import calibrate
from lfrt.evaluation.protocol import run_trial
from lfrt.lightfield.formats import find_light_fields
from lfrt.loading import load_file
from lfrt.runtime.backends import make_model
from lfrt.runtime.cpu_backend import CpuNetwork
from lfrt.runtime.model_file import specialised
from lfrt.runtime.tasks import SpatialTask
from lfrt.training.scenes import Renderer


def psnr(model, scene):
    return run_trial(model, scene).scores().psnr


def print_losses(name, exact, narrow, paths):
    """The narrow file is run with every FP16 and INT8 rounding."""

    def network_for(task):
        return CpuNetwork(specialised(narrow.proto, task), keep_rounding=True)

    models = lfrt.load(exact, "cpu"), make_model(network_for, narrow.info, "cpu", "blended")
    for path in paths:
        scene = lfrt.read(path)
        if isinstance(narrow.info.task, SpatialTask) or min(scene.shape[:2]) >= 7:
            print(f"{name} on {path.name} loses {psnr(models[0], scene) - psnr(models[1], scene):.4f} dB", flush=True)


def tiling():
    models, renderer = [lfrt.load(tiling=kind) for kind in ("blended", "basiclfsr")], Renderer(seed=1)
    for seed in range(4):
        scene = renderer.render(np.random.default_rng(seed), (5, 5), (512, 512))
        print("blended {:.3f} dB, basiclfsr {:.3f} dB".format(*(psnr(model, scene) for model in models)), flush=True)


def fp16(scenes):
    for name in shipped.names():
        print_losses(name, name, load_file(name, "fp16"), find_light_fields(Path(scenes)))


def int8(scenes, model, calibration_names):
    calibration, started = [Path(scenes, name) for name in calibration_names.split(",")], time.perf_counter()
    file, report = calibrate(load_file(model), calibration)
    print(f"{report.table().splitlines()[-1]} It took {time.perf_counter() - started:.0f} s.", flush=True)
    print_losses("INT8", model, file, [path for path in find_light_fields(Path(scenes)) if path not in calibration])


if __name__ == "__main__":
    {"tiling": tiling, "fp16": fp16, "int8": int8}[sys.argv[1]](*sys.argv[2:])
