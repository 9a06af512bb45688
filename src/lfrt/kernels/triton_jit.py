"""Runs launch plans on PyTorch tensors through Triton: compiled on CUDA, interpreted on the CPU."""

from collections.abc import Mapping

import torch
from torch import Tensor

from lfrt.kernels.launches import Plan, find_kernel


def run_plan(plan: Plan, tensors: Mapping[str, Tensor]) -> None:
    device = next(iter(tensors.values())).device
    scratch = {name: torch.empty(size, dtype=torch.float32, device=device) for name, size in plan.scratch.items()}
    buffers = {**tensors, **scratch}
    with torch.cuda.device(device if device.type == "cuda" else -1):
        for launch in plan.launches:
            pointers = {parameter: buffers[name] for parameter, name in launch.buffers.items()}
            run = find_kernel(launch.kernel)[launch.grid]
            run(**pointers, **launch.numbers, **launch.constants, num_warps=launch.warps)
