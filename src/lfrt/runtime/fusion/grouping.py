"""Joins neighbouring steps, so that what passes between them never reaches memory."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from lfrt.kernels.conv_numba import PatchConvolution
from lfrt.kernels.line_program import Layer, LineProgram
from lfrt.kernels.lines_numba import Op
from lfrt.kernels.winograd_numba import WinogradConvolution, winograd_tile
from lfrt.runtime.fusion.static_graph import Node, StaticGraph
from lfrt.runtime.fusion.steps import Call, Convolve, Step


def grouped(steps: list[Step], graph: StaticGraph) -> Iterator[Node | Call]:
    steps = _with_epilogues(_needed(steps, graph.output))
    reads = Counter(name for step in steps for name in step.inputs)
    for step in _chains(steps):
        if isinstance(step, list):
            yield _program(step, reads, graph)
        elif isinstance(step, Convolve):
            tile = winograd_tile(step.layer)
            kernel = WinogradConvolution(step.layer, tile) if tile else PatchConvolution(step.layer)
            yield Call(kernel, step.inputs, step.outputs)
        else:
            yield step


def _needed(steps: list[Step], output: str) -> list[Step]:
    wanted, kept = {output}, []
    for step in reversed(steps):
        if wanted.intersection(step.outputs):
            wanted.update(step.inputs)
            kept.append(step)
    return kept[::-1]


def _with_epilogues(steps: list[Step]) -> list[Step]:
    """A product takes in the bias after it, and a convolution its activation."""
    reads = Counter(name for step in steps for name in step.inputs)
    result: list[Step] = []
    makers: dict[str, int] = {}
    for step in steps:
        index = makers.get(step.inputs[0]) if isinstance(step, Layer) and reads[step.inputs[0]] == 1 else None
        if isinstance(step, Layer) and index is not None and (both := _joined(result[index], step)):
            result[index] = both
        else:
            index = len(result)
            result.append(step)
        makers[step.outputs[0]] = index
    return result


def _joined(step: Step, following: Layer) -> Step | None:
    rows = following.constants
    if isinstance(step, Convolve) and step.layer.slope == 1 and following.op == Op.LEAKY_RELU:
        assert rows is not None
        if rows.min() == rows.max():
            return Convolve(replace(step.layer, slope=float(rows[0, 0])), step.inputs, following.outputs)
    if isinstance(step, Layer) and (step.op, following.op, step.width) == (Op.PRODUCT, Op.AFFINE, following.width):
        assert rows is not None and step.constants is not None
        constants = step.constants * rows[0]
        constants[-1] += rows[1]
        return replace(step, output=following.output, constants=constants)
    return None


def _chains(steps: list[Step]) -> Iterator[list[Layer] | Node | Call | Convolve]:
    """A chain grows until another kind of step needs one of its results. Steps that do not go before it."""
    chain: list[Layer] = []
    for step in steps:
        if isinstance(step, Layer):
            images = {layer.window.image for layer in [*chain, step] if layer.window}
            ends = bool(chain) and (step.pixels != chain[0].pixels or len(images) > 1)
        else:
            ends = any(layer.output in step.inputs for layer in chain)
        if ends:
            yield chain
            chain = []
        if isinstance(step, Layer):
            chain.append(step)
        else:
            yield step
    if chain:
        yield chain


def _program(chain: list[Layer], reads: Counter[str], graph: StaticGraph) -> Call:
    own_reads, made = Counter(name for layer in chain for name in layer.inputs), [layer.output for layer in chain]
    inputs = {name: math.prod(graph.shapes[name]) // chain[0].pixels for name in own_reads if name not in made}
    outputs = [name for name in made if reads[name] > own_reads[name]]
    return Call(LineProgram(chain, inputs, outputs), list(inputs), outputs)
