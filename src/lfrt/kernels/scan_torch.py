"""The selective scan as a PyTorch operator: Numba on the CPU, Triton on CUDA."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lfrt.kernels import scan_numba, scan_triton_torch
from lfrt.kernels.scan_definition import scan_by_definition
from lfrt.kernels.scan_node import DOMAIN, SCAN, scan_attributes
from lfrt.kernels.scan_operands import OPERANDS
from lfrt.kernels.scan_order import ScanOrder
from lfrt.kernels.simd import Floats
from lfrt.threads import parallel_map

_PER_SAMPLE = [axes[0] == "batch" for axes in OPERANDS.values()]
_OPERANDS_SCHEMA = ", ".join(f"Tensor {name}" for name in OPERANDS)
_ORDER_SCHEMA = "int[] sizes, int[] strides, int length"


def selective_scan(
    x: Tensor,
    dt: Tensor,
    bc: Tensor,
    dt_weight: Tensor,
    dt_bias: Tensor,
    a: Tensor,
    d: Tensor,
    order: ScanOrder,
) -> Tensor:
    """All paths of one block, summed in float32. `scan_operands.OPERANDS` has the shapes."""
    operands = (x, dt, bc, dt_weight, dt_bias, a, d)
    if torch.onnx.is_in_onnx_export():
        attributes = scan_attributes(order)
        return torch.onnx.ops.symbolic(
            f"{DOMAIN}::{SCAN}", operands, attributes, dtype=torch.float32, shape=x.shape, version=1
        )
    if x.dtype == torch.float64:  # the kernels would quietly compute it in float32
        return scan_by_definition(*operands, order)
    y: Tensor = _scan(*operands, list(order.sizes), list(order.strides), order.length)
    return y


def _unpack(arguments: tuple[Any, ...]) -> tuple[list[Tensor], ScanOrder]:
    *operands, sizes, strides, length = arguments
    return operands, ScanOrder(tuple(sizes), tuple(strides), length)


def _multiprocessors(tensor: Tensor) -> int:
    return int(torch.cuda.get_device_properties(tensor.device).multi_processor_count)


def _as_numpy(tensor: Tensor) -> Floats:
    return tensor.detach().float().numpy()


def _shares(operands: list[Tensor]) -> list[tuple[slice, list[Floats]]]:
    """The batch, divided among PyTorch's number of threads."""
    arrays = [_as_numpy(operand) for operand in operands]
    batch = len(operands[0])
    count = max(1, min(batch, torch.get_num_threads()))
    parts = [slice(index * batch // count, (index + 1) * batch // count) for index in range(count)]
    return [
        (part, [array[part] if split else array for array, split in zip(arrays, _PER_SAMPLE, strict=True)])
        for part in parts
    ]


def _empty_output(x: Tensor, *_: Any) -> Tensor:
    return x.new_empty(x.shape, dtype=torch.float32)


def _forward(*arguments: Any) -> Tensor:
    operands, order = _unpack(arguments)
    if operands[0].is_cuda:
        return scan_triton_torch.scan_forward(operands, order, _multiprocessors(operands[0]))
    y = _empty_output(*operands)
    shares = _shares(operands)
    parallel_map(lambda share: scan_numba.scan_forward(share[1], order, y.numpy()[share[0]]), shares, len(shares))
    return y


def _backward(grad_y: Tensor, *arguments: Any) -> list[Tensor]:
    operands, order = _unpack(arguments)
    if grad_y.is_cuda:
        grads = scan_triton_torch.scan_backward(operands, order, grad_y, _multiprocessors(grad_y))
    else:
        shares, upstream = _shares(operands), _as_numpy(grad_y)
        parts = parallel_map(
            lambda share: scan_numba.scan_backward(share[1], order, upstream[share[0]]), shares, len(shares)
        )
        grads = [
            torch.from_numpy(np.concatenate(pieces) if split else np.sum(pieces, axis=0))
            for split, *pieces in zip(_PER_SAMPLE, *parts, strict=True)
        ]
    return [grad.to(operand.dtype) for grad, operand in zip(grads, operands, strict=True)]


def _empty_grads(_: Tensor, *arguments: Any) -> list[Tensor]:
    return [operand.new_empty(operand.shape) for operand in arguments[: len(OPERANDS)]]


def _save_inputs(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[: len(OPERANDS)])
    ctx.order = inputs[len(OPERANDS) :]


def _differentiate(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:
    return *_scan_backward(grad_y, *ctx.saved_tensors, *ctx.order), None, None, None


_scan = torch.library.custom_op(
    "lfrt::selective_scan",
    _forward,
    mutates_args=(),
    schema=f"({_OPERANDS_SCHEMA}, {_ORDER_SCHEMA}) -> Tensor",
)
_scan_backward = torch.library.custom_op(
    "lfrt::selective_scan_backward",
    _backward,
    mutates_args=(),
    schema=f"(Tensor grad_y, {_OPERANDS_SCHEMA}, {_ORDER_SCHEMA}) -> Tensor[]",
)
_scan.register_fake(_empty_output)
_scan_backward.register_fake(_empty_grads)
_scan.register_autograd(_differentiate, setup_context=_save_inputs)
