"""The `cpu` back end: one tile on each core. Cores that get no tile help with the others' kernels."""

from functools import cache

import onnx
import onnxruntime

from lfrt.runtime.cpu_device import CpuDevice
from lfrt.runtime.device import Array, Device, Work
from lfrt.runtime.folding import with_batch
from lfrt.runtime.fusion import fused
from lfrt.runtime.graph_tools import cpu_session
from lfrt.runtime.ort_executor import CompiledGraph, Execution, Session
from lfrt.runtime.widen import has_fp16, widened

_MOST_THREADS = 8  # for one tile: each is woken once for each kernel


class CpuNetwork:
    def __init__(self, model: onnx.ModelProto, threads: int | None = None, keep_rounding: bool = False) -> None:
        self._cpu = CpuDevice(threads)
        self.device: Device = self._cpu
        self.batch = self._cpu.threads
        imitates_fp16 = keep_rounding and has_fp16(model)  # then no two nodes are neighbours
        model = widened(model, imitates_fp16)
        model, kernels = (model, {}) if imitates_fp16 else fused(with_batch(model, 1))
        graph = CompiledGraph(model, 1, self.device, _open_session, kernels)
        self._executions = [Execution(graph, ("cpu", 0)) for _ in range(self.batch)]
        self._divided: dict[tuple[int, int], Work] = {}

    def run(self, tiles: Array, outputs: Array, count: int) -> None:
        def run_tile(index: int) -> None:
            execution, threads = self._executions[index], min(_MOST_THREADS, (self.batch + index) // count)
            if threads > 1 and (index, threads) not in self._divided:
                self._divided[index, threads] = execution.on_threads(threads, self._cpu.together)
            execution.input[0] = tiles[index]
            self._divided.get((index, threads), execution)()
            outputs[index] = execution.output[0]

        self._cpu.map(run_tile, range(count))


@cache
def _register_shared_arena() -> None:
    """Without it, each of a model's sessions would keep its own peak of working memory."""
    memory = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    grow_by_what_is_asked = 1
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg(0, grow_by_what_is_asked, -1, -1))


def _open_session(content: bytes) -> Session:
    _register_shared_arena()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False
    # The graph's own order. The default may put side branches off, and so hold every tensor at once.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    options.add_session_config_entry("session.use_env_allocators", "1")
    # INT8 is imitated in floats: its integer kernels saturate on some CPUs, and round unlike TensorRT.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    return cpu_session(content, options)
