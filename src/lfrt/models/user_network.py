"""Someone else's network, behind the interface of lfrt's own: a Y mosaic in, a larger one out."""

import inspect
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from lfrt.errors import LfrtError, first_line
from lfrt.lightfield.layout import pair_text

DEFAULT_GRID = (5, 5)  # BasicLFSR's
GRID_NAMES = ("angRes_in", "angRes_out", "angRes", "ang_res", "angular_res", "angular_num")
_PIP_NAMES = {
    "cv2": "opencv-python",
    "PIL": "pillow",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


class UserNetwork(nn.Module):
    def __init__(self, network: nn.Module, grid: tuple[int, int] | None = None) -> None:
        super().__init__()
        for layer in network.modules():
            if type(layer).__module__.startswith("mamba_ssm.modules.mamba2"):
                raise LfrtError(f"the network uses {type(layer).__name__} (Mamba-2), which lfrt does not support")
        own = next(((side, side) for name in GRID_NAMES if type(side := getattr(network, name, None)) is int), None)
        if grid and own and grid != own:
            raise LfrtError(f"the network was made for {pair_text(own)} views, not {pair_text(grid)}; leave out --grid")
        self.network, self.grid = network, grid or own or DEFAULT_GRID
        _, *others = inspect.signature(network.forward).parameters.values()
        self._takes_info = any(
            "info" in each.name or (each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD)
            for each in others[:1]
        )

    def forward(self, mosaic: Tensor) -> Tensor:
        data_info = [self.grid[0]] * 2  # BasicLFSR's [angRes_in, angRes_out]
        result = self.network(mosaic, data_info) if self._takes_info else self.network(mosaic)
        if isinstance(result, dict) and "SR" in result:
            result = result["SR"]
        if not isinstance(result, Tensor):
            raise LfrtError(f"the network returns a {type(result).__name__}; expected one tensor, the enlarged mosaic")
        return result

    def scale(self, tile: tuple[int, int]) -> int:
        shape = (1, 1, self.grid[0] * tile[0], self.grid[1] * tile[1])
        with explaining(f"running the network on {pair_text(self.grid)} views of {pair_text(tile)}"), torch.no_grad():
            found = tuple(self(torch.zeros(shape)).shape)
        scale: int = found[-1] // shape[-1]
        if found != (1, 1, shape[2] * scale, shape[3] * scale):
            raise LfrtError(
                f"the network turns {shape} into {found}; expected the same mosaic, a whole number of times as large"
            )
        return scale


@contextmanager
def explaining(activity: str) -> Iterator[None]:
    """Turns a failure in the user's code into one message that says where it was."""
    try:
        yield
    except LfrtError:
        raise
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        install = f"if it is a package, run: pip install {_PIP_NAMES.get(package, package)}"
        raise LfrtError(f"{_place(error)}it imports {error.name}, which is not installed; {install}") from error
    except (Exception, SystemExit) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, LfrtError):
            raise cause from None
        if re.search(r"specializ|static shape", str(error), re.IGNORECASE):
            raise LfrtError(
                "the network works on one batch size only, as with view(1, ...) or a loop over the batch; "
                "an exported model takes any, so use -1 or whole-batch operations there"
            ) from error
        raise LfrtError(f"{_place(cause)}{activity} failed with {type(cause).__name__}: {first_line(cause)}") from error


def _place(error: BaseException) -> str:
    libraries = ("<", "site-packages", "/lib/python", str(Path(__file__).parents[1]))
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(part in frame.filename for part in libraries)
    ]
    return f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}: " if frames else ""
