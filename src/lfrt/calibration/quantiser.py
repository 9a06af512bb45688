"""Finds how best to put one layer in INT8, from samples of its input.

The input becomes x * gain + shift before it is quantised. The gain evens out the channels (smoothing),
the shift centres them, and the weights and the bias undo both.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lfrt.calibration.layers import Layer
from lfrt.runtime.probes import Probe

_ROWS = 256  # sampled from each tile
_STEPS = 127
_SMOOTHING = (0, 0.5, 0.75, 1)
_CLIPPING = (1.15, 1, 0.85, 0.7, 0.55)  # of the largest value seen
_WORTH_A_LAYER = 2  # smoothing costs a multiplication at run time, so it must cut the error by this much
_LEAST_HALF = 2.0**-22

Floats = NDArray[Any]


class Quantiser(NamedTuple):
    gain: Floats
    shift: Floats
    step: float  # of the input
    weight: NDArray[np.int8]
    weight_steps: Floats  # one for each output
    bias: Floats  # added to the layer's own


def input_probe(layer: Layer) -> Probe:
    """Some of the input's pixels, then each channel's least and greatest value."""
    places = ", ".join(map(str, np.random.default_rng(0).integers(2**31, size=_ROWS)))
    planes = f"""
        by_channel = Constant <value_ints = [0, {layer.inputs}, -1]> ()
        planes = Reshape (tensor, by_channel)
        channels_last = Transpose <perm = [0, 2, 1]> (planes)"""
    program = f"""
        {planes if layer.is_convolution else "channels_last = Identity (tensor)"}
        by_pixel = Constant <value_ints = [-1, {layer.inputs}]> ()
        pixels = Reshape (channels_last, by_pixel)
        count = Shape <end = 1> (pixels)
        random = Constant <value_ints = [{places}]> ()
        places = Mod (random, count)
        rows = Gather (pixels, places)
        first_axis = Constant <value_ints = [0]> ()
        least = ReduceMin (pixels, first_axis)
        greatest = ReduceMax (pixels, first_axis)
        summary = Concat <axis = 0> (rows, least, greatest)"""
    return Probe(layer.node.input[0], program, (_ROWS + 2) * layer.inputs)


def best_quantiser(layer: Layer, summaries: Floats) -> Quantiser:
    by_tile = summaries.reshape(len(summaries), -1, layer.inputs)
    rows, least, greatest = by_tile[:, :_ROWS].reshape(-1, layer.inputs), by_tile[:, -2].min(0), by_tile[:, -1].max(0)
    weight = np.moveaxis(layer.weight, layer.output_axis, 0).reshape(
        layer.weight.shape[layer.output_axis], layer.inputs, -1
    )
    # A convolution pads with zeros, which a shift would turn into something else.
    centre = np.zeros_like(least) if layer.is_convolution else (least + greatest) / 2
    reach = np.maximum(greatest - centre, centre - least)
    reach = np.maximum(reach, 1e-2 * reach.max() + 1e-6)
    importance = np.abs(weight).max(axis=(0, 2))
    importance = np.maximum(importance, 1e-2 * importance.max() + 1e-12)

    candidates = []
    for smoothing in _SMOOTHING:
        gain = importance ** (1 - smoothing) / reach**smoothing if smoothing else np.ones_like(reach)
        gain = _as_half(gain / np.median(gain))
        shift = _as_half(-centre * gain)
        x, scaled = rows * gain + shift, weight / gain[:, None]
        weight_steps = _as_half(np.maximum(np.abs(scaled).max(axis=(1, 2)) / _STEPS, _LEAST_HALF))
        whole = np.rint(scaled / weight_steps[:, None, None]).clip(-_STEPS, _STEPS)
        rounding = whole * weight_steps[:, None, None] - scaled
        # Bias correction: the rounded weights' mean error is known, so it is taken out.
        bias = -scaled.sum(2) @ shift - rounding.sum(2) @ x.mean(0)
        weight_error = np.einsum("oit,ij,ojt->", rounding, np.cov(x.T), rounding, optimize=True)
        power = np.square(scaled).sum(axis=(0, 2))
        for clipping in _CLIPPING:
            step = float(_as_half(np.maximum((reach * gain).max() * clipping / _STEPS, _LEAST_HALF)))
            input_error = np.square(np.rint(x / step).clip(-_STEPS, _STEPS) * step - x).mean(0) @ power
            stored = np.moveaxis(
                whole.reshape(np.moveaxis(layer.weight, layer.output_axis, 0).shape), 0, layer.output_axis
            )
            extra_layer = _WORTH_A_LAYER if smoothing else 1
            candidates.append(
                (
                    extra_layer * (weight_error + input_error),
                    Quantiser(gain, shift, step, stored.astype(np.int8), weight_steps, bias),
                )
            )
    return min(candidates, key=lambda candidate: candidate[0])[1]


def _as_half(values: Floats) -> Floats:
    """Rounded now, so that all else is worked out for the values that the file will hold."""
    return np.asarray(values, np.float16).astype(np.float32)
