"""Collects the steps of a lowered graph. Pixels are copied only when a step needs them in another order."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lfrt.kernels.conv_numba import Convolution
from lfrt.kernels.copy_numba import StridedCopy
from lfrt.kernels.line_program import Layer
from lfrt.kernels.lines_numba import Op
from lfrt.kernels.share import CpuKernel
from lfrt.kernels.simd import LANES
from lfrt.runtime.fusion.static_graph import Node, StaticGraph
from lfrt.runtime.fusion.steps import Call, Convolve, Step
from lfrt.runtime.fusion.views import Loops, View


class Builder:
    def __init__(self, graph: StaticGraph) -> None:
        self.graph, self.steps = graph, list[Step]()
        self.views: dict[str, View] = {}  # the file's tensors that no step makes under their own name
        self._joins: dict[str, list[View]] = {}
        self._copies: dict[tuple[str, int, Loops], str] = {}

    def view(self, name: str) -> View:
        return self.views.get(name) or View.whole(name, self.graph.shapes[name])

    def is_computed(self, name: str) -> bool:
        """A float tensor of known shape that depends on the pixels."""
        return name in self.graph.shapes and name not in self.graph.constants

    def is_stored(self, view: View) -> bool:
        return view.loops == View.whole(view.tensor, self.graph.shapes[view.tensor]).loops

    def stored(self, view: View) -> str:
        """A tensor with these values in this order. Its own shape may differ."""
        if self.is_stored(view):
            return view.tensor
        key = (view.tensor, view.offset, view.loops)
        if key not in self._copies:
            if self._columns(view):
                self._copies[key] = self.joined([view]).tensor
            else:
                self._copies[key] = self.call(StridedCopy(view.loops, view.offset), [view.tensor], view.shape).tensor
        return self._copies[key]

    def compact(self, view: View) -> View:
        return View.whole(self.stored(view), view.shape)

    def reshaped(self, view: View, shape: Sequence[int]) -> View:
        return view.reshaped(shape) or View.whole(self.stored(view), shape)

    def sliced(self, view: View, axis: int, picked: range) -> View:
        return view.sliced(axis, picked) or self.sliced(self.compact(view), axis, picked)

    def joined(self, views: Sequence[View]) -> View:
        """Along their last axis."""
        views = [part for view in views for part in self._parts(view)]
        parts = [(view.tensor, found) if (found := self._columns(view)) else self._all_columns(view) for view in views]
        shape = (*views[0].shape[:-1], sum(view.shape[-1] for view in views))
        result = self._layer(Op.COPY, [name for name, _ in parts], shape, columns=tuple(part for _, part in parts))
        if len(views) > 1:
            self._joins[result.tensor] = views
        return result

    def convolved(self, layer: Convolution, x: View, size: Sequence[int]) -> View:
        """It reads the parts of a join where they lie."""
        parts, shape = self._parts(x), (layer.images, *size, len(layer.bias))
        layer, result = replace(layer, widths=tuple(part.shape[-1] for part in parts)), self.graph.new_tensor(shape)
        self.steps.append(Convolve(layer, [self.stored(part) for part in parts], [result]))
        return View.whole(result, shape)

    def layer(self, op: Op, views: Sequence[View], width: int | None = None, **details: Any) -> View:
        """One that works along the last axis."""
        shape = views[0].shape
        return self._layer(op, [self.stored(view) for view in views], (*shape[:-1], width or shape[-1]), **details)

    def call(self, kernel: CpuKernel, inputs: Sequence[str], shape: Sequence[int]) -> View:
        self.steps.append(Call(kernel, inputs, [result := self.graph.new_tensor(shape)]))
        return View.whole(result, shape)

    def standard(self, node: Node, inputs: Sequence[str], shape: Sequence[int]) -> View:
        """The node, for ONNX Runtime, on other tensors than its own."""
        self.steps.append(replace(node, inputs=inputs, outputs=[result := self.graph.new_tensor(shape)]))
        return View.whole(result, shape)

    def shaped(self, view: View, name: str | None = None) -> str:
        """A tensor of the view's very shape, as ONNX Runtime needs it."""
        source = self.stored(view)
        if name is None and self.graph.shapes[source] == view.shape:
            return source
        name, sizes = name or self.graph.new_tensor(view.shape), self.graph.new_constant(np.array(view.shape, np.int64))
        self.steps.append(Node("Reshape", [source, sizes], [name]))
        return name

    def keep(self, node: Node) -> None:
        """Leaves the node to ONNX Runtime as it is."""
        inputs = [self.shaped(self.views[name]) if name in self.views else name for name in node.inputs]
        self.steps.append(replace(node, inputs=inputs))

    def _layer(self, op: Op, inputs: list[str], shape: Sequence[int], **details: Any) -> View:
        result = self.graph.new_tensor(shape)
        self.steps.append(Layer(op, tuple(inputs), result, math.prod(shape[:-1]), shape[-1], **details))
        return View.whole(result, shape)

    def _parts(self, view: View) -> list[View]:
        """What the view was joined from, or else itself."""
        is_join = view.tensor in self._joins and view == View.whole(view.tensor, self.graph.shapes[view.tensor])
        return self._joins[view.tensor] if is_join else [view]

    def _columns(self, view: View) -> range | None:
        """If the view is some neighbouring channels of each pixel of its tensor."""
        pixels, width = math.prod(view.shape[:-1]), view.shape[-1]
        pitch, spare = divmod(math.prod(self.graph.shapes[view.tensor]), pixels)
        window = View.whole(view.tensor, (pixels, pitch)).sliced(1, range(width))
        fits = not spare and view.offset + width <= pitch and window is not None and window.loops == view.loops
        return range(view.offset, view.offset + width) if fits and pitch > LANES else None

    def _all_columns(self, view: View) -> tuple[str, range]:
        return self.stored(view), range(view.shape[-1])
