"""Chooses the INT8 layers: those that cost the least quality for their work, as far as the budget goes."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from lfrt.calibration.crops import draw_crops
from lfrt.calibration.judge import Judge, network_inputs
from lfrt.calibration.layers import Layer, weighted_layers
from lfrt.calibration.qdq import with_int8
from lfrt.calibration.quantiser import best_quantiser, input_probe
from lfrt.errors import LfrtError
from lfrt.export.fp16 import to_fp16
from lfrt.export.ranges import measure_peaks
from lfrt.export.trial_tiles import REFERENCE_SEED, trial_tiles
from lfrt.runtime.cpu_backend import CpuNetwork
from lfrt.runtime.model import Progress
from lfrt.runtime.model_file import ModelFile, specialised
from lfrt.runtime.probes import run_probes
from lfrt.runtime.reference import ReferenceSample, probe_residuals, rms
from lfrt.runtime.tasks import Task
from lfrt.runtime.tensorrt.builder import for_tensorrt
from lfrt.threads import parallel_map

DEFAULT_BUDGET = 0.05
# The same noise costs four times the dB on a scene that the model does 6 dB better on, and scenes differ that much.
_SPENT = 0.25
_MOST_GROUPS = 48  # each takes a run of the network; a deep one's layers are measured a few at a time
_ATTEMPTS = 6


@dataclass(frozen=True)
class Report:
    budget: float  # dB
    loss: float  # dB, on held-out tiles of the light field that fares worst
    int8_share: float  # of the weighted layers' multiply-adds
    int8_layers: int
    kept_wide: list[dict[str, str | float]]

    def table(self) -> str:
        rows = (
            f"{each['layer']:<18}{each['weight']:<16}{each['share']:>6.1%}  {each['why']}" for each in self.kept_wide
        )
        outcome = (
            f"{self.int8_layers} layers, with {self.int8_share:.1%} of the multiply-adds, are INT8. "
            f"Held-out tiles lose {self.loss:.3f} dB of the {self.budget:g} allowed."
        )
        return "\n".join([f"{'kept wide':<18}{'weight':<16}{'work':>6}  why", *rows, outcome])


def calibrate(
    file: ModelFile, paths: Sequence[Path], budget: float = DEFAULT_BUDGET, progress: Progress | None = None
) -> tuple[ModelFile, Report]:
    """From an FP32 model to one in INT8 and FP16."""
    range_crops, held_out = draw_crops(paths, file.info.task)
    task, tiles = network_inputs(file, range_crops)
    wide = specialised(file.proto, task)
    half = to_fp16(file.proto, measure_peaks(wide, np.concatenate([tiles[-2:], *trial_tiles(task, "fp16").values()])))
    layers = weighted_layers(wide, half, task)
    if not (fit := [layer for layer in layers if not layer.unfit]):
        raise LfrtError("the network has no layer that INT8 would speed up; export it with --precision fp16")
    summaries = run_probes(wide, tiles, [input_probe(layer) for layer in fit])
    quantisers = dict(zip(fit, map(best_quantiser, fit, summaries), strict=True))

    judge, done = Judge(file, held_out), itertools.count(1)
    size = math.ceil(len(fit) / _MOST_GROUPS)
    groups = [tuple(fit[first : first + size]) for first in range(0, len(fit), size)]

    def measured_noise(group: tuple[Layer, ...]) -> float:
        noise = judge(with_int8(file.proto, {layer: quantisers[layer] for layer in group}, np.float32), crops=1).noise
        if progress:
            progress(next(done), len(groups) + 1)
        return noise

    noises = dict(zip(groups, parallel_map(measured_noise, groups), strict=True))
    groups.sort(key=lambda group: noises[group] / _work(group))
    allowed = target = 10 ** (_SPENT * budget / 10) - 1
    tried: dict[int, tuple[onnx.ModelProto, float] | None] = {}
    for _ in range(_ATTEMPTS):
        count = int(np.searchsorted(np.cumsum([noises[group] for group in groups]), allowed, side="right"))
        if not count or count in tried:
            break
        graph = with_int8(half, {layer: quantisers[layer] for group in groups[:count] for layer in group}, np.float16)
        verdict = judge(graph, keep_rounding=True)
        overrun = max(verdict.noise / target, verdict.loss / (2 * _SPENT * budget), 1e-3)
        tried[count] = (graph, verdict.loss) if overrun <= 1 else None
        # One crop only ranks the layers; all of them say how far its figures are off.
        allowed = 0.97 * sum(noises[group] for group in groups[:count]) / overrun
    passed = {count: outcome for count, outcome in tried.items() if outcome}
    if not passed:
        raise LfrtError(f"no layer fits in INT8 within {budget:g} dB; raise --budget, or use --precision fp16")

    (graph, loss), chosen = passed[max(passed)], groups[: max(passed)]
    for_tensorrt(specialised(graph, file.info.task), 1, 1)  # the lint
    info = replace(file.info, precision="int8", reference=_reference_sample(graph, file.info.task))
    reasons = {layer: layer.unfit for layer in layers if layer.unfit} | {
        layer: f"sensitive: {10 * math.log10(1 + noises[group]):.4f} dB" + (" with its neighbours" if size > 1 else "")
        for group in groups[len(chosen) :]
        for layer in group
    }
    kept: list[dict[str, str | float]] = [
        {
            "layer": layer.name,
            "weight": "x".join(map(str, layer.weight.shape)),
            "share": layer.multiply_adds / _work(layers),
            "why": reasons[layer],
        }
        for layer in layers
        if layer in reasons
    ]
    share = sum(map(_work, chosen)) / _work(layers)
    return ModelFile(graph, info), Report(budget, loss, share, len(layers) - len(kept), kept)


def _work(layers: Sequence[Layer]) -> int:
    return sum(layer.multiply_adds for layer in layers)


def _reference_sample(graph: onnx.ModelProto, task: Task) -> ReferenceSample:
    """What the INT8 graph itself gives. FP16's rounding tips some values into the next step, and so will a GPU's."""
    fixed = specialised(graph, task)
    exact, rounded = (probe_residuals(CpuNetwork(fixed, 1, keep), task, REFERENCE_SEED) for keep in (False, True))
    if not math.isfinite(tolerance := 3 * rms(exact - rounded) + 1e-3 * rms(exact)):
        raise LfrtError("the INT8 graph overflows FP16; export it with --precision fp32")
    return ReferenceSample(REFERENCE_SEED, [float(f"{value:.7g}") for value in exact], tolerance)
