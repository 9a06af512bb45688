"""Small graphs, written node by node, and lfrt's result for them beside stock ONNX Runtime's."""

from collections import Counter

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lfrt.runtime.cpu_backend import CpuNetwork
from lfrt.runtime.device import run_on_host
from lfrt.runtime.folding import with_batch
from lfrt.runtime.fusion import fused
from lfrt.runtime.graph_tools import cpu_session
from lfrt.runtime.widen import widened


def fused_kinds(model):
    return Counter(node.op_type for node in fused(with_batch(widened(model), 1))[0].graph.node)


class Graph:
    """`graph.Relu(x)` adds a node. Arrays and lists among the operands become constants. `x` is the input."""

    def __init__(self, *shape, seed=0):
        self.rng, self._nodes, self._constants = np.random.default_rng(seed), [], []
        self._tile = self.rng.standard_normal((1, *shape), np.float32)
        self.x = self.Reshape("tiles", shape)

    def weight(self, *shape):
        return self.rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(np.prod(shape[1:])))

    def __getattr__(self, kind):
        def add(*operands, outputs=1, **attributes):
            names = [f"{kind}{len(self._nodes)}.{index}" for index in range(outputs)]
            self._nodes.append(helper.make_node(kind, list(map(self._name, operands)), names, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def _name(self, operand):
        if isinstance(operand, str):
            return operand
        value = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        self._constants.append(numpy_helper.from_array(value, f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def check(self, *results, tolerance=1e-5):
        """On one thread and divided among three. Returns the kinds of node that ran."""
        flat = [self.Reshape(result, [1, -1]) for result in results]
        output = self.Concat(*flat, axis=1) if len(flat) > 1 else flat[0]
        tiles = helper.make_tensor_value_info("tiles", onnx.TensorProto.FLOAT, self._tile.shape)
        graph = helper.make_graph(self._nodes, "g", [tiles], [onnx.ValueInfoProto(name=output)], self._constants)
        model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])
        (expected,) = cpu_session(model.SerializeToString()).run(None, {"tiles": self._tile})
        model.graph.output[0].CopyFrom(helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, expected.shape))
        for threads in (1, 3):
            network = CpuNetwork(model, threads)
            run_on_host(network, 100 * self._tile, expected.shape[1:])  # what this leaves behind must not matter
            found = run_on_host(network, self._tile, expected.shape[1:])
            np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())
        return set(fused_kinds(model)) - {"Reshape"}
