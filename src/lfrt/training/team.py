"""The processes of one run: just this one, or all that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    def average(self, network: nn.Module, *numbers: float) -> list[float]:
        """Averages the gradients in place, and the numbers, so that every process decides alike."""
        if self.size == 1:
            return list(numbers)
        grads = [parameter.grad for parameter in network.parameters() if parameter.grad is not None]
        extra = torch.tensor(numbers, device=self.device)
        flat = torch.cat([tensor.flatten() for tensor in (*grads, extra)]) / self.size
        distributed.all_reduce(flat)
        for tensor, mean in zip((*grads, extra), flat.split([each.numel() for each in (*grads, extra)]), strict=True):
            tensor.copy_(mean.view(tensor.shape))
        return [float(number) for number in extra]


@contextmanager
def joined(device_type: str) -> Iterator[Team]:
    on_gpu = device_type == "cuda"
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if on_gpu else torch.device("cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team(device)
        return
    distributed.init_process_group("nccl" if on_gpu else "gloo")
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
