"""From a state dict's names and shapes to the network that it belongs to."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from lfrt.errors import LfrtError
from lfrt.lightfield.layout import pair_text
from lfrt.models.blocks import mixer_name
from lfrt.models.config import RaslfConfig, implied_layout
from lfrt.models.raslf import Raslf

_TRAINING_ONLY = {"mask_token"}


def recognise(tensors: Mapping[str, Tensor]) -> Raslf:
    """The network with these weights, in evaluation mode. Every tensor must fit."""
    tensors = {key: tensor for key, tensor in tensors.items() if key not in _TRAINING_ONLY}
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        network = Raslf(_configuration(tensors))
    expected = network.state_dict()
    if "layout" not in expected:
        tensors.pop("layout", None)
    for key, wanted in expected.items():
        if key not in tensors:
            raise LfrtError(f"{key} is missing; expected a tensor of shape {tuple(wanted.shape)}")
        if tensors[key].shape != wanted.shape:
            raise LfrtError(f"{key} has shape {tuple(tensors[key].shape)}; expected {tuple(wanted.shape)}")
        if not tensors[key].isfinite().all():
            raise LfrtError(f"{key} holds NaN or infinity; use a checkpoint from before training diverged")
    if unknown := sorted(tensors.keys() - expected.keys()):
        raise LfrtError(f"{unknown[0]} is not part of RASLF or L2FMamba ({len(unknown)} such tensors in all)")
    network.load_state_dict(tensors)
    return network.eval()


def with_grid(network: Raslf, grid: tuple[int, int]) -> Raslf:
    """The same network for a smaller grid, with the embeddings of the central views."""
    rows, columns = own = network.config.grid
    if grid[0] > rows or grid[1] > columns:
        raise LfrtError(
            f"the checkpoint knows {pair_text(own)} views, so it cannot be made for {pair_text(grid)}; "
            "keep its grid, and lfrt covers a larger one with windows"
        )
    smaller = Raslf(replace(network.config, grid=grid))
    top, left = (rows - grid[0]) // 2, (columns - grid[1]) // 2
    embeddings = network.ang_embed.unflatten(2, own)[:, :, top : top + grid[0], left : left + grid[1]]
    weights = {**dict(network.named_parameters()), "ang_embed": embeddings.flatten(2, 3)}
    smaller.load_state_dict({**smaller.state_dict(), **weights})
    return smaller.eval()


def _configuration(tensors: Mapping[str, Tensor]) -> RaslfConfig:
    def shape(key: str, dimensions: int) -> torch.Size:
        if key not in tensors:
            raise LfrtError(f"{key} is missing, so this is not a RASLF or L2FMamba checkpoint")
        if tensors[key].ndim != dimensions or not tensors[key].numel():
            raise LfrtError(f"{key} has shape {tuple(tensors[key].shape)}; expected {dimensions} dimensions")
        return tensors[key].shape

    mixers = [f"layers.{position}.blocks.0.{mixer_name(position)}" for position in range(3)]
    channels = shape("conv_init0.0.weight", 5)[0]
    views = shape("ang_embed", 5)[2]
    is_l2fmamba = f"{mixers[0]}.conv2d.weight" in tensors
    layout = implied_layout(views, tuple(shape(f"{key}.x_proj_weight", 3)[0] for key in mixers), is_l2fmamba)
    if "layout" in tensors:
        try:
            stated = json.loads(bytes(tensors["layout"].to(torch.uint8).tolist()))
            layout = {"grid": tuple(stated["grid"]), "paths": tuple(map(tuple, stated["paths"]))}
        except (KeyError, TypeError, ValueError) as error:
            raise LfrtError(
                "the tensor 'layout' is damaged; it should hold the grid and scan orders"
            ) from error
    layers = {key.split(".")[1] for key in tensors if key.startswith("layers.")}
    return RaslfConfig(
        scale=max(1, round(math.sqrt(shape("upsampling.0.weight", 4)[0] / channels))),
        channels=channels,
        groups=math.ceil(len(layers) / 3),
        states=shape(f"{mixers[0]}.A_logs", 2)[1],
        scan_expansion=max(1, round(shape(f"{mixers[0]}.out_norm.weight", 1)[0] / channels)),
        mlp_expansion=max(1, round(shape("layers.0.blocks.0.mlp.fc1.weight", 2)[0] / channels)),
        conv_before_sai_scan=is_l2fmamba,
        aggregation="dual_anchor" if "daa.spatial" in tensors else "concatenate",
        **layout,
    )
