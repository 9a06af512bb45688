"""GPU timings, as JSON: python benchmarks/gpu.py scans | mamba | paper | tensorrt | cuda | torch."""

import importlib
import json
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from measuring import SCANS, median_seconds, paper_scan, random_views, rounded

import lfrt
from lfrt.errors import LfrtError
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


def graph_milliseconds(work):
    """Of PyTorch's work, replayed as a CUDA graph."""
    import torch

    work()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        work()
    return milliseconds(graph.replay, torch.cuda.synchronize)


def mamba_kernel(*operands):
    return importlib.import_module("selective_scan_cuda").fwd(*operands)[0]


def mamba():
    """mamba-ssm's kernel on the same scans: with the reordering and step-size projection that it needs, and alone."""
    import torch
    from torch_peers import with_reordering

    timings = {}
    for length in SCANS:
        order, operands, _ = paper_scan(length, BATCH)
        for dtype in (torch.float32, torch.float16):
            tensors = [
                torch.tensor(each, device="cuda", dtype=dtype if index < 3 else None)
                for index, each in enumerate(operands)
            ]
            with_reordering(watched := mock.Mock(wraps=mamba_kernel))(*tensors, order)
            timings[f"{length} {str(dtype).removeprefix('torch.')}"] = {
                "ms": graph_milliseconds(partial(with_reordering(mamba_kernel), *tensors, order)),
                "ms of the kernel alone": graph_milliseconds(partial(mamba_kernel, *watched.call_args.args)),
            }
    return timings


def paper():
    """ms for each tile of lfrt's paper-size RASLF module on mamba-ssm's kernel, with no copies to or from the host."""
    import torch
    from torch_peers import KeptConstants, with_reordering, with_scan

    from lfrt.models import create

    network, tiles = create("raslf-x4").cuda().eval(), torch.rand(BATCH, 1, 160, 160, device="cuda")
    with torch.inference_mode(), with_scan(with_reordering(mamba_kernel)):
        eager = milliseconds(partial(network, tiles[:1]), torch.cuda.synchronize)  # TF32 as PyTorch's defaults have it
        network, tiles = network.half(), tiles.half()
        with KeptConstants():
            return {"fp32": eager, "fp16 graph": graph_milliseconds(partial(network, tiles)) / BATCH}


def light_fields(backend):
    """ms for 5x5x128x128 RGB, from host to host."""
    views = random_views(5, 5, 128, 128)

    def timed(model):
        tiles = []
        model(views, progress=lambda _, total: tiles.append(total))
        ms = 1000 * median_seconds(lambda: model(views))
        return rounded({"precision": model.info.precision, "ms": ms, "ms per tile": ms / tiles[-1]})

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
        if name in ("torch", "mamba", "paper") and not importlib.import_module("torch").cuda.is_available():
            return "needs a CUDA build of PyTorch"
        if name in ("mamba", "paper"):
            importlib.import_module("selective_scan_cuda")
    except (ImportError, LfrtError) as error:
        return str(error)
    return None


if __name__ == "__main__":
    name = sys.argv[1]
    missing, measure = (
        missing_for(name),
        {"scans": scans, "mamba": mamba, "paper": paper}.get(name, partial(light_fields, name)),
    )
    print(json.dumps({"not run": missing} if missing else measure()))
