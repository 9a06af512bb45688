"""What the runtime needs to know of a PyTorch network."""

from lfrt.errors import LfrtError
from lfrt.lightfield.layout import pair_text
from lfrt.models import Lfeifasr, Network
from lfrt.runtime.choices import DEFAULT_TILE
from lfrt.runtime.model_file import ModelInfo
from lfrt.runtime.tasks import AngularTask, SpatialTask

MAX_TILE_PIXELS = 2**18  # over all its views; checking such a tile of the paper's network takes several GB


def describe(network: Network, tile: tuple[int, int] | None = None) -> ModelInfo:
    parameters = sum(parameter.numel() for parameter in network.parameters())
    if isinstance(network, Lfeifasr):
        if tile:
            raise LfrtError("view synthesis takes whole lines of pixels, so it has no tile size; leave out --tile")
        return ModelInfo(AngularTask(network.config.neighbours, network.config.true_positions), parameters)
    task = SpatialTask(network.config.grid, network.config.scale, tile or DEFAULT_TILE)
    if min(task.tile) < 1 or task.input_shape[1] * task.input_shape[2] > MAX_TILE_PIXELS:
        raise LfrtError(
            f"a tile of {pair_text(task.tile)} in {pair_text(task.grid)} views is outside 1 to "
            f"{MAX_TILE_PIXELS:,} pixels; choose a smaller one, since lfrt covers any view with tiles"
        )
    return ModelInfo(task, parameters)
