"""The runtime's named options. This file imports nothing heavy, so `--help` can show them."""

from typing import Any, Literal, get_args

from lfrt.errors import LfrtError

Tiling = Literal["blended", "basiclfsr"]
BackendName = Literal["auto", "tensorrt", "cuda", "cpu", "torch"]
Precision = Literal["fp32", "fp16", "int8"]

DEFAULT_TILE = (32, 32)


def check_choice(what: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise LfrtError(f"there is no {what} called {value!r}; choose from {', '.join(get_args(choices))}")
