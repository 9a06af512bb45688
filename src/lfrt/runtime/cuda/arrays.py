"""Arrays in a GPU's memory: lfrt's own, and other libraries' by DLPack or the CUDA array interface."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lfrt.errors import LfrtError
from lfrt.runtime.cuda.driver import gpu

_DLPACK_ON_GPU = {2, 13}  # device and managed memory
_DLPACK_KINDS = {0: "i", 1: "u", 2: "f"}


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """C-contiguous. `torch.as_tensor` and `cupy.asarray` take it without a copy."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    owner: object = field(default=None, repr=False)  # keeps the memory alive

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {"shape": self.shape, "typestr": self.dtype.str, "data": (self.address, False), "version": 3}

    def reshape(self, shape: Sequence[int]) -> "DeviceArray":
        assert math.prod(shape) == math.prod(self.shape)
        return replace(self, shape=tuple(shape))

    def __getitem__(self, rows: slice) -> "DeviceArray":
        start, stop, _ = rows.indices(self.shape[0])
        address = self.address + start * math.prod(self.shape[1:]) * self.dtype.itemsize
        return replace(self, address=address, shape=(stop - start, *self.shape[1:]))


class _Allocation:
    def __init__(self, size: int) -> None:
        self.address = int(gpu().call("cuMemAlloc", max(size, 1)))
        gpu().release_with(self, "cuMemFree", self.address)


def allocate(shape: Sequence[int], dtype: DTypeLike) -> DeviceArray:
    memory = _Allocation(math.prod(shape) * np.dtype(dtype).itemsize)
    return DeviceArray(memory.address, tuple(shape), np.dtype(dtype), memory)


def page_locked_flag(owner: object) -> NDArray[np.int32]:
    """One int32 of host memory that the GPU can fill while the host goes on."""
    address = int(gpu().call("cuMemHostAlloc", 4, 0))
    gpu().release_with(owner, "cuMemFreeHost", address)
    flag = np.ctypeslib.as_array((ctypes.c_int32 * 1).from_address(address))
    flag[0] = 0
    return flag


class _DlTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(_DlTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_on_gpu(array: Any) -> bool:
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in _DLPACK_ON_GPU
    return hasattr(array, "__cuda_array_interface__")


def borrow(array: Any, stream: int) -> tuple[DeviceArray, int | None]:
    """Another library's array, and the stream that `stream` must still wait for before it uses that."""
    if hasattr(array, "__dlpack__"):
        # The producer orders its own work before our stream. A capsule that is never renamed frees itself.
        capsule = array.__dlpack__(stream=stream)
        tensor = _capsule_pointer(capsule, b"dltensor").contents
        if tensor.code not in _DLPACK_KINDS:
            raise LfrtError(f"found a device array of {array.dtype}; expected uint8, uint16 or float32")
        dtype, shape = (
            np.dtype(f"{_DLPACK_KINDS[tensor.code]}{tensor.bits // 8}"),
            tuple(tensor.shape[: tensor.ndim]),
        )
        strides = [step * dtype.itemsize for step in tensor.strides[: tensor.ndim]] if tensor.strides else None
        borrowed, producer = DeviceArray(tensor.data + tensor.byte_offset, shape, dtype, capsule), None
    else:
        facts = array.__cuda_array_interface__
        borrowed = DeviceArray(facts["data"][0], tuple(facts["shape"]), np.dtype(facts["typestr"]), array)
        strides, producer = facts.get("strides"), facts.get("stream")
    for axis, step in enumerate(strides or ()):
        if borrowed.shape[axis] > 1 and step != math.prod(borrowed.shape[axis + 1 :]) * borrowed.dtype.itemsize:
            raise LfrtError(
                "the device array is not contiguous; pass array.contiguous(), or cupy.ascontiguousarray(array)"
            )
    return borrowed, producer
