"""The selective scan's Triton kernels, on PyTorch tensors."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from lfrt.kernels.scan_operands import OPERANDS, checked_sizes
from lfrt.kernels.scan_order import ScanOrder, token_table
from lfrt.kernels.scan_plan import gradient_shapes, plan_backward, plan_forward
from lfrt.kernels.triton_jit import run_plan


def scan_forward(operands: Sequence[Tensor], order: ScanOrder, multiprocessors: int) -> Tensor:
    sizes = checked_sizes([operand.shape for operand in operands], order)
    y = operands[0].new_empty(operands[0].shape, dtype=torch.float32)
    run_plan(plan_forward(sizes, order.length, multiprocessors), {**_inputs(operands, order), "y": y})
    return y


def scan_backward(operands: Sequence[Tensor], order: ScanOrder, grad_y: Tensor, multiprocessors: int) -> list[Tensor]:
    sizes = checked_sizes([operand.shape for operand in operands], order)
    shapes = gradient_shapes(sizes, order.length, multiprocessors)
    parts = {name: grad_y.new_zeros(shape, dtype=torch.float32) for name, shape in shapes.items()}
    tensors = {**_inputs(operands, order), "grad_y": grad_y.contiguous(), **parts}
    run_plan(plan_backward(sizes, order.length, multiprocessors), tensors)
    return [part.sum(0) for part in parts.values()]


def _inputs(operands: Sequence[Tensor], order: ScanOrder) -> dict[str, Tensor]:
    named = {name: operand.detach().contiguous() for name, operand in zip(OPERANDS, operands, strict=True)}
    return {**named, "table": _table(order, operands[0].device)}


@lru_cache(maxsize=64)
def _table(order: ScanOrder, device: torch.device) -> Tensor:
    return torch.tensor(token_table(order), device=device)
