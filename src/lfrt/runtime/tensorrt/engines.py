"""Engines for this GPU: built, checked against the model's reference sample, and only then kept."""

import hashlib
import logging
import platform
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import filelock
import onnx

from lfrt.errors import LfrtError
from lfrt.kernels import scan_plan
from lfrt.runtime.cuda.driver import gpu
from lfrt.runtime.cuda.network import tile_batch
from lfrt.runtime.device import Network
from lfrt.runtime.model import Progress
from lfrt.runtime.model_file import ModelInfo
from lfrt.runtime.tensorrt.builder import BuildOptions, WorkspaceError, build_plan, default_workspace
from lfrt.runtime.tensorrt.engine_file import EngineFile, Platform
from lfrt.runtime.tensorrt.library import library
from lfrt.runtime.tensorrt.runner import engine_network

log = logging.getLogger(__name__)


def this_platform() -> Platform:
    facts = gpu().facts
    return {
        "tensorrt": library().version,
        "gpu": f"{facts.name} (sm_{facts.capability}, {facts.multiprocessors} SMs, {platform.machine()})",
        "scan": f"lfrt's scan plan {_scan_plan_hash()}",
    }


def build_options(info: ModelInfo, batch: int | None = None, workspace: int | None = None) -> BuildOptions:
    facts = gpu().facts
    return BuildOptions(batch or tile_batch(info.task, facts), workspace or default_workspace(facts))


def open_engine(file: EngineFile) -> Network:
    """Refuses an engine from another platform, or one that computes wrongly."""
    file.check_platform(this_platform())
    network = engine_network(library(), file)
    file.info.check(network)
    return network


def build_engine(
    graph: onnx.ModelProto, info: ModelInfo, options: BuildOptions, progress: Progress | None = None
) -> tuple[EngineFile, Network]:
    here = this_platform()
    timing_cache = cache_folder() / f"{_digest(here)}.timings"
    try:
        with gpu().current():
            plan = build_plan(library(), graph, gpu().facts, options, timing_cache, progress)
    except WorkspaceError:
        if options.batch == 1:
            raise
        log.warning("%d tiles at a time do not fit in the workspace, so the engine will take one", options.batch)
        return build_engine(graph, info, replace(options, batch=1), progress)
    file = EngineFile(plan, info, here, options.batch)
    return file, open_engine(file)


def cached_engine(graph: onnx.ModelProto, info: ModelInfo, progress: Progress | None = None) -> Network:
    """Builds the engine unless the cache holds a sound one. Other processes wait for that build."""
    options = build_options(info)
    path = cache_folder() / f"{_digest(graph.SerializeToString(), options, this_platform())}.engine"
    with ExitStack() as stack:
        with suppress(OSError):  # where nothing is writable, the engine lives in memory only
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(path.with_suffix(".lock")))
        try:
            return open_engine(replace(EngineFile.read(path), info=info))
        except LfrtError as error:
            log.debug("no sound engine in the cache: %s", error)
        log.warning("building a TensorRT engine for this GPU, which can take some minutes")
        file, network = build_engine(graph, info, options, progress)
        try:
            file.write(path)
        except LfrtError as error:
            log.warning("the engine will be built again next time (%s); `lfrt build` can save it elsewhere", error)
        return network


def cache_folder() -> Path:
    import platformdirs  # here, so that `make gpu-check` runs without it

    return platformdirs.user_cache_path("lfrt") / "engines"


def _scan_plan_hash() -> str:
    """An engine fixes the size of the scan's workspace, so it is stale once the planner changes."""
    return _digest(Path(scan_plan.__file__).read_bytes())[:8]


def _digest(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()[:32]
