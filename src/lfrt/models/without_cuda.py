"""Runs research code, with its hard-coded `.cuda()` and its mamba-ssm, on the CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode

from lfrt.mamba.stand_ins import mamba_stand_ins


class _OnTheCpu(TorchFunctionMode):
    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.Tensor.cuda:
            return args[0]
        if function in (torch.Tensor.to, torch._C._nn._parse_to):
            args = tuple(map(_cpu_for_cuda, args))
        if kwargs and "device" in kwargs:
            kwargs = {**kwargs, "device": _cpu_for_cuda(kwargs["device"])}
        return function(*args, **kwargs or {})


class _AnyDevice(nullcontext):  # type: ignore[type-arg]
    def __init__(self, device: Any) -> None:
        super().__init__()


@contextmanager
def on_the_cpu() -> Iterator[None]:
    tensor_types = {name: getattr(torch, name) for name in ("FloatTensor", "HalfTensor", "LongTensor", "BoolTensor")}
    with patch.multiple(torch.cuda, set_device=_AnyDevice, device=_AnyDevice, **tensor_types), _OnTheCpu():
        yield


@contextmanager
def without_cuda(network: torch.nn.Module | None = None) -> Iterator[None]:
    with mamba_stand_ins(network), on_the_cpu():
        yield


def _cpu_for_cuda(value: Any) -> Any:
    is_cuda = isinstance(value, str | torch.device) and str(value).startswith("cuda")
    return torch.device("cpu") if is_cuda or type(value) is int else value
