"""How lfrt compiles Numba functions."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Only these two: the rest of fastmath would fold away exp2's rounding trick and drop NaNs.
_FAST_MATH = {"contract", "nsz"}


def kernel(function: Function) -> Function:
    """An entry point: releases the GIL, and is cached on disk wherever that is possible."""
    compiled = numba.njit(function, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    with suppress(RuntimeError):  # no writable cache folder
        compiled.enable_caching()
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """A helper of kernels. It cannot allocate, which spares its arrays all reference counting."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(function, fastmath=_FAST_MATH, error_model="numpy", **options))
