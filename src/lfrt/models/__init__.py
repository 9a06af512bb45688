"""The networks in PyTorch, and their checkpoints."""

from dataclasses import replace
from typing import Any

from lfrt.errors import LfrtError
from lfrt.models.checkpoint import load_checkpoint, save_checkpoint
from lfrt.models.config import PRESETS, RaslfConfig, first_paths
from lfrt.models.raslf import Raslf

__all__ = ["Raslf", "RaslfConfig", "create", "first_paths", "load_checkpoint", "save_checkpoint"]


def create(name: str, **changes: Any) -> Raslf:
    """An untrained network. `changes` replace fields of the preset's `RaslfConfig`."""
    if name not in PRESETS:
        raise LfrtError(f"there is no network called {name!r}; choose from {', '.join(PRESETS)}")
    return Raslf(replace(PRESETS[name], **changes))
