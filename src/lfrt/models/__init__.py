"""The networks in PyTorch, and their checkpoints."""

from dataclasses import replace
from typing import Any

from lfrt.errors import LfrtError
from lfrt.models.checkpoint import load_checkpoint, save_checkpoint
from lfrt.models.config import PRESETS, LfeifasrConfig, RaslfConfig, first_paths
from lfrt.models.lfeifasr import Lfeifasr
from lfrt.models.raslf import Raslf
from lfrt.models.recognise import Network

__all__ = [
    "Lfeifasr",
    "LfeifasrConfig",
    "Network",
    "Raslf",
    "RaslfConfig",
    "create",
    "first_paths",
    "load_checkpoint",
    "save_checkpoint",
]


def create(name: str, **changes: Any) -> Network:
    """An untrained network. `changes` replace fields of the preset's configuration."""
    if name not in PRESETS:
        raise LfrtError(f"there is no network called {name!r}; choose from {', '.join(PRESETS)}")
    config = replace(PRESETS[name], **changes)
    return Raslf(config) if isinstance(config, RaslfConfig) else Lfeifasr(config)
