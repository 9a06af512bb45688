"""How lfrt compiles Numba functions."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Only these two: the rest of fastmath would fold away exp2's rounding trick and drop NaNs.
_FAST_MATH = {"contract", "nsz"}
_HELPERS_CHANGED = max(path.stat().st_mtime for path in Path(__file__).parent.glob("*.py"))


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that its compiler knows, SciPy included. Compiled code needs only its runtime.
        context.refresh = partial(rtsys.initialize, context)
        try:
            return super().load_overload(signature, context)
        finally:
            del context.refresh

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Numba itself notices changes only in the kernel's own file."""
        return super()._index_key(signature, codegen), _HELPERS_CHANGED


def kernel(function: Function) -> Function:
    """An entry point: releases the GIL, and is cached on disk wherever that is possible."""
    compiled = numba.njit(function, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    with suppress(RuntimeError):  # no writable cache folder
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """A helper of kernels. It cannot allocate, which spares its arrays all reference counting."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(function, fastmath=_FAST_MATH, error_model="numpy", **options))
