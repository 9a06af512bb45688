"""Kernels compiled ahead of time, so that a device needs neither Triton nor PyTorch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from lfrt.kernels.launches import Launch, find_kernel

FOLDER = Path(__file__).with_name("ptx")
MANIFEST = "manifest.json"
OLDEST_GPU = 80
_PTX_VERSION = 80  # CUDA 12.0's, so JetPack 6's driver can read it
_ALIGNED = {"bc"}  # read with vector loads; no other pointer need be aligned
ALIGNMENT = 16

_TRITON_TYPES = {"float32": "fp32", "float16": "fp16", "int32": "i32", "uint8": "u8", "uint16": "u16"}


@dataclass(frozen=True)
class Variant:
    """All that decides a kernel's machine code."""

    kernel: str
    types: tuple[tuple[str, str], ...]  # of each parameter, in Triton's notation
    constants: tuple[tuple[str, int], ...]
    warps: int

    @classmethod
    def of(cls, launch: Launch, buffer_types: Mapping[str, str]) -> "Variant":
        """`buffer_types` holds NumPy's names."""
        pointers = {name: f"*{_TRITON_TYPES[buffer_types[buffer]]}" for name, buffer in launch.buffers.items()}
        numbers = {name: "fp32" if isinstance(value, float) else "i32" for name, value in launch.numbers.items()}
        return cls(launch.kernel, tuple((pointers | numbers).items()), tuple(launch.constants.items()), launch.warps)

    @property
    def name(self) -> str:
        first_type = self.types[0][1].lstrip("*")
        return "-".join([self.kernel.split(".")[1], first_type, *(str(value) for _, value in self.constants)])


@dataclass(frozen=True)
class CompiledKernel:
    entry: str
    parameters: dict[str, str]  # name -> type, in the entry point's order
    aligned: list[str]
    hidden_pointers: int  # Triton appends some for scratch memory, which these kernels do not use
    threads: int
    shared_bytes: int
    ptx: str


def compiled(variant: Variant) -> CompiledKernel:
    """The shipped code if there is any, and otherwise Triton's."""
    facts = _manifest().get(variant.name)
    if facts and facts["parameters"] == dict(variant.types):
        return CompiledKernel(**facts, ptx=(FOLDER / f"{variant.name}.ptx").read_text())
    return compile_variant(variant)


def compile_variant(variant: Variant) -> CompiledKernel:
    """Needs Triton, but no GPU."""
    function = find_kernel(variant.kernel)
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    types = dict(variant.types)
    signature = {name: types.get(name, "constexpr") for name in function.arg_names}
    hints = {(index,): [["tt.divisibility", ALIGNMENT]] for index, name in enumerate(signature) if name in _ALIGNED}
    with triton.knobs.compilation.scope():
        triton.knobs.compilation.disable_line_info = True
        result = triton.compile(
            ASTSource(function, signature, dict(variant.constants), hints),
            GPUTarget("cuda", OLDEST_GPU, 32),
            options={"ptx_version": _PTX_VERSION, "num_warps": variant.warps},
        )
    assert not result.metadata.global_scratch_size
    parameters = {name: kind for name, kind in signature.items() if kind != "constexpr"}
    ptx = result.asm["ptx"]
    declared = ptx.partition(".entry")[2].partition(")")[0].count(".param")
    aligned = sorted(_ALIGNED & parameters.keys())
    return CompiledKernel(
        result.metadata.name,
        parameters,
        aligned,
        declared - len(parameters),
        32 * variant.warps,
        result.metadata.shared,
        ptx,
    )


@cache
def _manifest() -> dict[str, Any]:
    return dict(json.loads((FOLDER / MANIFEST).read_text()))
