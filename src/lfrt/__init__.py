"""Light-field networks from PyTorch to edge GPUs.

model = lfrt.load()
lfrt.write("out/", model(lfrt.read("scene/")))
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from lfrt.errors import LfrtError

if TYPE_CHECKING:
    from lfrt.lightfield.formats import read, write
    from lfrt.loading import load
    from lfrt.runtime.model import Model

__all__ = ["LfrtError", "Model", "load", "read", "write"]

# ONNX Runtime otherwise stores a device identifier and uploads usage events.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that `lfrt --help` does not wait for Numba and ONNX Runtime.
_HOMES = {
    "read": "lightfield.formats",
    "write": "lightfield.formats",
    "load": "loading",
    "Model": "runtime.model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lfrt' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lfrt.{_HOMES[name]}"), name)
