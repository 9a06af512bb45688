"""RASLF's scan block. Features are channels-last, (B*U*V, H, W, C); attribute names are upstream's keys."""

import itertools
import math
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from lfrt.kernels.scan_order import ScanOrder, sequence_length
from lfrt.kernels.scan_torch import selective_scan
from lfrt.mamba.layers import log_decay_rates, step_size_bias
from lfrt.models.config import RaslfConfig


def per_view(convolution: nn.Module, features: Tensor) -> Tensor:
    """Applies a channels-first layer to channels-last features."""
    result: Tensor = convolution(features.permute(0, 3, 1, 2))
    return result.permute(0, 2, 3, 1)


def depthwise(channels: int) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, 3, padding=1, groups=channels)


class ScanMixer(nn.Module):
    """Mamba's gated scan, along several paths through the light field."""

    def __init__(self, config: RaslfConfig, paths: tuple[str, ...], conv_before_scan: bool) -> None:
        super().__init__()
        self.paths = paths
        inner, rank, states = config.channels * config.scan_expansion, config.rank, config.states
        self.in_proj = nn.Linear(config.channels, 2 * inner, bias=False)
        self.conv2d = depthwise(inner) if conv_before_scan else None
        self.x_proj_weight = _uniform(inner**-0.5, len(paths), rank + 2 * states, inner)
        self.dt_projs_weight = _uniform(rank**-0.5, len(paths), inner, rank)
        self.dt_projs_bias = nn.Parameter(step_size_bias((len(paths), inner)))
        self.A_logs = nn.Parameter(log_decay_rates(len(paths) * inner, states))
        self.Ds = nn.Parameter(torch.ones(len(paths) * inner))
        self.out_norm = nn.LayerNorm(inner)
        self.out_proj = nn.Linear(inner, config.channels, bias=False)

    def forward(self, features: Tensor, grid: tuple[int, int]) -> Tensor:
        # Halving the weight, not the result, spares a copy of each half.
        inner = self.out_proj.in_features
        x, gate = (functional.linear(features, self.in_proj.weight[at : at + inner]) for at in (0, inner))
        if self.conv2d is not None:
            x = per_view(self.conv2d, x)
        height, width = x.shape[1:3]
        shape = (*grid, height, width)
        tokens = functional.silu(x).reshape(-1, math.prod(shape), inner)
        first, *others = (self._scan(tokens, paths, shape) for paths in self._paths_by_length(shape))
        y = sum(others, first).reshape(-1, height, width, inner)
        # The sum can pass float16's range, so it narrows only after its norm.
        weight, bias = self.out_norm.weight.to(y.dtype), self.out_norm.bias.to(y.dtype)
        y = functional.layer_norm(y, (inner,), weight, bias, self.out_norm.eps).to(gate.dtype)
        result: Tensor = self.out_proj(y * functional.silu(gate))
        return result

    def _paths_by_length(self, shape: tuple[int, ...]) -> list[slice]:
        """One slice, unless the paths' sequences differ in length, as isolated EPIs of oblong views do."""
        lengths = [sequence_length(path, shape) for path in self.paths]
        ends = list(itertools.accumulate(len(list(run)) for _, run in itertools.groupby(lengths)))
        return [slice(start, end) for start, end in itertools.pairwise([0, *ends])]

    def _scan(self, tokens: Tensor, paths: slice, shape: tuple[int, ...]) -> Tensor:
        count, inner, rank = self.dt_projs_weight.shape
        projection = self.x_proj_weight[paths]
        dt, bc = (
            functional.linear(tokens, part.flatten(0, 1)).reshape(-1, tokens.shape[1], *part.shape[:2])
            for part in (projection[:, :rank], projection[:, rank:])
        )
        a = -self.A_logs.view(count, inner, -1).mT.exp()
        weights = (self.dt_projs_weight.mT, self.dt_projs_bias, a, self.Ds.view(count, inner))
        dt_weight, dt_bias, a, d = (weight[paths] for weight in weights)
        return selective_scan(tokens, dt, bc, dt_weight, dt_bias, a, d, ScanOrder.parse(self.paths[paths], shape))


class ConvMlp(nn.Module):
    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(channels, hidden)
        self.dwconv = nn.ModuleDict({"dwconv": depthwise(hidden)})
        self.fc2 = nn.Linear(hidden, channels)

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.fc2(functional.gelu(per_view(self.dwconv["dwconv"], self.fc1(features))))
        return result


def mixer_name(position: int) -> str:
    """The key of the mixer in the block at this position of its group."""
    return "op_mac" if position else "op_sai"


class ScanBlock(nn.Module):
    def __init__(self, config: RaslfConfig, position: int) -> None:
        super().__init__()
        self.mixer_name = mixer_name(position)
        self.norm = nn.LayerNorm(config.channels)
        conv_before_scan = config.conv_before_sai_scan and position == 0
        self.add_module(self.mixer_name, ScanMixer(config, config.paths[position], conv_before_scan))
        self.ssm_skip_scale = nn.Parameter(torch.ones(config.channels))
        self.norm2 = nn.LayerNorm(config.channels)
        self.mlp = ConvMlp(config.channels, config.channels * config.mlp_expansion)
        self.mlp_skip_scale = nn.Parameter(torch.ones(config.channels))

    @property
    def mixer(self) -> ScanMixer:
        return cast(ScanMixer, self.get_submodule(self.mixer_name))

    def forward(self, features: Tensor, grid: tuple[int, int]) -> Tensor:
        features = self.ssm_skip_scale * features + self.mixer(self.norm(features), grid)
        result: Tensor = self.mlp_skip_scale * features + self.mlp(self.norm2(features))
        return result


def _uniform(bound: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
