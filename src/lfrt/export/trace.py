"""Traces a PyTorch module into an ONNX graph with a free batch axis."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import opset18
from onnxscript.function_libs.torch_lib.ops.core import aten_slice_scatter

from lfrt.export.eager_constants import EagerConstants
from lfrt.export.scan_body import OPSET
from lfrt.export.simpler_layers import SimplerLayers
from lfrt.export.slice_loops import SliceLoops
from lfrt.models.without_cuda import on_the_cpu
from lfrt.runtime.tasks import AngularTask, Task


class _Traced(torch.nn.Module):
    """Hides the module from the tracer, which then takes its weights as constants and lets it set attributes."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.run: Callable[..., torch.Tensor] = module.__call__

    def forward(self, tiles: torch.Tensor, coordinates: torch.Tensor | None = None) -> torch.Tensor:
        with EagerConstants(), SliceLoops(), SimplerLayers(), on_the_cpu():
            return self.run(tiles) if coordinates is None else self.run(tiles, coordinates)


def trace(module: torch.nn.Module, task: Task) -> ir.Model:
    examples = {"tiles": torch.zeros(2, *task.input_shape)}  # a batch of 1 would be taken for a constant
    free = torch.export.Dim.DYNAMIC
    free_axes = [{0: free}]
    if isinstance(task, AngularTask):
        examples["coordinates"] = torch.tensor(task.coordinates)
        free_axes = [{0: free, 2: free, 3: free}, {0: free}]
    with quiet():
        program = torch.onnx.export(
            _Traced(module).eval(),
            tuple(examples.values()),
            dynamo=True,
            dynamic_shapes=free_axes,
            input_names=list(examples),
            output_names=["result"],
            opset_version=OPSET,
            custom_translation_table={torch.ops.aten.slice_scatter.default: _slice_scatter},
            optimize=False,
            verbose=False,
        )
    assert program is not None
    return program.model


def _slice_scatter(whole: Any, part: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    """Assigning to a slice as a concatenation, which runtimes do far faster than a scatter."""
    op: Any = opset18
    if step != 1 or not all(isinstance(limit, int | None) for limit in (start, end)):
        return aten_slice_scatter(whole, part, dim, start, end, step)
    size, last = whole.shape[dim], 2**63 - 1
    before = [op.Slice(whole, [0], [start], [dim])] if start else []
    reaches_the_end = end is None or end >= (size if isinstance(size, int) else last)
    after = [] if reaches_the_end else [op.Slice(whole, [end], [last], [dim])]
    return op.Concat(*before, part, *after, axis=dim)


@contextmanager
def quiet() -> Iterator[None]:
    """The exporter warns of its own deprecations, and prints whole graphs when it fails."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), redirect_stderr(StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)
