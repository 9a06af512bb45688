"""While tracing, swaps layers that runtimes lack, run slowly or disagree on for equal ones that they run well."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from lfrt.export.eager_constants import is_traced


def _sizes(value: Any, count: int = 2) -> tuple[int, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,) * count


def _conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor | None:
    """A kernel of depth 1 is a 2-D convolution of each slice."""
    stride, padding, dilation = (_sizes(each, 3) for each in (stride, padding, dilation))
    if input.ndim != 5 or (weight.shape[2], stride[0], padding[0]) != (1, 1, 0):
        return None
    slices = input.transpose(1, 2).reshape(-1, input.shape[1], *input.shape[3:])
    result = functional.conv2d(slices, weight[:, :, 0], bias, stride[1:], padding[1:], dilation[1:], groups)
    return result.reshape(-1, input.shape[2], *result.shape[1:]).transpose(1, 2).contiguous()


def _interpolate(
    input: Tensor, size: Any = None, scale_factor: Any = None, mode: str = "nearest", **options: Any
) -> Tensor | None:
    """Bicubic as two products, whose matrices PyTorch itself makes from an identity."""
    if mode != "bicubic":
        return None
    matrices = []
    for axis in range(2):
        count = input.shape[2 + axis]
        target: dict[str, Any] = (
            {"size": (_sizes(size)[axis], count)} if size else {"scale_factor": (_sizes(scale_factor)[axis], 1)}
        )
        matrices.append(functional.interpolate(torch.eye(count)[None, None], **target, mode=mode, **options)[0, 0])
    result: Tensor = matrices[0] @ (input @ matrices[1].T)
    return result


def _unfold(input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor | None:
    """Windows that tile the image are a transpose."""
    if input.ndim != 4 or not _are_tiles(kernel_size, dilation, padding, stride):
        return None
    (high, wide), (_, channels, height, width) = _sizes(kernel_size), input.shape
    rows, columns = height // high, width // wide
    windows = input[:, :, : rows * high, : columns * wide].reshape(-1, rows, high, columns, wide)
    return windows.permute(0, 2, 4, 1, 3).reshape(-1, channels * high * wide, rows * columns)


def _fold(
    input: Tensor, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Tensor | None:
    """TensorRT has no Col2Im. It is a transpose if the windows are tiles, and a transposed convolution if not."""
    if input.ndim != 3:
        return None
    size, kernel, dilation, padding, stride = map(_sizes, (output_size, kernel_size, dilation, padding, stride))
    room = [size[axis] + 2 * padding[axis] - dilation[axis] * (kernel[axis] - 1) - 1 for axis in range(2)]
    (rows, columns), spare = zip(*map(divmod, room, stride), strict=True)
    taps, rows, columns = kernel[0] * kernel[1], rows + 1, columns + 1
    if _are_tiles(kernel, dilation, padding, stride):
        tiled = input.reshape(-1, *kernel, rows, columns).permute(0, 3, 1, 4, 2)
        image = functional.pad(tiled.reshape(-1, rows * kernel[0], columns * kernel[1]), (0, spare[1], 0, spare[0]))
    else:
        placing = torch.eye(taps).view(taps, 1, *kernel)
        windows = input.reshape(-1, taps, rows, columns)
        image = functional.conv_transpose2d(windows, placing, None, stride, padding, spare, 1, dilation)
    return image.reshape(-1, input.shape[1] // taps, *size)


def _are_tiles(kernel: Any, dilation: Any, padding: Any, stride: Any) -> bool:
    return (_sizes(stride), _sizes(dilation), _sizes(padding)) == (_sizes(kernel), (1, 1), (0, 0))


_SIMPLER: dict[Any, Callable[..., Tensor | None]] = {
    functional.conv3d: _conv3d,
    functional.interpolate: _interpolate,
    functional.unfold: _unfold,
    functional.fold: _fold,
}


class SimplerLayers(TorchFunctionMode):
    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        applies = function in _SIMPLER and args and is_traced(args[0])
        result = _SIMPLER[function](*args, **kwargs) if applies else None
        return function(*args, **kwargs) if result is None else result
