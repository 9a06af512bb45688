"""At load, turns as much of a graph as it can into lfrt's CPU kernels. The file stays as it is.

`idioms` names the runs of nodes that are one layer, `lowering` gives each layer its best memory order, and
`grouping` joins neighbouring layers. What they do not know is left to ONNX Runtime.
"""

import onnx
from onnx import helper, numpy_helper

from lfrt.kernels.scan_node import DOMAIN
from lfrt.runtime.fusion.grouping import grouped
from lfrt.runtime.fusion.idioms import with_idioms
from lfrt.runtime.fusion.lowering import lowered
from lfrt.runtime.fusion.static_graph import StaticGraph
from lfrt.runtime.fusion.steps import Call
from lfrt.runtime.ort_executor import HostKernel


def fused(model: onnx.ModelProto) -> tuple[onnx.ModelProto, dict[str, HostKernel]]:
    """The new model, and each new node's kernel by its first output. `model` computes in FP32, on a batch of one."""
    graph = StaticGraph(model)
    if not graph.can_be_cut_anywhere():
        return model, {}
    nodes, kernels = [], {}
    for step in grouped(lowered(graph, with_idioms(graph)), graph):
        if isinstance(step, Call):
            kernels[step.outputs[0]] = HostKernel(step.kernel, [graph.shapes[name] for name in step.outputs])
            nodes.append(helper.make_node(type(step.kernel).__name__, step.inputs, step.outputs, domain=DOMAIN))
        else:
            nodes.append(step.as_proto())
    used = {name for node in nodes for name in node.input}
    constants = [numpy_helper.from_array(value, name) for name, value in graph.constants.items() if name in used]
    body = helper.make_graph(nodes, "fused", model.graph.input, model.graph.output, constants)
    return helper.make_model(body, opset_imports=model.opset_import, ir_version=model.ir_version), kernels
