"""Measures how large each tensor of a graph gets."""

from typing import Any

import onnx
from numpy.typing import NDArray

from lfrt.runtime.graph_tools import element_types
from lfrt.runtime.probes import Probe, run_probes

_PEAK = "magnitudes = Abs (tensor)  summary = ReduceMax (magnitudes)"


def measure_peaks(model: onnx.ModelProto, tiles: NDArray[Any]) -> dict[str, float]:
    """The largest magnitude in each float tensor."""
    types = element_types(model)
    names = [name for node in model.graph.node for name in node.output if types.get(name) == onnx.TensorProto.FLOAT]
    peaks = run_probes(model, tiles, [Probe(name, _PEAK) for name in names])
    return {name: float(peak.max()) for name, peak in zip(names, peaks, strict=True)}
