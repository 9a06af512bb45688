"""All that an interrupted run needs to go on. It lies beside the checkpoint until the run ends."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from lfrt.errors import LfrtError, first_line
from lfrt.files import replacing


@dataclass
class Snapshot:
    options: dict[str, Any]
    step: int
    seconds: float
    weights: dict[str, torch.Tensor]
    optimiser: list[dict[str, Any]]

    def write(self, checkpoint: Path) -> None:
        with replacing(snapshot_path(checkpoint)) as staged:
            torch.save(vars(self), staged)

    @classmethod
    def read(cls, checkpoint: Path, options: dict[str, Any]) -> "Snapshot | None":
        path = snapshot_path(checkpoint)
        if not path.exists():
            return None
        try:
            snapshot = cls(**torch.load(path, map_location="cpu", weights_only=True))
        except Exception as error:  # damaged files raise almost anything
            raise LfrtError(f"cannot resume from {path} ({first_line(error)}); delete it to start again") from error
        for name, value in options.items():
            if snapshot.options.get(name) != value:
                raise LfrtError(
                    f"{path} is from a run with {name} = {snapshot.options.get(name)}, not {value}; "
                    "repeat that run's options to resume it, or delete the file to start again"
                )
        return snapshot


def snapshot_path(checkpoint: Path) -> Path:
    return checkpoint.with_name(checkpoint.name + ".resume")
