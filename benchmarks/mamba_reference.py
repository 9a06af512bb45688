"""mamba-ssm's reference functions, taken from its source, since the module imports its CUDA build."""

import ast
import sys
from pathlib import Path

import torch
from torch.nn import functional


def reference_functions():
    """By name. Empty if mamba-ssm is not installed."""
    folders = [f"{sys.prefix}/mamba-ssm", *sys.path]
    paths = (Path(folder, "mamba_ssm/ops/selective_scan_interface.py") for folder in folders)
    if not (source := next((path.read_text() for path in paths if path.exists()), None)):
        return {}
    from einops import rearrange, repeat

    functions = [node for node in ast.parse(source).body if getattr(node, "name", "").endswith("_ref")]
    names = {"torch": torch, "F": functional, "rearrange": rearrange, "repeat": repeat}
    exec(compile(ast.Module(functions, []), "mamba_ssm", "exec"), names)
    return names
