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
from lfrt.models.recognise import Network, recognise

_CONTAINERS = ("state_dict", "model_state_dict", "model", "net", "params", "params_ema")
# Added by DataParallel and torch.compile.
_WRAPPERS = {"module", "_orig_mod"}


def load_checkpoint(path: str | Path) -> Network:
    """The network in a .pth, .pt, .ckpt or .safetensors file. No code in the file is run."""
    tensors = read_tensors(Path(path))
    try:
        return recognise(tensors)
    except LfrtError as error:
        raise LfrtError(f"{path}: {error}") from error


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return _unwrap(_read(path))
    except LfrtError as error:
        raise LfrtError(f"{path}: {error}") from error


def without_wrappers(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in _WRAPPERS)


def save_checkpoint(network: nn.Module, path: str | Path) -> None:
    """Writes the weights as .safetensors, or else as a bare state dict."""
    tensors = {key: tensor.cpu().contiguous() for key, tensor in network.state_dict().items()}
    with replacing(Path(path)) as staged:
        if staged.suffix.lower() == ".safetensors":
            staged.write_bytes(safetensors.torch.save(tensors))
        else:
            torch.save(tensors, staged)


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
        content = next((content[key] for key in _CONTAINERS if isinstance(content.get(key), Mapping)), content)
    if not isinstance(content, Mapping):
        raise LfrtError(f"it holds a {type(content).__name__}; expected a state dict, bare or under 'state_dict'")
    return {without_wrappers(str(key)): value for key, value in content.items() if isinstance(value, Tensor)}
