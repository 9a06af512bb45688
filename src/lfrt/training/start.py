"""The network that a run starts from."""

from pathlib import Path

import torch

from lfrt.errors import LfrtError
from lfrt.models import Network, Raslf, RaslfConfig, create, first_paths, load_checkpoint
from lfrt.models.adapt import pruned, with_grid, with_scale
from lfrt.models.blocks import ScanMixer
from lfrt.models.config import PRESETS, RASLF_PATHS
from lfrt.training.recipes import Recipe


def fresh_network(preset: str, recipe: Recipe) -> Network:
    network = create(preset, **({"paths": RASLF_PATHS} if recipe.stages[0].all_paths else {}))
    if isinstance(network, Raslf) and network.config.averaging_scans:
        _prepare_for_a_short_run(network)
    return network


def fine_tuned_network(preset: str, checkpoint: Path) -> Network:
    """The checkpoint's own layers, for the preset's scale and at most its grid."""
    network, wanted = load_checkpoint(checkpoint), PRESETS[preset]
    if type(network.config) is not type(wanted):
        raise LfrtError(f"{checkpoint} holds a {type(network).__name__}, which {preset} does not train")
    if isinstance(network, Raslf) and isinstance(wanted, RaslfConfig):
        own = network.config.grid
        network = with_grid(network, (min(own[0], wanted.grid[0]), min(own[1], wanted.grid[1])))
        if network.config.scale != wanted.scale:
            network = with_scale(network, wanted.scale)
            _start_near_the_skip(network)
    return network


def after_pre_training(network: Network, preset: str) -> Network:
    """Pruned to the preset's paths, if it still has more."""
    wanted = PRESETS[preset]
    if isinstance(network, Raslf) and isinstance(wanted, RaslfConfig):
        counts = tuple(map(len, wanted.paths))
        if network.config.paths == RASLF_PATHS and wanted.paths == first_paths(counts):
            return pruned(network, counts)
    return network


@torch.no_grad()
def _start_near_the_skip(network: Raslf) -> None:
    network.get_parameter("upsampling.3.weight").mul_(0.1)


@torch.no_grad()
def _prepare_for_a_short_run(network: Raslf) -> None:
    _start_near_the_skip(network)
    # The first layer starts out seeing contrast more than brightness.
    first = network.get_parameter("conv_init0.0.weight")
    brightness = first.mean(dim=(-2, -1), keepdim=True)
    first.copy_(8 * (first - brightness) + 0.3 * brightness)
    for mixer in (module for module in network.modules() if isinstance(module, ScanMixer)):
        mixer.in_proj.weight[mixer.out_proj.in_features :, 0] = 1.3  # gates start open
