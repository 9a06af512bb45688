"""Runs a graph's standard nodes in ONNX Runtime and lfrt's own in its kernels, on shared buffers."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx

from lfrt.errors import LfrtError
from lfrt.kernels.scan_node import scan_order
from lfrt.kernels.scan_operands import checked_sizes
from lfrt.kernels.share import CpuKernel, Share
from lfrt.runtime.device import Array, Device, Work
from lfrt.runtime.folding import with_batch
from lfrt.runtime.graph_pieces import Piece, TensorType, piece_model, share_buffers, split
from lfrt.runtime.graph_tools import node_attributes, onnx_runtime_errors, tile_shape

Session = Any


class HostKernel(NamedTuple):
    bind: CpuKernel
    result_shapes: Sequence[tuple[int, ...]]


class CompiledGraph:
    """The sessions and constants, which all threads share."""

    def __init__(
        self,
        model: onnx.ModelProto,
        batch: int,
        device: Device,
        open_session: Callable[[bytes], Session],
        kernels: Mapping[str, HostKernel] | None = None,
    ) -> None:
        self.device, self.kernels = device, kernels or {}
        self.input_name, self.output_name = model.graph.input[0].name, model.graph.output[0].name
        model = with_batch(model, batch)
        self.pieces = split(model.graph)
        ends = (model.graph.input[0], model.graph.output[0])
        self.types = {end.name: TensorType((batch, *tile_shape(end)), np.dtype(np.float32)) for end in ends}
        self.sessions: list[Session] = []
        self.constants: dict[str, Array] = {}
        stored = {tensor.name: tensor for tensor in model.graph.initializer}
        for piece in self.pieces:
            if piece.is_kernel:
                for name in stored.keys() & piece.nodes[0].input:
                    self.constants[name] = device.upload(onnx.numpy_helper.to_array(stored[name]))
                    self.types[name] = TensorType(self.constants[name].shape, self.constants[name].dtype)
                self._add_kernel(piece)
            else:
                self._add_session(piece, piece_model(model, piece, self.types), open_session)

    def _add_kernel(self, piece: Piece) -> None:
        (node,) = piece.nodes
        if node.output[0] in self.kernels:
            shapes = self.kernels[node.output[0]].result_shapes
        else:
            shapes = [self.types[name].shape for name in node.input]
            checked_sizes(shapes, scan_order(node_attributes(node)))
        for name, shape in zip(node.output, shapes, strict=False):
            self.types[name] = TensorType(shape, np.dtype(np.float32))
        self.sessions.append(None)

    def _add_session(self, piece: Piece, content: bytes, open_session: Callable[[bytes], Session]) -> None:
        with onnx_runtime_errors("load"):
            session = open_session(content)
        for output in session.get_outputs():
            if output.name == self.output_name:
                continue
            if not all(isinstance(size, int) for size in output.shape):
                raise LfrtError(f"the shape of the model's tensor {output.name} depends on data: {output.shape}")
            element = onnx.TensorProto.DataType.Value(output.type.removeprefix("tensor(").rstrip(")").upper())
            self.types[output.name] = TensorType(tuple(output.shape), onnx.helper.tensor_dtype_to_np_dtype(element))
        self.sessions.append(session)


class Execution:
    """One thread's buffers, bound once. Write `input`, call it, and read `output`."""

    def __init__(self, graph: CompiledGraph, place: tuple[str, int], run_options: Any = None) -> None:
        device, share = graph.device, Share()
        buffers = {**graph.constants, graph.input_name: device.zeros(*graph.types[graph.input_name])}
        owners, sizes = share_buffers(graph.pieces, graph.types)
        memory = {owner: device.zeros((size,), graph.types[owner].dtype) for owner, size in sizes.items()}
        for name, owner in owners.items():
            buffers[name] = memory[owner][: graph.types[name].size].reshape(graph.types[name].shape)
        self._buffers = buffers  # the bindings hold only addresses
        self.input, self.output = buffers[graph.input_name], buffers[graph.output_name]
        self._steps: list[Work] = []
        self._kernels: dict[int, Callable[[Share], Work]] = {}  # by step
        for piece, session in zip(graph.pieces, graph.sessions, strict=True):
            if piece.is_kernel:
                (node,) = piece.nodes
                operands, results = ([buffers[name] for name in names] for names in (node.input, node.output))
                if node.output[0] in graph.kernels:
                    kernel = self._kernels[len(self._steps)] = partial(
                        graph.kernels[node.output[0]].bind, operands, results
                    )
                    self._steps.append(kernel(share))
                else:
                    self._steps.append(device.scan(operands, scan_order(node_attributes(node)), results[0]))
                continue
            binding = session.io_binding()
            for bind, names in ((binding.bind_input, piece.inputs), (binding.bind_output, piece.outputs)):
                for name in names:
                    bind(
                        name,
                        *place,
                        buffers[name].dtype.type,
                        buffers[name].shape,
                        device.address(buffers[name]),
                    )
            self._steps.append(partial(session.run_with_iobinding, binding, run_options))

    def __call__(self) -> None:
        _run(self._steps)

    def on_threads(self, count: int, together: Callable[[Sequence[Work]], None]) -> Work:
        """The same work, with each of lfrt's CPU kernels divided."""
        shares, steps = [Share(part, count) for part in range(count)], list(self._steps)
        for index, kernel in self._kernels.items():
            steps[index] = partial(together, [kernel(share) for share in shares])
        return partial(_run, steps)


def _run(steps: Sequence[Work]) -> None:
    with onnx_runtime_errors("run"):
        for step in steps:
            step()
