"""Whether a checkpoint's tensors are those of a network."""

from collections.abc import Mapping

from torch import Tensor

from lfrt.errors import LfrtError


def check_fit(found: Mapping[str, Tensor], expected: Mapping[str, Tensor], network: str) -> None:
    for key, wanted in expected.items():
        if key not in found:
            raise LfrtError(f"{key} is missing; expected a tensor of shape {tuple(wanted.shape)}")
        if found[key].shape != wanted.shape:
            raise LfrtError(f"{key} has shape {tuple(found[key].shape)}; expected {tuple(wanted.shape)}")
        if wanted.isfinite().all() and not found[key].isfinite().all():
            raise LfrtError(f"{key} holds NaN or infinity; use a checkpoint from before training diverged")
    if extra := sorted(found.keys() - expected.keys()):
        raise LfrtError(f"{extra[0]}, of shape {tuple(found[extra[0]].shape)}, is not part of {network}")
