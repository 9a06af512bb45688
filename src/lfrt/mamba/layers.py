"""mamba-ssm's layers, with its parameter names, so that its checkpoints load."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from lfrt.errors import LfrtError
from lfrt.mamba.functions import mamba_inner_fn


class Mamba(nn.Module):
    """(batch, length, d_model) in and out."""

    def __init__(
        self,
        d_model: int,
        d_state: int = 16,
        d_conv: int = 4,
        expand: float = 2,
        dt_rank: int | str = "auto",
        dt_min: float = 0.001,
        dt_max: float = 0.1,
        dt_init: str = "random",
        dt_scale: float = 1.0,
        dt_init_floor: float = 1e-4,
        conv_bias: bool = True,
        bias: bool = False,
        use_fast_path: bool = True,
        layer_idx: int | None = None,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.d_model, self.d_state, self.d_conv, self.layer_idx = d_model, d_state, d_conv, layer_idx
        self.d_inner = inner = int(expand * d_model)
        self.dt_rank = rank = math.ceil(d_model / 16) if dt_rank == "auto" else int(dt_rank)
        self.in_proj = nn.Linear(d_model, 2 * inner, bias=bias)
        self.conv1d = nn.Conv1d(inner, inner, d_conv, padding=d_conv - 1, groups=inner, bias=conv_bias)
        self.x_proj = nn.Linear(inner, rank + 2 * d_state, bias=False)
        self.dt_proj = nn.Linear(rank, inner)
        self.out_proj = nn.Linear(inner, d_model, bias=bias)
        bound = dt_scale / math.sqrt(rank)
        nn.init.uniform_(self.dt_proj.weight, bound if dt_init == "constant" else -bound, bound)
        self.dt_proj.bias = nn.Parameter(step_size_bias((inner,), dt_min, dt_max, dt_init_floor))
        self.to(device=device, dtype=dtype)
        self.A_log = nn.Parameter(log_decay_rates(inner, d_state).to(device))
        self.D = nn.Parameter(torch.ones(inner, device=device))

    def forward(self, hidden_states: Tensor, inference_params: Any = None) -> Tensor:
        if inference_params is not None:
            raise LfrtError("Mamba's inference_params, for decoding token by token, are not supported")
        weights = (self.conv1d.weight, self.conv1d.bias, self.x_proj.weight, self.dt_proj.weight)
        return mamba_inner_fn(
            self.in_proj(hidden_states).mT,
            *weights,
            self.out_proj.weight,
            self.out_proj.bias,
            -self.A_log.float().exp(),
            D=self.D.float(),
            delta_bias=self.dt_proj.bias.float(),
        )


class RMSNorm(nn.Module):
    def __init__(
        self, hidden_size: int, eps: float = 1e-5, dropout_p: float = 0, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.eps, self.bias = eps, None
        self.weight = nn.Parameter(torch.ones(hidden_size, device=device, dtype=dtype))

    def forward(
        self, x: Tensor, residual: Tensor | None = None, prenorm: bool = False, residual_in_fp32: bool = False
    ) -> Any:
        summed = x if residual is None else x + residual
        normed = summed * (summed.square().mean(-1, keepdim=True) + self.eps).rsqrt() * self.weight
        return (normed, summed) if prenorm else normed


def step_size_bias(shape: tuple[int, ...], low: float = 0.001, high: float = 0.1, floor: float = 0) -> Tensor:
    """Its softplus is log-uniform."""
    return torch.empty(shape).uniform_(math.log(low), math.log(high)).exp().clamp(min=floor).expm1().log()


def log_decay_rates(channels: int, states: int) -> Tensor:
    """For A = -1, -2, ... in every channel."""
    return torch.arange(1.0, states + 1).log().repeat(channels, 1)
