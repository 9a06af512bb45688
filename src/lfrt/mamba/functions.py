"""The functions of mamba-ssm and causal-conv1d, with their arguments. Tensors are (batch, channels, length)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lfrt.errors import LfrtError
from lfrt.kernels.scan_order import ScanOrder
from lfrt.kernels.scan_torch import selective_scan


def selective_scan_fn(
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    delta_bias: Tensor | None = None,
    delta_softplus: bool = False,
    return_last_state: bool = False,
) -> Any:
    """B and C are (batch, states, length) or (batch, groups, states, length). Step sizes may not be negative."""
    y = _gated(wide_scan(u, delta, A, B, C, D, delta_bias, delta_softplus), z).to(u.dtype)
    if not return_last_state:
        return y
    steps = delta.float() if delta_bias is None else delta.float() + delta_bias[:, None]
    steps = functional.softplus(steps) if delta_softplus else steps
    still_to_come = functional.pad(steps[..., 1:], (0, 1)).flip(-1).cumsum(-1).flip(-1)
    b = _by_group(B, u.shape[1])
    return y, ((A[..., None] * still_to_come[:, :, None]).exp() * (steps * u)[:, :, None] * b).sum(-1)


def wide_scan(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None, bias: Tensor | None, softplus: bool
) -> Tensor:
    """The scan alone, left in float32."""
    if A.is_complex():
        raise LfrtError("the scan's A is complex, which lfrt does not support; only a real A can be scanned")
    if min(B.ndim, C.ndim) < 3:
        raise LfrtError("the scan's B or C is the same at every step, which lfrt does not support; both must vary")
    channels, length = u.shape[1:]
    zeros = torch.zeros(channels, dtype=A.dtype, device=A.device)
    bias, D = zeros if bias is None else bias, zeros if D is None else D
    if not softplus:
        delta, bias = _inverse_softplus(delta + bias[:, None]), zeros
    if delta.shape[1] != channels:  # VMamba lets neighbouring channels share a step size
        delta, bias = (
            each.repeat_interleave(channels // delta.shape[1], axis) for each, axis in ((delta, 1), (bias, 0))
        )
    groups = max(1 if each.ndim == 3 else each.shape[1] for each in (B, C))
    bc = torch.cat([_by_group(B, groups), _by_group(C, groups)], dim=2).permute(0, 3, 1, 2)
    x, dt, size = u.mT, delta.mT.unsqueeze(2), channels // groups
    outputs = []
    for group in range(groups):
        own = slice(group * size, (group + 1) * size)
        weights = (torch.ones_like(zeros[None, None, own]), bias[None, own], A[own].T[None], D[None, own])
        outputs.append(
            selective_scan(x[..., own], dt[..., own], bc[:, :, group : group + 1], *weights, _in_order(length))
        )
    return (torch.cat(outputs, dim=2) if groups > 1 else outputs[0]).mT


def causal_conv1d_fn(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    seq_idx: Tensor | None = None,
    initial_states: Tensor | None = None,
    return_final_states: bool = False,
    final_states_out: Tensor | None = None,
    activation: str | None = None,
) -> Tensor:
    if isinstance(seq_idx, str):  # the first releases took the activation in this place
        seq_idx, activation = None, seq_idx
    if seq_idx is not None or initial_states is not None or return_final_states:
        raise LfrtError("causal_conv1d with seq_idx, initial_states or final states is not supported")
    padded = functional.pad(x, (weight.shape[-1] - 1, 0))
    y = functional.conv1d(padded, weight.unsqueeze(1), bias, groups=len(weight))
    return functional.silu(y) if activation else y


def mamba_inner_fn_no_out_proj(
    xz: Tensor,
    conv1d_weight: Tensor,
    conv1d_bias: Tensor | None,
    x_proj_weight: Tensor,
    delta_proj_weight: Tensor,
    A: Tensor,
    B: Tensor | None = None,
    C: Tensor | None = None,
    D: Tensor | None = None,
    delta_bias: Tensor | None = None,
    B_proj_bias: Tensor | None = None,
    C_proj_bias: Tensor | None = None,
    delta_softplus: bool = True,
    checkpoint_lvl: int = 1,
    **newer_options: Any,
) -> Tensor:
    if unsupported := [name for name, value in newer_options.items() if isinstance(value, Tensor)]:
        raise LfrtError(f"mamba_inner_fn with {unsupported[0]} is not supported")
    x, z = xz.chunk(2, dim=1)
    x = causal_conv1d_fn(x, conv1d_weight.squeeze(1), conv1d_bias, activation="silu")
    rank, states = delta_proj_weight.shape[1], A.shape[1]
    delta = functional.linear(functional.linear(x.mT, x_proj_weight[:rank]), delta_proj_weight).mT
    B = functional.linear(x.mT, x_proj_weight[rank : rank + states], B_proj_bias).mT if B is None else B
    C = functional.linear(x.mT, x_proj_weight[-states:], C_proj_bias).mT if C is None else C
    y: Tensor = selective_scan_fn(x, delta, A, B, C, D, z, delta_bias, delta_softplus)
    return y


def mamba_inner_fn(
    xz: Tensor,
    conv1d_weight: Tensor,
    conv1d_bias: Tensor | None,
    x_proj_weight: Tensor,
    delta_proj_weight: Tensor,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    *others: Any,
    **options: Any,
) -> Tensor:
    """Returns (batch, length, channels)."""
    y = mamba_inner_fn_no_out_proj(xz, conv1d_weight, conv1d_bias, x_proj_weight, delta_proj_weight, *others, **options)
    return functional.linear(y.mT, out_proj_weight, out_proj_bias)


def _gated(y: Tensor, z: Tensor | None) -> Tensor:
    return y if z is None else y * functional.silu(z)


def _by_group(values: Tensor, groups: int) -> Tensor:
    grouped = values.unsqueeze(1) if values.ndim == 3 else values
    return grouped if grouped.shape[1] == groups else grouped.repeat_interleave(groups // grouped.shape[1], dim=1)


def _in_order(length: int) -> ScanOrder:
    return ScanOrder.parse(["uvhw"], (1, 1, 1, length))


def _inverse_softplus(steps: Tensor) -> Tensor:
    """The kernels always apply softplus. A negative step gives NaN."""
    steps = torch.where(steps == 0, 1e-30, steps.float())
    return (steps + torch.log(-torch.expm1(-steps))).clamp(min=-80)
