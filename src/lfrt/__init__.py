"""Light-field networks from PyTorch to edge GPUs.

model = lfrt.load()
lfrt.write("out/", lfrt.run(lfrt.read("scene/"), model))
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from lfrt.errors import LfrtError

if TYPE_CHECKING:
    from lfrt.chain import run
    from lfrt.lightfield.formats import read, write
    from lfrt.loading import load
    from lfrt.runtime.camera.rig import Rig
    from lfrt.runtime.camera.rig_file import read_rig
    from lfrt.runtime.model import Model
    from lfrt.streaming import Stream, stream

__all__ = ["LfrtError", "Model", "Rig", "Stream", "load", "read", "read_rig", "run", "stream", "write"]

# ONNX Runtime otherwise stores a device identifier and uploads usage events.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that `lfrt --help` does not wait for Numba and ONNX Runtime.
_HOMES = {
    "read": "lightfield.formats",
    "write": "lightfield.formats",
    "load": "loading",
    "Model": "runtime.model",
    "run": "chain",
    "stream": "streaming",
    "Stream": "streaming",
    "Rig": "runtime.camera.rig",
    "read_rig": "runtime.camera.rig_file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lfrt' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lfrt.{_HOMES[name]}"), name)
