"""Runs graphs on crops through the runtime's own pipeline, and scores them against FP32."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from lfrt.calibration.crops import Crop
from lfrt.evaluation.protocol import run_trial
from lfrt.lightfield.colour import luma
from lfrt.runtime.backends import make_model
from lfrt.runtime.cpu_backend import CpuNetwork
from lfrt.runtime.cpu_device import CpuDevice
from lfrt.runtime.device import Array, Device
from lfrt.runtime.model import Model
from lfrt.runtime.model_file import ModelFile, specialised
from lfrt.runtime.tasks import SpatialTask, Task

_UNNOTICED = 1e-5  # an error of 50 dB; without it, any noise on a black scene is a boundless loss


class Verdict(NamedTuple):
    """For the light field that fares worst."""

    loss: float  # dB
    noise: float  # the power of the difference from FP32, as a share of FP32's own error; it adds up over layers


class Judge:
    def __init__(self, file: ModelFile, crops: Sequence[Crop]) -> None:
        self._file, self._crops = file, crops
        self._truths, self._exact = zip(*self._run(file.proto, len(crops), False), strict=True)

    def __call__(self, graph: onnx.ModelProto, crops: int | None = None, keep_rounding: bool = False) -> Verdict:
        powers: dict[Any, NDArray[Any]] = defaultdict(lambda: np.zeros(3))
        results = self._run(graph, crops or len(self._crops), keep_rounding)
        for crop, exact, (truth, result) in zip(self._crops, self._exact, results, strict=False):
            count = sum(other.source == crop.source for other in self._crops[: len(results)])
            powers[crop.source] += [
                np.mean(np.square(each)) / count for each in (exact - truth, result - truth, result - exact)
            ]
        exact_error, error, noise = np.array(list(powers.values())).T
        loss = 10 * np.log10((error + _UNNOTICED) / (exact_error + _UNNOTICED))
        return Verdict(float(loss.max()), float((noise / (exact_error + _UNNOTICED)).max()))

    def _run(self, graph: onnx.ModelProto, crops: int, keep_rounding: bool) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        model = make_model(
            lambda task: CpuNetwork(specialised(graph, task), 1, keep_rounding), self._file.info, "cpu", "blended"
        )
        return [_scored_luma(model, crop) for crop in self._crops[:crops]]


def network_inputs(file: ModelFile, crops: Sequence[Crop]) -> tuple[Task, NDArray[np.float32]]:
    """Tiles just as the pipeline gives them to the network, all of one shape."""
    seen: dict[Task, list[NDArray[Any]]] = defaultdict(list)

    class Recorder:
        device: Device = CpuDevice(1)
        batch = 1

        def __init__(self, task: Task) -> None:
            self.task = task

        def run(self, tiles: Array, outputs: Array, count: int) -> None:
            seen[self.task].append(tiles.copy())
            outputs[:] = self.task.skip(tiles)

    model = make_model(Recorder, file.info, "recorder", "blended")
    for crop in crops:
        _scored_luma(model, crop)
    task, tiles = max(seen.items(), key=lambda item: len(item[1]))
    return task, np.concatenate(tiles[:: math.ceil(len(tiles) / (4 * len(crops)))])


def _scored_luma(model: Model, crop: Crop) -> tuple[NDArray[Any], NDArray[Any]]:
    trial = run_trial(model, crop.views, None if isinstance(model.info.task, SpatialTask) else crop.views.shape[:2])
    return luma(trial.truth[trial.scored]), luma(trial.result[trial.scored])
