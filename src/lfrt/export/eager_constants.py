"""While tracing, computes at once whatever does not depend on the input: weights' arithmetic, masks built in loops."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves


class EagerConstants(TorchFunctionMode):
    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if any(map(is_traced, tree_leaves((args, kwargs)))):
            return function(*args, **kwargs)
        with untraced():
            return function(*args, **kwargs)


@contextmanager
def untraced() -> Iterator[None]:
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def is_traced(value: Any) -> bool:
    if isinstance(value, slice):
        return any(map(is_traced, (value.start, value.stop, value.step)))
    if isinstance(value, torch.Size):
        return any(map(is_traced, value))
    return isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool) or (
        isinstance(value, torch.Tensor) and is_fake(value)
    )
