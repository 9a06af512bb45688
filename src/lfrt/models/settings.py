"""Settings that the weights' shapes cannot tell.

They travel in the state dict, as JSON in a byte tensor, so a checkpoint loads right however it was
saved. A network with upstream's settings has no such tensor, and so has exactly upstream's keys.
"""

import json
from collections.abc import Mapping
from typing import Any

import torch

from lfrt.errors import LfrtError
from lfrt.json_values import as_tuples

KEY = "settings"


def store_settings(network: torch.nn.Module, settings: Mapping[str, Any]) -> None:
    if settings:
        network.register_buffer(KEY, torch.tensor(list(json.dumps(settings).encode()), dtype=torch.uint8))


def stored_settings(tensors: Mapping[str, torch.Tensor], known: set[str]) -> dict[str, Any]:
    if KEY not in tensors:
        return {}
    try:
        settings = dict(json.loads(bytes(tensors[KEY].to(torch.uint8).tolist())))
    except (TypeError, ValueError) as error:
        raise LfrtError(f"the tensor {KEY!r} is damaged; it should hold JSON") from error
    if unknown := settings.keys() - known:
        raise LfrtError(f"it has settings that this lfrt does not know, {sorted(unknown)}; upgrade lfrt")
    return {name: as_tuples(value) for name, value in settings.items()}
