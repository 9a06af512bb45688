"""The ways to scan in PyTorch without lfrt's kernels. Each takes the operands of `selective_scan`."""

import math
from functools import cache
from unittest import mock

import numpy as np
import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from lfrt.kernels.scan_order import token_table

_CHUNK = 160


def with_scan(scan):
    """A context in which RASLF uses it."""
    return mock.patch("lfrt.models.blocks.selective_scan", scan)


@cache
def _tables(order, device):
    """Indices for (paths, tokens): into the tokens, back out of them, and the path."""
    table = torch.tensor(token_table(order), device=device).long()
    return table, table.argsort(), torch.arange(len(table), device=device)[:, None]


def with_reordering(mamba_scan):
    """Around a function with the arguments of mamba-ssm's, which needs each path's tokens in order and last."""

    def scan(x, dt, bc, weight, bias, a, d, order):
        table, inverse, path = _tables(order, x.device)

        def by_sequence(values):  # (batch, paths, tokens, k) to (sequences, paths, k, length)
            return values.unflatten(2, (-1, order.length)).permute(0, 2, 1, 4, 3).flatten(0, 1).contiguous()

        u, delta = (by_sequence(each).flatten(1, 2) for each in (x[:, table], dt[:, table, path] @ weight.to(x.dtype)))
        b, c = map(by_sequence, bc[:, table, path].chunk(2, dim=-1))
        a, d, bias = (each.flatten(0, 1).float().contiguous() for each in (a.mT, d, bias))
        y = mamba_scan(u, delta, a, b, c, d, None, bias, True).view(len(x), -1, order.paths, x.shape[2], order.length)
        return y.permute(0, 2, 1, 4, 3).flatten(2, 3)[:, path, inverse].sum(1)

    return scan


def _advance(state, delta, drive, b, a):
    return torch.addcmul(drive * b, (delta * a).exp_(), state)


def _advance_and_read(state, delta, drive, b, c, a):
    state = _advance(state, delta, drive, b, a)
    return state, (state * c).sum(-2)


def chunked(prepare=lambda step: step):
    """A long sequence's chunks are scanned side by side, twice, so that each step is wide.

    `prepare` gets each of the two step functions, and may compile it.
    """
    advance, advance_and_read = prepare(_advance), prepare(_advance_and_read)

    def scan(x, dt, bc, weight, bias, a, d, order):
        table, inverse, path = _tables(order, x.device)
        steps = order.length if order.length < _CHUNK**2 else math.gcd(order.length, _CHUNK)

        def by_step(values):  # (batch, paths, tokens, k) to (steps, batch, paths, chunks, k)
            return values.unflatten(2, (-1, steps)).movedim(3, 0).contiguous()

        delta = by_step(functional.softplus(dt[:, table, path] @ weight + bias[:, None])).unsqueeze(-2)
        drive, (b, c) = delta * by_step(x[:, table]).unsqueeze(-2), by_step(bc[:, table, path])[..., None].chunk(2, -2)
        a = a[:, None].contiguous()
        state = x.new_zeros(*delta.shape[1:4], *a.shape[2:])
        if (chunks := order.length // steps) > 1:
            for step in range(steps):
                state = advance(state, delta[step], drive[step], b[step], a)
            ends, decays = (each.unflatten(2, (-1, chunks)) for each in (state, (delta.sum(0) * a).exp()))
            starts = [torch.zeros_like(ends[:, :, :, 0])]
            for chunk in range(chunks - 1):
                starts.append(torch.addcmul(ends[:, :, :, chunk], decays[:, :, :, chunk], starts[-1]))
            state = torch.stack(starts, 3).flatten(2, 3)
        outputs = []
        for step in range(steps):
            state, output = advance_and_read(state, delta[step], drive[step], b[step], c[step], a)
            outputs.append(output)
        return torch.stack(outputs, 3).flatten(2, 3)[:, path, inverse].sum(1) + x * d.sum(0)

    return scan


class KeptConstants(TorchFunctionMode):
    """Uploads each NumPy constant once, since a CUDA graph cannot capture such a copy."""

    def __init__(self):
        super().__init__()
        self._tensors = {}

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function not in (torch.tensor, torch.Tensor.new_tensor) or not isinstance(args[-1], np.ndarray):
            return function(*args, **(kwargs or {}))
        if (key := (args[-1].shape, args[-1].tobytes())) not in self._tensors:
            self._tensors[key] = function(*args, **(kwargs or {}))
        return self._tensors[key]
