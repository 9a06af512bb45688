"""The `torch` back end: a PyTorch module as it is, on lfrt's kernels, on the CPU or a GPU."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from lfrt.errors import LfrtError, first_line
from lfrt.runtime.cpu_device import CpuDevice
from lfrt.runtime.cuda.device import CudaDevice
from lfrt.runtime.cuda.driver import gpu
from lfrt.runtime.cuda.network import GpuNetwork, tile_batch
from lfrt.runtime.device import Array, Device, Network
from lfrt.runtime.tasks import AngularTask, Task

_tf32_lock = threading.Lock()  # the switches belong to the process, not to a model


def bound_module(module: torch.nn.Module, task: Task) -> Callable[[Tensor], Tensor]:
    """The module as a function of its tiles alone."""
    if not isinstance(task, AngularTask):
        return module
    coordinates = torch.tensor(task.coordinates, device=next(module.parameters()).device)
    return lambda tiles: module(tiles, coordinates)


def torch_network(module: torch.nn.Module, task: Task) -> Network:
    return _on_gpu(module, task) if torch.cuda.is_available() else _OnCpu(module, task)


class _OnCpu:
    def __init__(self, module: torch.nn.Module, task: Task) -> None:
        self._run = bound_module(module, task)
        self.device: Device = CpuDevice()
        self.batch = min(4, torch.get_num_threads())  # the scan divides a batch among threads

    def run(self, tiles: Array, outputs: Array, count: int) -> None:
        with torch.inference_mode():
            outputs[:count] = self._run(torch.from_numpy(tiles[:count])).numpy()


def _on_gpu(module: torch.nn.Module, task: Task) -> GpuNetwork:
    device, batch = CudaDevice(), tile_batch(task, gpu().facts)
    tiles, results = (device.zeros((batch, *shape), np.float32) for shape in (task.input_shape, task.output_shape))
    run = bound_module(module.to("cuda:0"), task)
    torch.cuda.synchronize(0)  # the weights went up on another stream
    tile_tensor, result_tensor = (torch.as_tensor(array, device="cuda:0") for array in (tiles, results))
    stream = torch.cuda.ExternalStream(device.stream.handle, device=0)

    def work() -> None:
        with gpu().current(), torch.cuda.stream(stream), torch.inference_mode(), _without_tf32():
            try:
                result_tensor.copy_(run(tile_tensor))
            except torch.OutOfMemoryError as error:
                raise LfrtError(first_line(error)) from error

    return GpuNetwork(device, tiles, results, work)


@contextmanager
def _without_tf32() -> Iterator[None]:
    convolutions, products = torch.backends.cudnn.conv, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    with _tf32_lock:
        before = convolutions.fp32_precision, products.fp32_precision
        convolutions.fp32_precision = products.fp32_precision = "ieee"
        try:
            yield
        finally:
            convolutions.fp32_precision, products.fp32_precision = before
