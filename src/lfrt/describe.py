"""What the runtime needs to know of a PyTorch network."""

import math

from lfrt.errors import LfrtError
from lfrt.lightfield.layout import pair_text
from lfrt.models import Lfeifasr, Network
from lfrt.models.user_network import UserNetwork
from lfrt.runtime.choices import DEFAULT_TILE
from lfrt.runtime.model_file import ModelInfo
from lfrt.runtime.tasks import AngularTask, SpatialTask

MAX_TILE_PIXELS = 2**18  # over all its views; checking such a tile of the paper's network takes several GB


def describe(network: Network | UserNetwork, tile: tuple[int, int] | None = None) -> ModelInfo:
    parameters = sum(parameter.numel() for parameter in network.parameters())
    if isinstance(network, Lfeifasr):
        if tile:
            raise LfrtError("view synthesis takes whole lines of pixels, so it has no tile size; leave out --tile")
        return ModelInfo(AngularTask(network.config.neighbours, network.config.true_positions), parameters)
    tile, grid = tile or DEFAULT_TILE, network.grid if isinstance(network, UserNetwork) else network.config.grid
    if min(tile) < 1 or math.prod((*grid, *tile)) > MAX_TILE_PIXELS:
        raise LfrtError(
            f"a tile of {pair_text(tile)} in {pair_text(grid)} views is outside 1 to "
            f"{MAX_TILE_PIXELS:,} pixels; choose a smaller one, since lfrt covers any view with tiles"
        )
    scale = network.scale(tile) if isinstance(network, UserNetwork) else network.config.scale
    return ModelInfo(SpatialTask(grid, scale, tile), parameters)
