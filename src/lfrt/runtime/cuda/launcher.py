"""Runs launch plans from PTX. Every operator and every GPU back end goes through here."""

import ctypes
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from lfrt.errors import LfrtError
from lfrt.kernels.launches import Plan, ceil_div
from lfrt.kernels.ptx_variants import ALIGNMENT, CompiledKernel, Variant, compiled
from lfrt.runtime.cuda.arrays import DeviceArray
from lfrt.runtime.cuda.driver import call, gpu

_SCRATCH_ALIGNMENT = 256
_NUMBER_TYPES = {"i32": ctypes.c_int32, "fp32": ctypes.c_float}


def scratch_bytes(plan: Plan) -> int:
    return sum(map(_padded_bytes, plan.scratch.values()))


class BoundPlan:
    """A plan with its buffers and its kernels loaded. Launching it neither allocates nor waits."""

    def __init__(self, plan: Plan, buffers: Mapping[str, DeviceArray], scratch: DeviceArray | None = None) -> None:
        self._buffers = dict(buffers)
        offset = 0
        for name, size in plan.scratch.items():
            assert scratch is not None
            self._buffers[name] = DeviceArray(scratch.address + offset, (size,), np.dtype(np.float32), scratch)
            offset += _padded_bytes(size)
        types = {name: buffer.dtype.name for name, buffer in self._buffers.items()}
        self._launches = []
        for launch in plan.launches:
            kernel, function = _loaded(Variant.of(launch, types))
            values = {name: self._buffers[buffer].address for name, buffer in launch.buffers.items()}
            for name in kernel.aligned:
                if values[name] % ALIGNMENT:
                    raise LfrtError(f"the GPU buffer {name} does not start on a multiple of {ALIGNMENT} bytes")
            arguments = _arguments(kernel, {**values, **launch.numbers})
            self._launches.append(((function, *launch.grid, kernel.threads, 1, 1, kernel.shared_bytes), arguments))

    def launch(self, stream: int) -> None:
        with gpu().current():
            for configuration, arguments in self._launches:
                call("cuLaunchKernel", *configuration, stream, arguments, 0)


def _padded_bytes(floats: int) -> int:
    return ceil_div(4 * floats, _SCRATCH_ALIGNMENT) * _SCRATCH_ALIGNMENT


def _arguments(kernel: CompiledKernel, values: Mapping[str, int | float]) -> tuple[tuple[Any, ...], ...]:
    """As cuda-bindings takes them: the values, and then their C types."""
    types = [_NUMBER_TYPES.get(kind, ctypes.c_void_p) for kind in kernel.parameters.values()]
    ordered = [values[name] for name in kernel.parameters]
    return (*ordered, *[0] * kernel.hidden_pointers), (*types, *[ctypes.c_void_p] * kernel.hidden_pointers)


@cache
def _loaded(variant: Variant) -> tuple[CompiledKernel, Any]:
    kernel = compiled(variant)
    text = np.frombuffer(kernel.ptx.encode() + b"\0", np.uint8)
    module = gpu().call("cuModuleLoadData", text.ctypes.data)
    return kernel, gpu().call("cuModuleGetFunction", module, kernel.entry.encode())
