"""Adam, or Muon for the hidden layers' matrices with Adam for the rest."""

from typing import Any

import torch
from torch import nn

_ADAM_BESIDE_MUON = 2  # times Muon's learning rate


class Optimiser:
    def __init__(self, network: nn.Module, muon: bool) -> None:
        self._network = network
        layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d)]
        # Muon takes only 2-D tensors, so it gets views that share the weights' memory.
        self._matrices = {
            layer.weight: layer.weight.detach().flatten(1)
            for layer in layers
            if muon and min(layer.weight.shape[:2]) > 3
        }
        others = [parameter for parameter in network.parameters() if parameter not in self._matrices]
        adam = torch.optim.Adam(others, betas=(0.9, 0.99 if muon else 0.999), fused=True)
        self._parts: list[tuple[torch.optim.Optimizer, float]] = [(adam, _ADAM_BESIDE_MUON if muon else 1)]
        if muon:
            matrices = list(self._matrices.values())
            self._parts.append((torch.optim.Muon(matrices, weight_decay=0.02, adjust_lr_fn="match_rms_adamw"), 1))

    def step(self, learning_rate: float) -> None:
        for weight, matrix in self._matrices.items():
            assert weight.grad is not None
            matrix.grad = weight.grad.flatten(1)
        for part, factor in self._parts:
            part.param_groups[0]["lr"] = learning_rate * factor
            part.step()
        self._network.zero_grad()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part, _ in self._parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for (part, _), state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)
