"""GPU timings, as JSON: python benchmarks/gpu.py scans | mamba | tensorrt | cuda | torch."""

import importlib
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from measuring import SCANS, median_seconds, paper_scan

import lfrt
from lfrt.errors import LfrtError
from lfrt.kernels.scan_order import token_table
from lfrt.runtime import cuda_backend
from lfrt.runtime.cuda.device import CudaDevice
from lfrt.runtime.cuda.stream import Replay
from lfrt.runtime.tensorrt.library import library

BATCH = 5
LAUNCHES = 20  # for each wait, so that the wait itself does not count


def milliseconds(work, wait):
    return round(1000 * median_seconds(lambda: ([work() for _ in range(LAUNCHES)], wait())) / LAUNCHES, 4)


def scans():
    """The shipped PTX as a CUDA graph; ms for a batch of paper-size tiles, all paths."""
    device, timings = CudaDevice(), {}
    for length in SCANS:
        order, operands, updates = paper_scan(length, BATCH)
        for dtype in (np.float32, np.float16):
            on_gpu = [device.upload(each.astype(dtype) if index < 3 else each) for index, each in enumerate(operands)]
            replay = Replay(device.stream, device.scan(on_gpu, order, device.zeros(operands[0].shape, np.float32)))
            ms = milliseconds(replay, device.stream.synchronise)
            timings[f"{length} {dtype.__name__}"] = {
                "ms": ms,
                "G updates/s": round(updates / ms / 1e6),
                "graph": replay.captured,
            }
    return timings


def mamba():
    """mamba-ssm's kernel on the same scans, with the reordering and the step-size projection that it needs."""
    import selective_scan_cuda
    import torch

    def scan(x, dt, bc, weight, bias, a, d, table, inverse, length):
        paths, channels = d.shape
        path = torch.arange(paths, device="cuda")[:, None]

        def by_sequence(values):  # (batch, paths, tokens, k) to (sequences, paths, k, length)
            return values.unflatten(2, (-1, length)).permute(0, 2, 1, 4, 3).flatten(0, 1).contiguous()

        u, delta = by_sequence(x[:, table]), by_sequence(dt[:, table, path] @ weight.to(x.dtype))
        b, c = (by_sequence(half) for half in bc[:, table, path].chunk(2, dim=-1))
        arguments = (
            u.flatten(1, 2),
            delta.flatten(1, 2),
            a.mT.flatten(0, 1).contiguous(),
            b,
            c,
            d.flatten(),
            None,
            bias.flatten(),
        )
        y = selective_scan_cuda.fwd(*arguments, True)[0].view(len(x), -1, paths, channels, length)
        return y.permute(0, 2, 1, 4, 3).flatten(2, 3)[:, path, inverse].sum(1)

    timings = {}
    for length in SCANS:
        order, operands, _ = paper_scan(length, BATCH)
        table = torch.tensor(token_table(order), device="cuda").long()
        for dtype in (torch.float32, torch.float16):
            tensors = [
                torch.tensor(each, device="cuda", dtype=dtype if index < 3 else None)
                for index, each in enumerate(operands)
            ]
            work = partial(scan, *tensors, table, table.argsort(), length)
            timings[f"{length} {str(dtype).removeprefix('torch.')}"] = {
                "ms": milliseconds(work, torch.cuda.synchronize)
            }
    return timings


def light_fields(backend):
    """ms for 5x5x128x128 RGB, from host to host."""
    views = np.random.default_rng(0).integers(256, size=(5, 5, 128, 128, 3), dtype=np.uint8)

    def timed(model):
        return {"precision": model.info.precision, "ms": round(1000 * median_seconds(lambda: model(views)), 2)}

    timings = {"raslf-tiny-x4": timed(lfrt.load(backend=backend))}
    try:
        from lfrt.export import export
        from lfrt.models import create, save_checkpoint
    except ImportError:
        return timings
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / ("paper.safetensors" if backend == "torch" else "paper.onnx")
        (save_checkpoint if backend == "torch" else partial(export, precision="fp16"))(create("raslf-x4"), path)
        return timings | {"raslf-x4": timed(lfrt.load(path, backend))}


def missing_for(name):
    """What has to be installed first. Any other failure is a fault."""
    try:
        {"tensorrt": library, "cuda": cuda_backend.check_installed}.get(name, dict)()
        if name in ("torch", "mamba") and not importlib.import_module("torch").cuda.is_available():
            return "needs a CUDA build of PyTorch"
        if name == "mamba":
            importlib.import_module("selective_scan_cuda")
    except (ImportError, LfrtError) as error:
        return str(error)
    return None


if __name__ == "__main__":
    name = sys.argv[1]
    missing, measure = missing_for(name), {"scans": scans, "mamba": mamba}.get(name, partial(light_fields, name))
    print(json.dumps({"not run": missing} if missing else measure()))
