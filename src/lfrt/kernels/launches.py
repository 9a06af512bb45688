"""GPU work as plain data, so that Triton, its interpreter and the PTX launcher all run the same plans."""

import importlib
from dataclasses import dataclass, field
from typing import Any

from lfrt.errors import LfrtError


@dataclass(frozen=True)
class Launch:
    kernel: str  # "module.function" in lfrt.kernels
    grid: tuple[int, int, int]
    buffers: dict[str, str]  # pointer parameter -> the name of the buffer to pass
    numbers: dict[str, int | float]
    constants: dict[str, int] = field(default_factory=dict)  # fixed when the kernel is compiled
    warps: int = 1


@dataclass(frozen=True)
class Plan:
    launches: tuple[Launch, ...]
    scratch: dict[str, int] = field(default_factory=dict)  # float32 elements, by buffer name


def find_kernel(name: str) -> Any:
    module, function = name.split(".")
    try:
        return getattr(importlib.import_module(f"lfrt.kernels.{module}"), function)
    except ModuleNotFoundError as error:
        raise LfrtError(f"this GPU kernel must be compiled, which needs {error.name}: pip install triton") from error


def same_names(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}


def ceil_div(count: int, step: int) -> int:
    return -(-count // step)


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
