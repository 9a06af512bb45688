"""Makes one RASLF from another, keeping all the weights that still apply."""

from dataclasses import replace

from lfrt.errors import LfrtError
from lfrt.lightfield.layout import pair_text
from lfrt.models.blocks import ScanMixer
from lfrt.models.config import first_paths
from lfrt.models.raslf import Raslf


def with_grid(network: Raslf, grid: tuple[int, int]) -> Raslf:
    """For fewer views, which take the embeddings of the central ones."""
    own = network.config.grid
    if grid[0] > own[0] or grid[1] > own[1]:
        raise LfrtError(
            f"the checkpoint knows {pair_text(own)} views, so it cannot be made for {pair_text(grid)}; "
            "keep its grid, and lfrt covers a larger one with windows"
        )
    smaller = Raslf(replace(network.config, grid=grid))
    weights = {**dict(network.named_parameters()), "ang_embed": network.view_embeddings(grid)}
    smaller.load_state_dict({**smaller.state_dict(), **weights})
    smaller.fix_weights()
    return smaller.eval()


def with_scale(network: Raslf, scale: int) -> Raslf:
    """With an untrained upsampler, to be fine-tuned."""
    rescaled = Raslf(replace(network.config, scale=scale))
    weights = {key: value for key, value in network.named_parameters() if not key.startswith("upsampling.")}
    rescaled.load_state_dict({**rescaled.state_dict(), **weights})
    return rescaled


def pruned(network: Raslf, counts: tuple[int, ...]) -> Raslf:
    """RAAS: keeps only the first few paths of each block."""
    sparse = Raslf(replace(network.config, paths=first_paths(counts, network.config.paths)))
    weights = {key: value.detach() for key, value in network.named_parameters()}
    for name, mixer in sparse.named_modules():
        if isinstance(mixer, ScanMixer):  # its own parameters are the per-path ones, stored path by path
            for key, parameter in mixer.named_parameters(name, recurse=False):
                weights[key] = weights[key][: len(parameter)]
    sparse.load_state_dict({**sparse.state_dict(), **weights})
    return sparse
