"""The GPU, and checked calls into its driver."""

import ctypes
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from lfrt.errors import LfrtError, first_line
from lfrt.kernels.ptx_variants import OLDEST_GPU


class CudaError(LfrtError):
    pass


@cache
def bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise LfrtError(
            "running on a GPU needs cuda-bindings; `lfrt doctor` gives the command to install it"
        ) from error
    return driver


def call(function: str, *arguments: Any) -> Any:
    """Calls the driver, raises unless it succeeds, and returns its one result, if it has any."""
    api = bindings()
    status, *results = getattr(api, function)(*arguments)
    if status != api.CUresult.CUDA_SUCCESS:
        raise CudaError(f"the GPU's driver refused {function} with {api.CUresult(status).name}")
    return results[0] if results else None


def has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


@dataclass(frozen=True)
class GpuFacts:
    name: str
    capability: int  # 87 is sm_87
    multiprocessors: int
    memory: int  # bytes
    driver: int  # 12060 is CUDA 12.6


class Gpu:
    """The first visible GPU, in its primary context: the one that PyTorch, CuPy and TensorRT use too."""

    def __init__(self) -> None:
        if not has_driver():
            raise LfrtError("found no NVIDIA driver, and so no GPU; `lfrt doctor` shows what works here")
        try:
            call("cuInit", 0)
        except (CudaError, RuntimeError) as error:
            raise LfrtError(f"found no usable GPU ({first_line(error)}); see `lfrt doctor`") from error
        device, attributes = call("cuDeviceGet", 0), bindings().CUdevice_attribute
        major, minor, multiprocessors = (
            call("cuDeviceGetAttribute", getattr(attributes, f"CU_DEVICE_ATTRIBUTE_{name}"), device)
            for name in ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")
        )
        name = call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        memory, driver = call("cuDeviceTotalMem", device), call("cuDriverGetVersion")
        self.facts = GpuFacts(name, 10 * major + minor, multiprocessors, memory, driver)
        if self.facts.capability < OLDEST_GPU:
            raise LfrtError(f"the {name} is sm_{self.facts.capability}; lfrt needs sm_{OLDEST_GPU} (Ampere) or later")
        if (built_for := bindings().CUDA_VERSION // 1000) > driver // 1000:
            raise LfrtError(
                f"cuda-bindings is for CUDA {built_for}, but the driver supports CUDA {driver // 1000}; "
                f"run: pip install 'cuda-bindings=={driver // 1000}.*'"
            )
        self._context = call("cuDevicePrimaryCtxRetain", device)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Any thread may enter; it gets its own context back afterwards."""
        call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            call("cuCtxPopCurrent")

    def call(self, function: str, *arguments: Any) -> Any:
        with self.current():
            return call(function, *arguments)

    def release_with(self, owner: object, function: str, handle: Any) -> None:
        """Frees a handle when its owner is collected. At exit the driver does that itself."""
        weakref.finalize(owner, self._release, function, handle).atexit = False

    def _release(self, function: str, handle: Any) -> None:
        with suppress(CudaError):  # after a fault every call fails, and the first failure was reported
            self.call(function, handle)


_first_gpu = cache(Gpu)
_lock = threading.Lock()


def gpu() -> Gpu:
    with _lock:
        return _first_gpu()
