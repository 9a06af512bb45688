"""Checkpoint files."""

import argparse
import pickle
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from lfrt.errors import LfrtError, first_line
from lfrt.files import replacing
from lfrt.models.raslf import Raslf
from lfrt.models.recognise import recognise

_CONTAINERS = ("state_dict", "model_state_dict", "model")
# Added by DataParallel and torch.compile.
_WRAPPERS = {"module", "_orig_mod"}
_ANCHOR = "conv_init0.0.weight"


def load_checkpoint(path: str | Path) -> Raslf:
    """The network in a .pth, .pt, .ckpt or .safetensors file. No code in the file is run."""
    try:
        return recognise(_unwrap(_read(Path(path))))
    except LfrtError as error:
        raise LfrtError(f"{path}: {error}") from error


def save_checkpoint(network: nn.Module, path: str | Path) -> None:
    """Writes the weights as .safetensors."""
    tensors = {key: tensor.contiguous() for key, tensor in network.state_dict().items()}
    with replacing(Path(path)) as staged:
        staged.write_bytes(safetensors.torch.save(tensors))


def _read(path: Path) -> object:
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals([argparse.Namespace]):  # training scripts save their options
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise LfrtError(
            "it is damaged, or holds Python objects, which lfrt does not load because they can run code; "
            "save the weights alone, with torch.save(network.state_dict(), path)"
        ) from error
    except Exception as error:  # damaged files raise almost anything
        raise LfrtError(f"not a readable checkpoint ({first_line(error)})") from error


def _unwrap(content: object) -> dict[str, Tensor]:
    if isinstance(content, Mapping):
        content = next(
            (content[key] for key in _CONTAINERS if isinstance(content.get(key), Mapping)), content
        )
    if not isinstance(content, Mapping):
        raise LfrtError(
            f"it holds a {type(content).__name__}; expected a state dict, bare or under 'state_dict'"
        )
    tensors = {
        ".".join(part for part in str(key).split(".") if part not in _WRAPPERS): value
        for key, value in content.items()
        if isinstance(value, Tensor)
    }
    # A training framework keeps the network under a name of its own, such as "net.".
    prefixes = [key.removesuffix(_ANCHOR) for key in tensors if key.endswith(_ANCHOR)]
    if len(prefixes) > 1:
        raise LfrtError(f"it holds several networks, under {prefixes}; save the one you want on its own")
    prefix = prefixes[0] if prefixes else ""
    return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}
