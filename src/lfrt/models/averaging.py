"""Scans that average the views, for networks that must learn in minutes.

What one view adds to another lies in their small differences. A scan can isolate those only by
cancelling what the views share almost exactly, which gradient descent is very slow to find. So
these networks are given it: one state of each scan never decays, and a forward and a backward path
then sum to (the mean over the sequence) - (this view). The network's layers are RASLF's, unchanged.
"""

import math

import torch

from lfrt.kernels.scan_order import sequence_length
from lfrt.models.blocks import ScanBlock, ScanMixer
from lfrt.models.config import RaslfConfig

POSITION_CHANNELS = 6  # the last ones, which hold the view's row and column and no pixels
_CONSTANT = 16.0  # the scan's first channel: SiLU passes it unchanged, and FP16 holds it exactly
_REFERENCE_LEVEL = 0.1  # is added to it, so that the norm after the scan keeps the differences' size


@torch.no_grad()
def fix_averaging_weights(network: torch.nn.Module, config: RaslfConfig, grid: tuple[int, int]) -> None:
    """Sets the weights that are not learned. Some depend on the number of views in `grid`."""
    # Three phases for each axis: a code of constant sum and length, so a norm treats every view alike.
    embedding = network.get_parameter("ang_embed").view(-1, *config.grid).zero_()
    for axis, views in enumerate(config.grid):
        phases = 0.6 * (torch.arange(views) - (views - 1) // 2) + torch.arange(3)[:, None] * (2 * math.pi / 3)
        embedding[-POSITION_CHANNELS:][3 * axis : 3 * axis + 3] = 0.7 * phases.cos().unsqueeze(2 - axis)
    for stem_output in ("conv_init0.0.weight", "conv_init.4.weight"):
        network.get_parameter(stem_output)[-POSITION_CHANNELS:] = 0

    blocks = [module for module in network.modules() if isinstance(module, ScanBlock)]
    for block in blocks:
        block.norm.weight[0], block.norm.bias[0] = 0, 1
        _average(block.mixer, sequence_length(block.mixer.paths[0], (*grid, 1, 1)))
    blocks[0].mixer.in_proj.weight[: blocks[0].mixer.out_proj.in_features, -POSITION_CHANNELS:] = 0


def _average(mixer: ScanMixer, views: int) -> None:
    rank, states = mixer.dt_projs_weight.shape[2], mixer.A_logs.shape[1]
    mixer.in_proj.weight[0] = 0
    mixer.in_proj.weight[0, 0] = _CONSTANT
    mixer.x_proj_weight[:, :, 0] = mixer.x_proj_weight[:, :rank] = 0
    for first_state in (rank, rank + states):  # in B and in C, which both become 1
        mixer.x_proj_weight[:, first_state] = 0
        mixer.x_proj_weight[:, first_state, 0] = 1 / _CONSTANT
    mixer.dt_projs_weight.zero_()
    mixer.dt_projs_bias.fill_(math.log(math.expm1(1 / views)))
    mixer.A_logs[:, 0] = -12
    mixer.Ds.fill_(-(views + 1) / views / 2)  # both paths count this view
    mixer.Ds.view(2, -1)[:, 0] += _REFERENCE_LEVEL / _CONSTANT / 2
