"""RASLF, of which L2FMamba is a configuration."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lfrt.errors import LfrtError
from lfrt.lightfield.layout import pair_text
from lfrt.lightfield.resize import cubic_matrix
from lfrt.models.averaging import fix_averaging_weights
from lfrt.models.blocks import ScanBlock, per_view
from lfrt.models.config import RaslfConfig, implied_layout
from lfrt.models.settings import store_settings

SLOPE = 0.1


class Raslf(nn.Module):
    """A Y mosaic (B, 1, U*H, V*W) in; the same, `scale` times as large, out."""

    def __init__(self, config: RaslfConfig) -> None:
        super().__init__()
        self.config = config
        channels, groups = config.channels, config.groups
        self.conv_init0 = nn.Sequential(StemConv(1, channels))
        self.conv_init = nn.Sequential(
            *(layer for _ in range(3) for layer in (StemConv(channels, channels), nn.LeakyReLU(SLOPE)))
        )
        self.ang_embed = nn.Parameter(torch.zeros(1, channels, math.prod(config.grid), 1, 1))
        self.layers = nn.ModuleList(
            nn.ModuleDict({"blocks": nn.Sequential(ScanBlock(config, position))})
            for _ in range(groups)
            for position in range(3)
        )
        self.daa = DualAnchors(channels, groups) if config.aggregation == "dual_anchor" else None
        joined = (groups if self.daa is None else 2) * channels
        self.mla = nn.Sequential(nn.Conv2d(joined, channels, 3, padding=1, bias=False), nn.LeakyReLU(SLOPE))
        self.upsampling = Upsampler(channels, config.scale)

        implied = implied_layout(math.prod(config.grid), tuple(map(len, config.paths)), config.conv_before_sai_scan)
        store_settings(
            self, {name: getattr(config, name) for name in implied if getattr(config, name) != implied[name]}
        )
        self.fix_weights()

    def fix_weights(self, grid: tuple[int, int] | None = None) -> None:
        """Restores whatever is not learned, after a training step or for another grid."""
        if self.config.averaging_scans:
            fix_averaging_weights(self, self.config, grid or self.config.grid)

    def view_embeddings(self, grid: tuple[int, int]) -> Tensor:
        """Those of the central views."""
        own = self.config.grid
        top, left = (own[0] - grid[0]) // 2, (own[1] - grid[1]) // 2
        by_view = self.ang_embed.view(1, -1, *own, 1, 1)
        return by_view[:, :, top : top + grid[0], left : left + grid[1]].flatten(2, 3)

    def forward(self, mosaic: Tensor, grid: tuple[int, int] | None = None) -> Tensor:
        """`grid` may name fewer views than the network's own."""
        rows, columns = grid = grid or self.config.grid
        if mosaic.ndim != 4 or mosaic.shape[1] != 1 or mosaic.shape[2] % rows or mosaic.shape[3] % columns:
            raise LfrtError(
                f"got a tensor of shape {tuple(mosaic.shape)}; expected a mosaic of "
                f"{pair_text(grid)} views, (B, 1, {rows}*H, {columns}*W)"
            )
        height, width = mosaic.shape[2] // rows, mosaic.shape[3] // columns
        views = mosaic.reshape(-1, rows, height, columns, width).transpose(2, 3).reshape(-1, 1, height, width)
        with torch.autocast(mosaic.device.type, enabled=False):  # bfloat16 would round the pixels to 7 bits
            first = self.conv_init0(views).contiguous(memory_format=torch.channels_last)
        shallow = (self.conv_init(first) + first).permute(0, 2, 3, 1)

        per_sample = shallow.reshape(-1, rows * columns, *shallow.shape[1:])
        features = (per_sample + self.view_embeddings(grid).movedim(1, -1)).reshape(-1, *shallow.shape[1:])
        stages = []
        for index, layer in enumerate(self.layers):
            features = layer.get_submodule("blocks.0")(features, grid)
            if index % 3 == 2:
                stages.append(features)
        joined = torch.cat(stages if self.daa is None else self.daa(stages), dim=-1)
        features = per_view(self.mla, joined) + shallow

        channels = features.shape[-1]
        features = features.reshape(-1, columns, height, width * channels).transpose(1, 2)
        residual: Tensor = self.upsampling(features.reshape(-1, rows * height, columns * width, channels))
        return self._bicubic(mosaic, grid) + residual

    def _bicubic(self, mosaic: Tensor, grid: tuple[int, int]) -> Tensor:
        """PyTorch's bicubic of each view, as two products, since runtimes disagree on cubic Resize."""
        (rows, columns), scale = grid, self.config.scale
        height, width = mosaic.shape[2] // rows, mosaic.shape[3] // columns
        down, across = (mosaic.new_tensor(cubic_matrix(size, scale, "torch")) for size in (height, width))
        with torch.autocast(mosaic.device.type, enabled=False):
            wide = (mosaic.reshape(-1, width) @ across.T).reshape(-1, height, columns * width * scale)
            return (down @ wide).reshape(-1, 1, rows * height * scale, columns * width * scale)


class StemConv(nn.Conv3d):
    """A 2-D convolution of each view, stored as upstream's (1, 3, 3) kernel."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, (1, 3, 3), bias=False)

    def forward(self, input: Tensor) -> Tensor:
        return functional.conv2d(input, self.weight.squeeze(2), padding=1)


class DualAnchors(nn.Module):
    """DAA: the first and the last stage, each refined by a per-channel mix of the others."""

    def __init__(self, channels: int, groups: int) -> None:
        super().__init__()
        self.spatial = nn.Parameter(torch.full((groups - 1, channels), 1 / groups))
        self.geometric = nn.Parameter(torch.full((groups - 1, channels), 1 / groups))

    def forward(self, stages: list[Tensor]) -> list[Tensor]:
        anchors = ((stages[0], stages[1:], self.spatial), (stages[-1], stages[:-1], self.geometric))
        return [
            sum((weights[index] * stage for index, stage in enumerate(others)), anchor)
            for anchor, others, weights in anchors
        ]


class Upsampler(nn.ModuleDict):
    """A 1x1 convolution, pixel shuffle, LeakyReLU, and a 3x3 convolution over the whole mosaic.

    The last layer's nine taps are applied before the shuffle, which then moves 9 channels, not C.
    """

    def __init__(self, channels: int, scale: int) -> None:
        expand = nn.Conv2d(channels, channels * scale**2, 1, bias=False)
        super().__init__({"0": expand, "3": nn.Conv2d(channels, 1, 3, padding=1, bias=False)})
        self.scale = scale

    def forward(self, features: Tensor) -> Tensor:
        _, height, width, channels = features.shape
        scale = self.scale
        expand = self.get_parameter("0.weight").view(channels, scale**2, channels).transpose(0, 1)
        hidden = functional.leaky_relu(functional.linear(features, expand.flatten(0, 1)), SLOPE)
        taps = hidden.reshape(-1, channels) @ self.get_parameter("3.weight").view(channels, 9)
        height, width, taps = height * scale, width * scale, taps.reshape(-1, width, scale, scale * 9)
        planes = taps.transpose(1, 2).reshape(-1, height, width, 9).permute(0, 3, 1, 2)
        shifts = torch.tensor(np.eye(9).reshape(1, 9, 3, 3), dtype=planes.dtype, device=planes.device)
        return functional.conv2d(planes, shifts, padding=1)
