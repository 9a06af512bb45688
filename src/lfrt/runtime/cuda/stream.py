"""A CUDA stream of lfrt's own: copies, ordering against other streams, and graph replay."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.runtime.cuda.arrays import DeviceArray
from lfrt.runtime.cuda.driver import bindings, gpu

log = logging.getLogger(__name__)


class Stream:
    def __init__(self) -> None:
        api, self._gpu = bindings(), gpu()
        self.handle = int(self._gpu.call("cuStreamCreate", api.CUstream_flags.CU_STREAM_NON_BLOCKING.value))
        self._event = self._gpu.call("cuEventCreate", api.CUevent_flags.CU_EVENT_DISABLE_TIMING.value)
        self._gpu.release_with(self, "cuStreamDestroy", self.handle)
        self._gpu.release_with(self, "cuEventDestroy", self._event)

    def synchronise(self) -> None:
        self._gpu.call("cuStreamSynchronize", self.handle)

    def order(self, first: int, then: int) -> None:
        """Has the stream `then` wait for what `first` holds so far. The host does not wait."""
        self._gpu.call("cuEventRecord", self._event, first)
        self._gpu.call("cuStreamWaitEvent", then, self._event, 0)

    def clear(self, array: DeviceArray) -> None:
        self._gpu.call("cuMemsetD8Async", array.address, 0, array.nbytes, self.handle)

    def copy(self, source: DeviceArray, target: DeviceArray) -> None:
        assert source.nbytes == target.nbytes
        self._gpu.call("cuMemcpyDtoDAsync", target.address, source.address, source.nbytes, self.handle)

    def upload(self, source: NDArray[Any], target: DeviceArray) -> None:
        """Pageable memory has been staged by the time this returns; page-locked memory is read later."""
        source = np.ascontiguousarray(source, target.dtype)
        assert source.nbytes == target.nbytes
        self._gpu.call("cuMemcpyHtoDAsync", target.address, source.ctypes.data, source.nbytes, self.handle)

    def download(self, source: DeviceArray, target: NDArray[Any], wait: bool = True) -> None:
        assert target.flags.c_contiguous and source.nbytes == target.nbytes
        self._gpu.call("cuMemcpyDtoHAsync", target.ctypes.data, source.address, source.nbytes, self.handle)
        if wait:
            self.synchronise()


class Replay:
    """Work on fixed buffers, recorded as a CUDA graph so that later calls skip Python's launches."""

    def __init__(self, stream: Stream, work: Callable[[], None]) -> None:
        self._stream, self._work, self._graph = stream, work, None
        work()  # loading kernels and lazy set-up cannot be captured
        stream.synchronise()
        try:
            self._graph = self._capture()
        except LfrtError as error:
            log.warning("CUDA graph capture failed, so kernels are launched one by one (%s)", error)

    @property
    def captured(self) -> bool:
        return self._graph is not None

    def __call__(self) -> None:
        if self._graph is None:
            self._work()
        else:
            gpu().call("cuGraphLaunch", self._graph, self._stream.handle)

    def _capture(self) -> Any:
        # Relaxed: other threads, and the garbage collector on this one, may allocate and free meanwhile.
        mode = bindings().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        gpu().call("cuStreamBeginCapture", self._stream.handle, mode)
        try:
            self._work()
        finally:
            recording = gpu().call("cuStreamEndCapture", self._stream.handle)
            gpu().release_with(self, "cuGraphDestroy", recording)
        graph = gpu().call("cuGraphInstantiate", recording, 0)
        gpu().release_with(self, "cuGraphExecDestroy", graph)
        return graph


def stream_handle(stream: Any) -> int:
    """From a handle, or a stream of PyTorch, CuPy or cuda-bindings."""
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    return int(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))
