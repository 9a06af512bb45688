"""Runs an engine."""

import numpy as np

from lfrt.errors import LfrtError
from lfrt.runtime.cuda.arrays import DeviceArray
from lfrt.runtime.cuda.device import CudaDevice
from lfrt.runtime.cuda.driver import gpu
from lfrt.runtime.cuda.network import GpuNetwork
from lfrt.runtime.cuda.stream import Replay
from lfrt.runtime.tensorrt.engine_file import EngineFile
from lfrt.runtime.tensorrt.library import Library


def engine_network(library: Library, file: EngineFile) -> GpuNetwork:
    device, task = CudaDevice(), file.info.task
    tiles, results = (device.zeros((file.batch, *shape), np.float32) for shape in (task.input_shape, task.output_shape))
    execution = _Execution(library, file.plan, tiles, results, device.stream.handle)
    return GpuNetwork(device, tiles, results, Replay(device.stream, execution))


class _Execution:
    def __init__(self, library: Library, plan: bytes, tiles: DeviceArray, results: DeviceArray, stream: int) -> None:
        self._library, self._stream, trt = library, stream, library.trt
        library.forget_messages()
        with gpu().current():
            runtime = library.start(trt.Runtime)
            engine = runtime.deserialize_cuda_engine(plan)
            context = engine.create_execution_context() if engine else None
        if not engine or not context:
            raise library.failure("load the engine")
        self._context, self._keep_alive = context, (engine, runtime)
        for index in range(engine.num_io_tensors):
            name = engine.get_tensor_name(index)
            array = tiles if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT else results
            found = (tuple(engine.get_tensor_shape(name)), engine.get_tensor_dtype(name))
            if found != (array.shape, trt.DataType.FLOAT) or not context.set_tensor_address(name, array.address):
                raise LfrtError(
                    f"the engine's tensor {name} is {found}; expected float32 {array.shape}, so build it again"
                )

    def __call__(self) -> None:
        with gpu().current():
            if not self._context.execute_async_v3(self._stream):
                raise self._library.failure("run the engine")
