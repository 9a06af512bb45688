"""LFEIFASR: new views from epipolar-plane images (EPIs). Attribute names are upstream's keys."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from lfrt.lightfield.view_positions import EPI_VIEWS
from lfrt.models.config import LfeifasrConfig
from lfrt.models.settings import store_settings

_CONTRAST = 8  # with the linear skip, differences between views are scaled to about unit size


class Lfeifasr(nn.Module):
    """Strips (B, 3 views, lines + 2m, W, RGB) and coordinates (Q,) in -1..1 give (B, Q, lines, W, RGB).

    The views lie in a row, so each line of the strip is one EPI, and m lines on either side are its
    neighbours. For a column of views, transpose the images.
    """

    def __init__(self, config: LfeifasrConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config)
        widths = (9 * config.channels + 2, *config.decoder, 3)
        layers = [part for pair in itertools.pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
        self.imnet = nn.ModuleDict({"layers": nn.Sequential(*layers[:-1])})
        store_settings(self, {name: True for name in ("true_positions", "linear_skip") if getattr(config, name)})

    def forward(self, strips: Tensor, coordinates: Tensor) -> Tensor:
        batch, _, height, width, _ = strips.shape
        margin = self.config.neighbours
        lines = height - 2 * margin
        features = self.encoder((strips - 0.5) * _CONTRAST if self.config.linear_skip else strips)
        views = self._decode(features, coordinates).reshape(batch, lines, -1, width, 3).transpose(1, 2)
        if not self.config.linear_skip:
            return views
        places = torch.arange(-1, 2, dtype=strips.dtype, device=strips.device)
        weights = (1 - (coordinates[:, None] - places).abs()).relu()
        with torch.autocast(strips.device.type, enabled=False):
            skip = weights @ strips[:, :, margin : margin + lines].flatten(2)
        return skip.reshape(views.shape) + views / _CONTRAST

    def _decode(self, features: Tensor, coordinates: Tensor) -> Tensor:
        """(EPIs, Q, W, RGB), each from its nearest input view's features and its offset from them."""
        first, *later = self.imnet["layers"].children()
        weight, bias = first.get_parameter("weight"), first.get_parameter("bias")
        # Unfolding 3x3 and then the first layer is one convolution, done once for each input view.
        kernel = weight[:, :-2].reshape(-1, self.config.channels, 3, 3)
        hidden = functional.conv2d(features, kernel, bias, padding=1).permute(0, 2, 3, 1)
        # In cells, of which the three views are 0, 1 and 2. The spatial offset is always zero.
        place = coordinates * (1 if self.config.true_positions else EPI_VIEWS / 2) + 1
        nearest = (place + 0.5).floor().clamp(0, EPI_VIEWS - 1)
        offset = (2 * (place - nearest))[:, None, None] * weight[:, -2]
        result = hidden.index_select(1, nearest.long()) + offset.to(hidden.dtype)
        for layer in later:
            result = layer(result)
        return result


class Encoder(nn.Module):
    """Strips to features, (B * lines, C, 3 views, W)."""

    def __init__(self, config: LfeifasrConfig) -> None:
        super().__init__()
        channels, self.margin = config.channels, config.neighbours
        self.SFENet1 = nn.Conv2d(3, channels, (3, 9), padding=(1, 4))
        # Upstream strides this over a stack of each EPI's neighbours: the same as sliding it over each view.
        self.skip_conv = nn.Conv2d(3, channels, (2 * self.margin + 1, 5), padding=(0, 2)) if self.margin else None
        self.SFENet2 = nn.Conv2d(channels, channels, 3, padding=1)
        self.RDBs = nn.ModuleList(EpiBlock(config) for _ in range(config.blocks))
        self.GFF = nn.Sequential(
            nn.Conv2d(config.blocks * channels, channels, 1), nn.Conv2d(channels, channels, 3, padding=1)
        )

    def forward(self, strips: Tensor) -> Tensor:
        batch, _, height, width, _ = strips.shape
        lines = height - 2 * self.margin

        def as_epis(views: Tensor) -> Tensor:
            return views.transpose(1, 2).reshape(batch * lines, EPI_VIEWS, width, -1).permute(0, 3, 1, 2)

        shallow: Tensor = self.SFENet1(as_epis(strips[:, :, self.margin : self.margin + lines]))
        if self.skip_conv is not None:
            spatial = self.skip_conv(strips.flatten(0, 1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            shallow = shallow + as_epis(spatial.reshape(batch, EPI_VIEWS, lines, width, -1))
        features, stages = self.SFENet2(shallow), []
        for block in self.RDBs:
            stages.append(features := block(features))
        fused: Tensor = self.GFF(torch.cat(stages, dim=1))
        return fused + shallow


class EpiBlock(nn.Module):
    def __init__(self, config: LfeifasrConfig) -> None:
        super().__init__()
        widths = [config.channels + index * config.growth for index in range(config.convolutions + 1)]
        self.convs = nn.Sequential(*(EpiConv(width, config.growth) for width in widths[:-1]))
        self.LFF = nn.Conv2d(widths[-1], config.channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        fused: Tensor = self.LFF(self.convs(features))
        return fused + features


class EpiConv(nn.Module):
    """One branch across the views and one along the line; their mix is appended to the input."""

    def __init__(self, inputs: int, growth: int) -> None:
        super().__init__()
        self.conv_1 = nn.Sequential(nn.Conv2d(inputs, EPI_VIEWS * growth, (EPI_VIEWS, 1)), nn.ReLU())
        self.conv_2 = nn.Sequential(nn.Conv2d(inputs, growth, (1, 7), padding=(0, 3)), nn.ReLU())
        self.conv = nn.Conv2d(growth, growth, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        along = self.conv_2(features)
        return torch.cat([features, self.conv(along + self.conv_1(features).reshape(along.shape))], dim=1)
