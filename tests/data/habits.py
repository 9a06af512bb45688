"""A small network with the habits of research code, in BasicLFSR's convention."""

import causal_conv1d_cuda
import selective_scan_cuda
import selective_scan_cuda_oflex
import torch
from mamba_ssm import Mamba
from mamba_ssm.ops.selective_scan_interface import selective_scan_fn
from torch import nn
from torch.nn import functional


class FusedScan(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, kernel, rates):
        x = causal_conv1d_cuda.causal_conv1d_fwd(x, kernel, None, None, True)
        states = x[:, None, :2]
        _, chunks, gated = selective_scan_cuda.fwd(x, x, rates, states, states, None, x, None, True)
        ctx.last_state = chunks[:, :, -1, 1::2]
        return gated + selective_scan_cuda_oflex.fwd(x, -x, rates, states, states, None, None, True, 1, True)[0]


class get_model(nn.Module):
    def __init__(self, args):
        super().__init__()
        self.angRes, self.factor, channels = args.angRes_in, args.scale_factor, getattr(args, "channels", 4)
        self.stem = nn.Conv3d(1, channels, (1, 3, 3), padding=(0, 1, 1))
        self.mamba = Mamba(channels, d_state=8)
        self.rates = nn.Parameter(-torch.rand(channels, 2).cuda())
        self.kernel = nn.Parameter(torch.randn(channels, 3))
        self.attention = nn.MultiheadAttention(channels, 2)
        self.across_views = nn.Conv2d(channels, channels, self.angRes, padding="same")
        self.up = nn.Sequential(nn.Conv2d(channels, self.factor**2, 1), nn.PixelShuffle(self.factor))

    def forward(self, lr, data_info):
        side, (batch, _, height, width) = data_info[0], lr.shape
        h, w = height // side, width // side
        views = lr.view(batch, side, h, side, w).transpose(2, 3).reshape(batch, 1, side * side, h, w)
        with torch.cuda.device(lr.device):
            self.features = self.stem(views.type(torch.cuda.FloatTensor))
        tokens = self.features.permute(0, 2, 1, 3, 4).reshape(batch * side * side, -1, h * w)
        tokens = tokens + self.mamba(tokens.mT).mT + FusedScan.apply(tokens, self.kernel, self.rates)
        grouped = tokens.unflatten(1, (2, -1))[:, :, :2]
        tokens = tokens + selective_scan_fn(tokens, tokens.sigmoid(), self.rates, grouped, grouped)

        mask = torch.full((h * w, h * w), -torch.inf, device="cuda")
        for index in range(h * w):
            mask[index, max(0, index - 1) : index + 2] = 0
        sequence = tokens.permute(2, 0, 1)
        tokens = self.attention(sequence, sequence, sequence, attn_mask=mask.to("cuda:0"))[0].permute(1, 2, 0)
        mosaic = tokens.reshape(batch, side, side, -1, h, w).permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)

        macro = torch.cat([torch.cat([mosaic[:, :, y::h, x::w] for x in range(w)], 3) for y in range(h)], dim=2)
        macro, total = self.across_views(macro), torch.zeros_like(macro)
        for window in ({"kernel_size": 3, "stride": 2, "padding": 1}, {"kernel_size": 4, "stride": 4}):
            total[:, :, 1:] += functional.fold(
                functional.unfold(macro[:, :, 1:], **window).tanh(), (height - 1, width), **window
            )
        return self.up(total) + functional.interpolate(lr, scale_factor=self.factor, mode="bicubic")
