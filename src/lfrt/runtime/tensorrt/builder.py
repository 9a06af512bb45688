"""From an ONNX graph to a TensorRT plan."""

import re
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from lfrt.errors import LfrtError
from lfrt.files import replacing
from lfrt.kernels.scan_node import DOMAIN
from lfrt.runtime.cuda.driver import GpuFacts
from lfrt.runtime.graph_tools import copied
from lfrt.runtime.model import Progress
from lfrt.runtime.tensorrt.library import Library
from lfrt.runtime.tensorrt.lint import lint

# Other warnings are harmless: 10.3 gives one for every LayerNormalization of a strongly typed network.
_CHANGES_MEANING = re.compile(r"zero.?point|UINT8|not found in plugin", re.IGNORECASE)


class WorkspaceError(LfrtError):
    pass


@dataclass(frozen=True)
class BuildOptions:
    batch: int
    workspace: int  # bytes


def default_workspace(facts: GpuFacts) -> int:
    """About 1 GB on an 8 GB Orin, whose memory the builder shares with the system."""
    return min(facts.memory // 8, 4 * 2**30)


def build_plan(
    library: Library,
    model: onnx.ModelProto,
    facts: GpuFacts,
    options: BuildOptions,
    timing_cache: Path | None = None,
    progress: Progress | None = None,
) -> bytes:
    """`model` is specialised. The network is strongly typed, so the graph alone sets each layer's precision."""
    trt = library.trt
    library.forget_messages()
    builder = library.start(trt.Builder)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, library.logger)  # it owns the weights, so it lives until the build ends
    _parse(library, parser, network, for_tensorrt(model, options.batch, facts.multiprocessors))

    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, options.workspace)
    config.clear_flag(trt.BuilderFlag.TF32)
    config.progress_monitor = monitor = _progress_monitor(trt, progress)
    timings = _load_timings(config, timing_cache) if timing_cache else None
    with _deferring_signals(monitor):
        plan = builder.build_serialized_network(network, config)
    if monitor.interruption:
        raise monitor.interruption
    if plan is None:
        failure = library.failure("build the engine")
        if re.search("memory|workspace", str(failure), re.IGNORECASE):
            raise WorkspaceError(f"{failure}; use fp16, or `lfrt build` with a larger --workspace")
        raise failure
    if timing_cache and timings:
        with suppress(LfrtError), replacing(timing_cache) as staged:  # it only saves time
            staged.write_bytes(bytes(timings.serialize()))
    return bytes(plan)


def for_tensorrt(model: onnx.ModelProto, batch: int, multiprocessors: int) -> onnx.ModelProto:
    """With a fixed batch, and without the scan's function body, which TensorRT 10.3 would prefer to the plugin."""
    prepared = copied(model)
    for end in (prepared.graph.input[0], prepared.graph.output[0]):
        end.type.tensor_type.shape.dim[0].dim_value = batch
    inferred = onnx.shape_inference.infer_shapes(prepared).graph
    del prepared.functions[:]
    for node in prepared.graph.node:
        if node.domain == DOMAIN:
            node.attribute.append(onnx.helper.make_attribute("multiprocessors", multiprocessors))
    lint(prepared, inferred)
    return prepared


def _parse(library: Library, parser: Any, network: Any, model: onnx.ModelProto) -> None:
    library.forget_messages()
    if not parser.parse(model.SerializeToString()):
        library.errors[:0] = [str(parser.get_error(index)) for index in range(parser.num_errors)]
        raise library.failure("parse the model")
    for warning in filter(_CHANGES_MEANING.search, library.warnings):
        raise LfrtError(f"{library.version} would not build the model as it is: {warning}")
    kinds = [network.get_layer(index).type for index in range(network.num_layers)]
    plugins, scans = (
        kinds.count(library.trt.LayerType.PLUGIN_V3),
        sum(node.domain == DOMAIN for node in model.graph.node),
    )
    if plugins != scans:
        raise LfrtError(f"{library.version} made {plugins} plugin layers of the model's {scans} scans")


def _load_timings(config: Any, path: Path) -> Any:
    stored = b""
    with suppress(OSError):
        stored = path.read_bytes()
    for content in (stored, b""):  # a damaged or foreign cache is started afresh
        timings = config.create_timing_cache(content)
        if timings and config.set_timing_cache(timings, ignore_mismatch=False):
            return timings
    return None


@contextmanager
def _deferring_signals(monitor: Any) -> Iterator[None]:
    """Ctrl-C would be raised inside one of TensorRT's callbacks, and TensorRT swallows their exceptions."""

    def deferred(handler: Any, *arguments: Any) -> None:
        try:
            handler(*arguments)
        except BaseException as error:
            monitor.interruption = error

    with ExitStack() as undo:
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(previous := signal.getsignal(number)) and threading.current_thread() is threading.main_thread():
                signal.signal(number, partial(deferred, previous))
                undo.callback(signal.signal, number, previous)
        yield


def _progress_monitor(trt: Any, progress: Progress | None) -> Any:
    class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
        """Counts the steps of every phase that has begun, so the total grows as the build goes on."""

        def __init__(self) -> None:
            trt.IProgressMonitor.__init__(self)
            self.done, self.total = 0, 0
            self.interruption: BaseException | None = None

        def phase_start(self, phase: str, parent: str | None, steps: int) -> None:
            self.total += steps

        def step_complete(self, phase: str, step: int) -> bool:
            try:
                self.done += 1
                if progress:
                    progress(self.done, self.total)
            except BaseException as error:  # TensorRT would swallow it
                self.interruption = error
            return self.interruption is None

        def phase_finish(self, phase: str) -> None:
            """Its steps have been counted."""

    return Monitor()
