"""Puts lfrt's scan in the place of mamba-ssm and its CUDA extensions for a while, installed or not."""

import importlib
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import torch
from torch import Tensor, nn

from lfrt.errors import LfrtError
from lfrt.mamba import functions
from lfrt.mamba.layers import Mamba, RMSNorm


def _unsupported(name: str) -> type:
    """Research files import much that they never use, so a name is refused only when it is called."""

    def refuse(*_: Any, **__: Any) -> NoReturn:
        label = f"{name} (Mamba-2)" if re.search("mamba2|_combined", name, re.IGNORECASE) else name
        raise LfrtError(f"the network uses {label}, which lfrt does not support; it runs Mamba-1 on whole sequences")

    return type(name, (), {"__new__": refuse})


def _chunk_states(u: Tensor, A: Tensor) -> Tensor:
    """Only a backward pass reads these. They are NaN, so that any other use fails the export."""
    return torch.full((1, u.shape[1], 1, 2 * A.shape[1]), torch.nan)


def _mamba_forward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Any, z: Any, delta_bias: Any, delta_softplus: bool
) -> list[Tensor]:
    y = functions.wide_scan(u, delta, A, B, C, D, delta_bias, delta_softplus).to(u.dtype)
    return [y, _chunk_states(u, A), *([] if z is None else [y * nn.functional.silu(z)])]


def _vmamba_forward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Any, delta_bias: Any, delta_softplus: bool,
    nrows: int = 1, out_float: bool = False,
) -> list[Tensor]:  # fmt: skip
    y = functions.wide_scan(u, delta, A, B, C, D, delta_bias, delta_softplus).contiguous()
    return [y if out_float else y.to(u.dtype), _chunk_states(u, A)]


def _convolution_forward(x: Tensor, weight: Tensor, bias: Tensor | None, *states_then_silu: Any) -> Tensor:
    """Releases differ in how many optional states come before the last argument."""
    *states, silu = states_then_silu
    given = next((state for state in states if state is not None), None)
    return functions.causal_conv1d_fn(x, weight, bias, given, activation="silu" if silu else None)


_MODULES: dict[str, dict[str, Any]] = {
    "mamba_ssm": {
        "Mamba": Mamba,
        "selective_scan_fn": functions.selective_scan_fn,
        "mamba_inner_fn": functions.mamba_inner_fn,
    },
    "mamba_ssm.modules.mamba_simple": {"Mamba": Mamba},
    "mamba_ssm.ops.selective_scan_interface": {
        **dict.fromkeys(("selective_scan_fn", "selective_scan_ref"), functions.selective_scan_fn),
        **dict.fromkeys(("mamba_inner_fn", "mamba_inner_ref"), functions.mamba_inner_fn),
        "mamba_inner_fn_no_out_proj": functions.mamba_inner_fn_no_out_proj,
    },
    "mamba_ssm.ops.triton.layernorm": {"RMSNorm": RMSNorm},
    "mamba_ssm.ops.triton.layer_norm": {"RMSNorm": RMSNorm},
    "mamba_ssm.utils.torch": dict.fromkeys(("custom_fwd", "custom_bwd"), lambda function: function),
    "causal_conv1d": {"causal_conv1d_fn": functions.causal_conv1d_fn},
    "causal_conv1d.cpp_functions": {"causal_conv1d_fwd_function": _convolution_forward},
    "causal_conv1d_cuda": {"causal_conv1d_fwd": _convolution_forward},
    "selective_scan_cuda": {"fwd": _mamba_forward},
    "selective_scan_cuda_core": {"fwd": _vmamba_forward},
    "selective_scan_cuda_oflex": {"fwd": _vmamba_forward},
}
_PACKAGES = {name.partition(".")[0] for name in _MODULES}


@contextmanager
def mamba_stand_ins(network: nn.Module | None = None) -> Iterator[None]:
    """Imports give the stand-ins, and so do names that were bound to the real functions before."""
    loaded = _loaded()
    replacements = {
        id(real): stand_in
        for name in loaded.keys() & _MODULES
        for attribute, stand_in in _MODULES[name].items()
        if (real := getattr(loaded[name], attribute, None)) is not None and not isinstance(real, type)
    }
    with ExitStack() as undo:
        holders = [*sys.modules.values(), *(network.modules() if network else ())] if replacements else []
        for namespace in (getattr(holder, "__dict__", {}) for holder in holders):
            for key, value in list(namespace.items()):
                if id(value) in replacements:
                    undo.callback(namespace.__setitem__, key, value)
                    namespace[key] = replacements[id(value)]
        for name in loaded:
            del sys.modules[name]
        sys.meta_path.insert(0, importer := _Importer())
        try:
            yield
        finally:
            sys.meta_path.remove(importer)
            for name in _loaded():
                del sys.modules[name]
            sys.modules.update(loaded)


def _loaded() -> dict[str, ModuleType]:
    return {name: module for name, module in sys.modules.items() if name.partition(".")[0] in _PACKAGES}


class _Importer(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] in _PACKAGES else None

    def exec_module(self, module: ModuleType) -> None:
        def missing(name: str) -> Any:
            inner = f"{module.__name__}.{name}"
            if name.startswith("__"):
                raise AttributeError(name)
            is_module = any(f"{known}.".startswith(f"{inner}.") for known in _MODULES)
            return importlib.import_module(inner) if is_module else _unsupported(name)

        vars(module).update(_MODULES.get(module.__name__, {}), __getattr__=missing)
