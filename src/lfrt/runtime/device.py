"""The two contracts of a back end: a device that holds the pixels, and a network that runs on it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lfrt.errors import LfrtError
from lfrt.kernels.scan_order import ScanOrder
from lfrt.kernels.tile_tables import Band, FrameTables

# C-contiguous memory on a device, with `shape`, `dtype`, `reshape` and slices of its first axis.
Array: TypeAlias = Any
Work: TypeAlias = Callable[[], None]
Reshaping: TypeAlias = Callable[[tuple[int, ...], np.dtype[Any]], tuple[int, ...]]
FrameWork: TypeAlias = Callable[[Array, Array], None]

NOT_FINITE = "the network gave NaN or infinity for this input; check that its pixels lie in 0..1, and use fp32"


class Device(Protocol):
    def zeros(self, shape: Sequence[int], dtype: DTypeLike) -> Array: ...

    def upload(self, array: NDArray[Any], target: Array = None) -> Array: ...

    def download(self, array: Array) -> NDArray[Any]: ...

    def address(self, array: Array) -> int: ...

    def process(self, light_field: Any, out: Any, stream: Any, result_shape: Reshaping, work: FrameWork) -> Any:
        """Brings a light field to the device, has `work` fill the result there, and hands that back."""

    def scan(self, operands: Sequence[Array], order: ScanOrder, y: Array) -> Work:
        """Prepares a scan of these buffers."""

    def cut(self, views: Array, tables: FrameTables, indices: range, tiles: Array) -> None:
        """Fills the first tiles, (batch, U, h, V, w)."""

    def stitch(self, views: Array, ring: Array, tables: FrameTables, band: Band, result: Array) -> None: ...


class Network(Protocol):
    """A batch of float32 tiles in, a batch out. It is called by one thread at a time."""

    device: Device
    batch: int

    def run(self, tiles: Array, outputs: Array, count: int) -> None:
        """Both arrays hold a whole batch, of which the first `count` tiles matter."""


def check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if (out.shape, out.dtype) != (shape, dtype):
        raise LfrtError(f"`out` is {out.dtype} {out.shape}; expected {dtype} {shape}")


def host_result(light_field: NDArray[Any], out: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    if out is None:
        return np.empty(shape, light_field.dtype)
    if not isinstance(out, np.ndarray) or not out.flags.writeable or np.may_share_memory(out, light_field):
        raise LfrtError("for a NumPy input, `out` must be a writable NumPy array apart from the input")
    check_out(out, shape, light_field.dtype)
    return out


class HostRunner:
    """Takes any number of tiles through a network, from and to NumPy."""

    def __init__(self, network: Network, input_shape: Sequence[int], output_shape: Sequence[int]) -> None:
        self._network, self.batch = network, network.batch
        self._buffers = [
            network.device.zeros((self.batch, *shape), np.float32) for shape in (input_shape, output_shape)
        ]

    def __call__(self, tiles: NDArray[np.float32]) -> NDArray[np.float32]:
        device, (inputs, outputs), results = self._network.device, self._buffers, []
        for first in range(0, len(tiles), self.batch):
            some = tiles[first : first + self.batch]
            device.upload(some, inputs[: len(some)])
            self._network.run(inputs, outputs, len(some))
            results.append(device.download(outputs[: len(some)]))
        return np.concatenate(results)


def run_on_host(network: Network, tiles: NDArray[np.float32], output_shape: Sequence[int]) -> NDArray[np.float32]:
    return HostRunner(network, tiles.shape[1:], output_shape)(tiles)
