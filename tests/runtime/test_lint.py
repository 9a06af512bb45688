import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.networks import small_export

from lfrt.errors import LfrtError
from lfrt.runtime.graph_tools import copied
from lfrt.runtime.tensorrt.builder import for_tensorrt
from lfrt.runtime.tensorrt.lint import lint


def first(model, op_type):
    return next(node for node in model.graph.node if node.op_type == op_type)


def drop_namespace(model):
    attributes = first(model, "SelectiveScan").attribute
    attributes.remove(next(attribute for attribute in attributes if attribute.name == "plugin_namespace"))


def mix_types(model):
    first(model, "Conv").input[0] = "tiles"


def newer_opset(model):
    next(opset for opset in model.opset_import if not opset.domain).version = 21


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (drop_namespace, "lacks the attribute plugin_namespace"),
        (mix_types, "mixes FP16 and FP32"),
        (newer_opset, "opset 21"),
    ],
)
def test_what_only_a_newer_tensorrt_would_take_is_refused(damage, message):
    model = copied(small_export("fp16").proto)
    assert not for_tensorrt(model, 2, 8).functions
    damage(model)
    with pytest.raises(LfrtError, match=message):
        for_tensorrt(model, 2, 8)


def test_a_function_body_is_refused():
    with pytest.raises(LfrtError, match="would hide the plugin"):
        lint(small_export().proto, small_export().proto.graph)


def quantised(zero=np.int8, scale=np.float16, opset=19, axis=0):
    constants = {
        "scale": np.array(0.1, scale),
        "zero": np.array(0, zero),
        "weights": np.ones((2, 2, 1, 1), np.int8),
        "scales": np.ones(2, np.float16),
    }
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["whole"]),
        helper.make_node("DequantizeLinear", ["whole", "scale", "zero"], ["coarse"]),
        helper.make_node("DequantizeLinear", ["weights", "scales"], ["kernel"], axis=axis),
        helper.make_node("Conv", ["coarse", "kernel"], ["y"]),
    ]
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT16, [1, 2, 4, 4])] for name in "xy"]
    graph = helper.make_graph(
        nodes, "q", *ends, [numpy_helper.from_array(value, name) for name, value in constants.items()]
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"zero": np.uint8}, "zero point of type INT8"),
        ({"scale": np.float32}, "another type than its data"),
        ({"opset": 17}, "needs opset 19"),
        ({"axis": 1}, "another axis"),
    ],
)
def test_quantisation_that_only_rtx_accepts_is_refused(fault, message):
    for_tensorrt(quantised(), 1, 8)
    with pytest.raises(LfrtError, match=message):
        for_tensorrt(quantised(**fault), 1, 8)
