"""While tracing, recognises slices of one tensor, joined again in another order, as a single transpose.

Research code goes between view and macro-pixel layouts with a Python loop over every pixel. Each
slice and join is repeated here on an array of element numbers, which shows what the whole loop does.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.overrides import TorchFunctionMode

from lfrt.export.eager_constants import is_traced

_JOINS: dict[Any, Callable[..., NDArray[Any]]] = {
    torch.cat: np.concatenate,
    torch.concat: np.concatenate,
    torch.stack: np.stack,
}


class _Part(NamedTuple):
    tensor: Tensor  # held, so that its id stays its own
    source: Tensor
    numbers: NDArray[np.int32]  # of the source's elements, for one sample of the batch


class SliceLoops(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._parts: dict[int, _Part] = {}

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        if function is torch.Tensor.__getitem__ and _keeps_the_batch(*args):
            whole = self._parts.get(id(args[0])) or self._as_source(args[0])
            self._parts[id(result)] = _Part(result, whole.source, whole.numbers[args[1]])
        elif function in _JOINS and args:
            parts = [self._parts[id(tensor)] for tensor in args[0] if id(tensor) in self._parts]
            axis = kwargs.get("dim", args[1] if args[1:] else 0) % result.ndim
            if axis and len(parts) == len(args[0]) and all(part.source is parts[0].source for part in parts):
                numbers = _JOINS[function]([part.numbers for part in parts], axis)
                if (transposed := _as_transpose(parts[0].source, numbers)) is not None:
                    return transposed
                self._parts[id(result)] = _Part(result, parts[0].source, numbers)
        return result

    def _as_source(self, tensor: Tensor) -> _Part:
        shape = (1, *tensor.shape[1:])
        part = self._parts[id(tensor)] = _Part(
            tensor, tensor, np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        )
        return part


def _keeps_the_batch(tensor: Tensor, index: Any) -> bool:
    if not (is_traced(tensor) and isinstance(index, tuple) and index) or any(
        map(is_traced, (*index, *tensor.shape[1:]))
    ):
        return False
    plain = all(each is None or each is Ellipsis or type(each) in (int, slice) for each in index)
    return plain and (index[0] == slice(None) or (index[0] is Ellipsis and len(index) <= tensor.ndim))


def _as_transpose(source: Tensor, numbers: NDArray[np.int32]) -> Tensor | None:
    if numbers.size != math.prod(source.shape[1:]):
        return None
    loops, rest = [], numbers.ravel()  # (stride, size), the fastest first
    while len(rest) > 1:
        breaks = np.flatnonzero(np.diff(rest) != rest[1] - rest[0])
        size = int(breaks[0]) + 1 if len(breaks) else len(rest)
        loops.append((int(rest[1] - rest[0]), size))
        rest = rest[::size]
    stored = sorted(range(len(loops)), key=lambda index: loops[index], reverse=True)
    shape, order = [loops[index][1] for index in stored], [stored.index(index) for index in reversed(range(len(loops)))]
    if math.prod(shape) != numbers.size:
        return None
    if not np.array_equal(np.arange(numbers.size).reshape(shape).transpose(order).ravel(), numbers.ravel()):
        return None
    moved = source.reshape(-1, *shape).permute(0, *(axis + 1 for axis in order))
    return moved.clone(memory_format=torch.contiguous_format).view(-1, *numbers.shape[1:])
