"""Compares an exported graph with PyTorch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.export.trial_tiles import REFERENCE_SEED
from lfrt.runtime.choices import Precision
from lfrt.runtime.cpu_backend import CpuNetwork
from lfrt.runtime.device import run_on_host
from lfrt.runtime.graph_tools import cpu_session
from lfrt.runtime.reference import ReferenceSample, rms, sampled
from lfrt.runtime.tasks import Task
from lfrt.runtime.torch_backend import bound_module

# The error allowed: a share of the residual's size, plus a little for when the residual is tiny.
_ALLOWED = {"fp32": (1e-4, 5e-7), "fp16": (2e-2, 3e-4)}
_WORST_PIXEL = 30  # times the error allowed on the root mean square
# A GPU may also accumulate in FP16, which rounding each tensor does not imitate.
_ROOM_FOR_GPU_ROUNDING = 8


class Verifier:
    def __init__(self, module: torch.nn.Module, task: Task, tiles: Mapping[str, NDArray[np.float32]]) -> None:
        self.task, self.names, self.tiles = task, list(tiles), np.concatenate(list(tiles.values()))
        run = bound_module(module, task)
        with torch.no_grad():
            self.expected = np.concatenate([run(torch.tensor(tile)).numpy() for tile in tiles.values()])
        if not np.isfinite(self.expected).all():
            raise LfrtError("the network gives NaN or infinity in PyTorch itself; nothing was written")
        self.residuals = self.expected - task.skip(self.tiles)

    def check(self, graph: onnx.ModelProto, precision: Precision) -> ReferenceSample:
        """Returns the sample by which back ends will check themselves, or refuses the graph."""
        outputs = run_on_host(CpuNetwork(graph, keep_rounding=True), self.tiles, self.task.output_shape)
        self._compare("lfrt's runtime", outputs, precision)
        # PyTorch and lfrt share a scan kernel, so the standard operators are also an independent check.
        stock = cpu_session(graph.SerializeToString())
        self._compare("stock ONNX Runtime", stock.run(None, {graph.graph.input[0].name: self.tiles[:2]})[0], precision)
        tolerance = max(self._allowed(0, "fp32"), _ROOM_FOR_GPU_ROUNDING * rms(outputs[0] - self.expected[0]))
        residuals = [float(f"{value:.7g}") for value in sampled(self.residuals[0], REFERENCE_SEED)]
        return ReferenceSample(REFERENCE_SEED, residuals, tolerance)

    def _allowed(self, index: int, precision: Precision) -> float:
        share, floor = _ALLOWED[precision]
        return share * rms(self.residuals[index]) + floor

    def _compare(self, runtime: str, outputs: NDArray[Any], precision: Precision) -> None:
        for index, output in enumerate(outputs):
            difference, allowed = np.abs(output - self.expected[index]), self._allowed(index, precision)
            if rms(difference) > allowed or difference.max() > _WORST_PIXEL * allowed:
                advice = "" if precision == "fp32" else "; export it with --precision fp32"
                raise LfrtError(
                    f"on {self.names[index]}, in {runtime}, the {precision} graph differs from PyTorch by "
                    f"{rms(difference):.2g} ({difference.max():.2g} at worst), where {allowed:.2g} is allowed; "
                    f"nothing was written{advice}"
                )
