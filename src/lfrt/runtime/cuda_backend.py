"""The `cuda` back end: onnxruntime-gpu for the standard nodes, on lfrt's stream and buffers."""

from functools import partial
from importlib import metadata

import onnx
import onnxruntime

from lfrt.errors import LfrtError
from lfrt.runtime.cuda.device import CudaDevice
from lfrt.runtime.cuda.driver import gpu
from lfrt.runtime.cuda.network import GpuNetwork, tile_batch
from lfrt.runtime.ort_executor import CompiledGraph, Execution, Session
from lfrt.runtime.tasks import Task

PROVIDER = "CUDAExecutionProvider"
SWAP_COMMAND = "pip uninstall -y onnxruntime onnxruntime-gpu && pip install 'onnxruntime-gpu[cuda,cudnn]'"


def check_installed() -> None:
    installed = {name for name in ("onnxruntime", "onnxruntime-gpu") if any(metadata.distributions(name=name))}
    if len(installed) == 2:
        raise LfrtError(
            f"onnxruntime and onnxruntime-gpu are both installed, and overwrite each other's files; run: {SWAP_COMMAND}"
        )
    if PROVIDER not in onnxruntime.get_available_providers():
        raise LfrtError(f"the cuda back end needs onnxruntime-gpu in place of onnxruntime; run: {SWAP_COMMAND}")


def cuda_network(model: onnx.ModelProto, task: Task) -> GpuNetwork:
    facts = gpu().facts
    check_installed()
    onnxruntime.preload_dlls()  # finds the CUDA and cuDNN libraries that pip installed
    device = CudaDevice()
    run_options = onnxruntime.RunOptions()
    run_options.add_run_config_entry("disable_synchronize_execution_providers", "1")
    batch = tile_batch(task, facts, memory_factor=4)  # each piece of the graph keeps its own working memory
    with gpu().current():
        graph = CompiledGraph(model, batch, device, partial(open_session, device.stream.handle))
        execution = Execution(graph, ("cuda", 0), run_options)

    # Not captured as a CUDA graph: ONNX Runtime may move its working memory between runs.
    def work() -> None:
        with gpu().current():
            execution()

    return GpuNetwork(device, execution.input, execution.output, work)


def open_session(stream: int, content: bytes) -> Session:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    settings = {
        "user_compute_stream": str(stream),
        "use_tf32": "0",
        "arena_extend_strategy": "kSameAsRequested",
        "cudnn_conv_use_max_workspace": "0",
        "cudnn_conv_algo_search": "HEURISTIC",
    }
    session = onnxruntime.InferenceSession(content, options, providers=[(PROVIDER, settings)], enable_fallback=False)
    if PROVIDER not in session.get_providers():
        raise LfrtError(f"onnxruntime-gpu could not start CUDA, and would run on the CPU; run: {SWAP_COMMAND}")
    return session
