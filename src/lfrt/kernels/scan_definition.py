"""The selective scan, step by step in PyTorch: the definition that the kernels follow."""

import torch
from torch import Tensor

from lfrt.kernels.scan_order import ScanOrder, token_table


def scan_by_definition(
    x: Tensor,
    dt: Tensor,
    bc: Tensor,
    dt_weight: Tensor,
    dt_bias: Tensor,
    a: Tensor,
    d: Tensor,
    order: ScanOrder,
) -> Tensor:
    """The sum over all paths, (batch, tokens, channels), in the operands' own precision."""
    project = torch.matmul if dt.shape[3] == dt_weight.shape[1] else torch.mul
    y = x * d.sum(0)
    for path, visits in enumerate(torch.tensor(token_table(order), dtype=torch.long, device=x.device)):
        state = torch.zeros_like(a[path])
        outputs = []
        for tokens in visits.view(-1, order.length).T:  # one step of every sequence
            before_softplus = project(dt[:, tokens, path], dt_weight[path]) + dt_bias[path]
            delta = torch.logaddexp(before_softplus, x.new_zeros(())).unsqueeze(-2)
            b, c = bc[:, tokens, path].unsqueeze(-1).chunk(2, dim=-2)
            state = torch.exp(delta * a[path]) * state + delta * b * x[:, tokens].unsqueeze(-2)
            outputs.append((c * state).sum(-2))
        y = y.index_add(1, visits, torch.stack(outputs, dim=2).flatten(1, 2))
    return y
