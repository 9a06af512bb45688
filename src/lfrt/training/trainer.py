"""Trains a RASLF on freshly rendered patches."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from lfrt.lightfield.colour import luma
from lfrt.lightfield.layout import to_mosaic
from lfrt.lightfield.resize import resize
from lfrt.models import Raslf, save_checkpoint
from lfrt.training.scenes import render
from lfrt.training.textures import Floats, random_texture

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch: int = 2
    patch: int = 12  # small patches buy more steps
    final_patch: int = 32  # the last steps see the scan lengths of a real tile
    final_share: float = 0.04
    learning_rate: float = 3e-3
    textures: int = 300
    seed: int = 0
    save_every: int = 250


def train(network: Raslf, recipe: Recipe, checkpoint: Path) -> list[float]:
    """Minimises L1, saving to `checkpoint` as it goes. Returns each step's loss."""
    rng = np.random.default_rng(recipe.seed)
    textures = [_luma_texture(rng) for _ in range(recipe.textures)]
    optimiser = _MuonWithAdam(network)
    with torch.no_grad():  # start near the bicubic enlargement
        network.get_parameter("upsampling.3.weight").mul_(0.1)
    losses = []
    for step in range(1, recipe.steps + 1):
        remaining = 1 - (step - 1) / recipe.steps
        patch = recipe.patch if remaining > recipe.final_share else recipe.final_patch
        small, large = _batch(rng, textures, network, recipe.batch, patch)
        loss = (network(small) - large).abs().mean()
        loss.backward()
        optimiser.step(recipe.learning_rate * min(step / 50, remaining))
        losses.append(loss.item())
        if step % recipe.save_every == 0 or step == recipe.steps:
            save_checkpoint(network, checkpoint)
            log.info("step %d of %d: L1 %.5f", step, recipe.steps, np.mean(losses[-recipe.save_every :]))
    return losses


class _MuonWithAdam:
    """Muon for the hidden layers' matrices, where it needs far fewer steps than Adam; Adam for the rest."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        layers = (
            layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d)
        )
        # Muon takes only 2-D tensors, so it gets views that share the weights' memory.
        self.matrices = {
            layer.weight: layer.weight.detach().flatten(1)
            for layer in layers
            if min(layer.weight.shape[:2]) > 1
        }
        others = [parameter for parameter in network.parameters() if parameter not in self.matrices]
        self.optimisers = [
            torch.optim.Muon(list(self.matrices.values()), weight_decay=0.02, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam(others, betas=(0.9, 0.99), fused=True),
        ]

    def step(self, learning_rate: float) -> None:
        for weight, matrix in self.matrices.items():
            assert weight.grad is not None
            matrix.grad = weight.grad.flatten(1)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate
            optimiser.step()
        self.network.zero_grad()


def _luma_texture(rng: np.random.Generator) -> Floats:
    texture = random_texture(rng)
    return np.dstack([luma(texture[..., :3]), texture[..., 3]]).astype(np.float32)


def _batch(
    rng: np.random.Generator, textures: list[Floats], network: Raslf, count: int, patch: int
) -> tuple[Tensor, Tensor]:
    scale, margin = network.config.scale, 2  # a tile's edge pixels were shrunk from beyond its edge too
    size = (patch + 2 * margin) * scale
    large = np.stack([render(rng, textures, network.config.grid, (size, size)) for _ in range(count)])
    small = resize(large, 1 / scale)

    def cropped_mosaic(views: np.ndarray, rim: int) -> Tensor:
        return torch.tensor(
            to_mosaic(views[..., rim:-rim, rim:-rim, :])[:, None, ..., 0], dtype=torch.float32
        )

    return cropped_mosaic(small, margin), cropped_mosaic(large, margin * scale)
