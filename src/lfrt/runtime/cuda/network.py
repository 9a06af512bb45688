"""What the GPU back ends share: fixed buffers around the network, and the size of a batch."""

import math
from collections.abc import Callable

from lfrt.runtime.cuda.arrays import DeviceArray
from lfrt.runtime.cuda.device import CudaDevice
from lfrt.runtime.cuda.driver import GpuFacts
from lfrt.runtime.device import Device
from lfrt.runtime.tasks import Task

_PIXELS_PER_MULTIPROCESSOR = 3200  # one 5x5x32x32 tile fills eight
_BYTES_PER_PIXEL = 12_000  # the paper's x4 network in FP32, at its widest


def tile_batch(task: Task, facts: GpuFacts, memory_factor: int = 1) -> int:
    """Enough to fill the GPU, within an eighth of its memory, which a Jetson shares with everything else."""
    pixels = math.prod(task.input_shape)
    filling = _PIXELS_PER_MULTIPROCESSOR * facts.multiprocessors // pixels
    fitting = facts.memory // 8 // (memory_factor * _BYTES_PER_PIXEL * pixels)
    # A short last batch costs as much as a full one, which also keeps this small.
    return max(1, min(filling, fitting, 5))


class GpuNetwork:
    """`work` reads `tiles` and writes `results`, on the device's stream."""

    def __init__(self, device: CudaDevice, tiles: DeviceArray, results: DeviceArray, work: Callable[[], None]) -> None:
        self.device: Device = device
        self.batch, self.work = tiles.shape[0], work
        self._stream, self._tiles, self._results = device.stream, tiles, results

    def run(self, tiles: DeviceArray, outputs: DeviceArray, count: int) -> None:
        self._stream.copy(tiles, self._tiles)
        self.work()
        self._stream.copy(self._results, outputs)
