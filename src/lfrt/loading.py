"""`lfrt.load`: from a model's name or file to a back end that runs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lfrt import shipped
from lfrt.errors import LfrtError
from lfrt.runtime.backends import make_model, open_model
from lfrt.runtime.choices import BackendName, Precision, Tiling, check_choice
from lfrt.runtime.model import Model, Progress
from lfrt.runtime.model_file import ModelFile

if TYPE_CHECKING:
    from lfrt.models import Network

CHECKPOINT_SUFFIXES = (".pth", ".pt", ".ckpt", ".safetensors", ".tar")


def load(
    model: str | Path = shipped.DEFAULT_MODEL,
    backend: BackendName = "auto",
    *,
    tiling: Tiling = "blended",
    progress: Progress | None = None,
) -> Model:
    """Loads a shipped model by name, an .onnx file, an .engine or a checkpoint.

    All but a checkpoint are checked against their reference sample first. `progress` follows an engine's build.
    """
    check_choice("back end", backend, BackendName)
    check_choice("tiling", tiling, Tiling)
    if is_engine(model):
        return _load_engine(_existing(model), backend, tiling)
    if backend == "torch" or (backend == "auto" and is_checkpoint(model)):
        return _load_in_torch(model, tiling)
    return open_model(lambda name: load_file(model, "fp32" if name == "cpu" else "fp16"), backend, tiling, progress)


def is_checkpoint(model: str | Path) -> bool:
    return Path(model).suffix.lower() in CHECKPOINT_SUFFIXES


def is_engine(model: str | Path) -> bool:
    return Path(model).suffix.lower() == ".engine"


def load_file(model: str | Path, shipped_precision: Precision = "fp32") -> ModelFile:
    """The model as ONNX. A checkpoint is exported in memory, in FP32."""
    if model in shipped.names():
        return ModelFile.read(shipped.onnx_path(str(model), shipped_precision))
    if not is_checkpoint(model):
        return ModelFile.read(_existing(model))
    network = load_network(model)
    with needs_export_extra():
        from lfrt.export import export_model

    return export_model(network)


def checkpoint_path(model: str | Path) -> Path:
    path = shipped.checkpoint_path(str(model)) if model in shipped.names() else _existing(model)
    if not is_checkpoint(path):
        raise LfrtError(
            f"{path} is not a checkpoint; expected a shipped model or one of {', '.join(CHECKPOINT_SUFFIXES)}"
        )
    return path


def load_network(model: str | Path) -> "Network":
    """The model in PyTorch."""
    path = checkpoint_path(model)
    with needs_export_extra():
        from lfrt.models import load_checkpoint

    return load_checkpoint(path)


@contextmanager
def needs_export_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise LfrtError(
            f"this needs {error.name}, which a plain install leaves out; in lfrt's folder, run: pip install '.[export]'"
        ) from error


def _load_in_torch(model: str | Path, tiling: Tiling) -> Model:
    network = load_network(model)
    from lfrt.describe import describe
    from lfrt.runtime.torch_backend import torch_network

    return make_model(partial(torch_network, network), describe(network), "torch", tiling)


def _load_engine(path: Path, backend: BackendName, tiling: Tiling) -> Model:
    from lfrt.runtime.tensorrt.engine_file import EngineFile
    from lfrt.runtime.tensorrt.engines import open_engine

    if backend not in ("auto", "tensorrt"):
        raise LfrtError(f"{path} is a TensorRT engine, which the {backend} back end cannot run; use the .onnx file")
    file = EngineFile.read(path)
    return make_model(lambda _: open_engine(file), file.info, "tensorrt", tiling)


def _existing(model: str | Path) -> Path:
    if not Path(model).is_file():
        raise LfrtError(f"{model} is neither a file nor a shipped model ({', '.join(shipped.names())})")
    return Path(model)
