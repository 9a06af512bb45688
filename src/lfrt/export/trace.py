"""Traces a PyTorch module into an ONNX graph with a free batch axis."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx_ir as ir
import torch

from lfrt.export.scan_body import OPSET
from lfrt.runtime.tasks import AngularTask, Task


def trace(module: torch.nn.Module, task: Task) -> ir.Model:
    examples = {"tiles": torch.zeros(2, *task.input_shape)}  # a batch of 1 would be taken for a constant
    free_axes = [{0: "batch"}]
    if isinstance(task, AngularTask):
        examples["coordinates"] = torch.tensor(task.coordinates)
        free_axes = [{0: "batch", 2: "height", 3: "width"}, {0: "views"}]
    with _quiet():
        program = torch.onnx.export(
            module,
            tuple(examples.values()),
            dynamo=True,
            dynamic_shapes=free_axes,
            input_names=list(examples),
            output_names=["result"],
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    return program.model


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own deprecations and of missing torchvision."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)
