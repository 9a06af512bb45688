"""Opens an exported model on a back end, and chooses one for `auto`."""

import logging
from collections.abc import Callable
from dataclasses import replace

from lfrt.errors import LfrtError
from lfrt.runtime.angular import AngularModel
from lfrt.runtime.choices import BackendName, Tiling
from lfrt.runtime.cpu_backend import CpuNetwork
from lfrt.runtime.cuda.driver import has_driver
from lfrt.runtime.device import Network
from lfrt.runtime.model import Model, Progress
from lfrt.runtime.model_file import ModelFile, ModelInfo, specialised
from lfrt.runtime.reference import probe_residuals
from lfrt.runtime.spatial import SpatialModel
from lfrt.runtime.tasks import SpatialTask, Task

log = logging.getLogger(__name__)

GPU_BACKENDS: tuple[BackendName, ...] = ("tensorrt", "cuda")  # the faster first


def make_model(network_for: Callable[[Task], Network], info: ModelInfo, backend: str, tiling: Tiling) -> Model:
    network = network_for(info.task)  # for view synthesis too, so that a failure shows at load
    if isinstance(info.task, SpatialTask):
        return SpatialModel(network, info, backend, tiling)
    return AngularModel(network_for, info, backend)


def open_model(
    file_for: Callable[[BackendName], ModelFile],
    backend: BackendName,
    tiling: Tiling,
    progress: Progress | None,
) -> Model:
    def on(name: BackendName) -> Model:
        file = file_for(name)
        return make_model(lambda task: _checked_network(file, task, name, progress), file.info, name, tiling)

    if backend != "auto":
        return on(backend)
    reasons = []
    for name in GPU_BACKENDS if has_driver() else ():
        try:
            model = on(name)
            break
        except LfrtError as error:
            reasons.append(f"{name}: {error}")
    else:
        model = on("cpu")
    if reasons:
        log.warning("using the %s back end, since no faster one works (%s)", model.backend, "; ".join(reasons))
    return model


def _checked_network(file: ModelFile, task: Task, backend: BackendName, progress: Progress | None) -> Network:
    graph, info = specialised(file.proto, task), file.info
    assert info.reference is not None
    if task != info.task:
        # The file's sample has another size, so the CPU makes one for this size.
        on_cpu = CpuNetwork(graph)
        if backend == "cpu":
            return on_cpu
        residuals = probe_residuals(on_cpu, task, info.reference.seed).tolist()
        info = replace(info, task=task, reference=replace(info.reference, residuals=residuals))
    if backend == "tensorrt":
        from lfrt.runtime.tensorrt.engines import cached_engine

        return cached_engine(graph, info, progress)
    if backend == "cuda":
        from lfrt.runtime.cuda_backend import cuda_network

        network: Network = cuda_network(graph, task)
    else:
        network = CpuNetwork(graph)
    info.check(network)
    return network
