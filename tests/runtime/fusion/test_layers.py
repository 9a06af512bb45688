import math

import numpy as np
import pytest
from onnx import TensorProto, ValueInfoProto, helper
from support.fusion import Graph

LAST, FIRST = {"perm": [0, 2, 3, 1]}, {"perm": [0, 3, 1, 2]}


def gelu(graph, x, root=math.sqrt(2)):  # noqa: B008
    return graph.Mul(x, graph.Mul(0.5, graph.Add(graph.Erf(graph.Div(x, root)), 1.0)))


def silu(graph, x):
    return graph.Mul(x, graph.Sigmoid(x))


@pytest.mark.parametrize(
    ("kernel", "shape", "taps", "options"),
    [
        ("Winograd", (2, 16, 8, 40), (32, 3, 3), {"pads": [1, 1, 1, 1]}),
        ("Winograd", (1, 48, 19, 15), (16, 3, 3), {"pads": [2, 0, 2, 2], "dilations": [2, 1]}),
        ("Winograd", (3, 16, 3, 35), (48, 1, 7), {"pads": [0, 3, 0, 3]}),
        ("Winograd", (2, 16, 43), (16, 5), {"pads": [1, 3], "dilations": [3]}),
        ("Patch", (2, 3, 7, 9), (21, 3, 5), {"pads": [1, 2, 0, 2]}),
        ("Patch", (1, 21, 11, 10), (80, 2, 3), {"strides": [2, 3], "dilations": [2, 1], "pads": [0, 1, 1, 0]}),
        ("Patch", (5, 16, 3, 4), (1, 3, 1), {}),
        ("Patch", (1, 16, 4, 4), (16, 1, 1), {"pads": [1, 1, 1, 1]}),
    ],
)
def test_convolutions(kernel, shape, taps, options):
    graph = Graph(*shape)
    y = graph.Conv(graph.x, graph.weight(taps[0], shape[1], *taps[1:]), graph.weight(taps[0]), **options)
    assert f"{kernel}Convolution" in graph.check(graph.LeakyRelu(y, alpha=0.2))


@pytest.mark.parametrize("width", [16, 5])
def test_a_dense_block_reads_its_parts_where_they_lie(width):
    graph = Graph(2, 8, 8, 16)
    x = graph.Transpose(graph.x, **FIRST)
    for index in range(3):
        made = graph.Conv(x, graph.weight(width, 16 + index * width, 3, 3), pads=[1] * 4)
        x = graph.Concat(x, graph.Relu(made) if width == 16 else made, axis=1)
    assert "LineProgram" not in graph.check(made)
    assert "Concat" not in graph.check(graph.Conv(x, graph.weight(7, 16 + 3 * width, 1, 1)))


@pytest.mark.parametrize("channels", [32, 21])
@pytest.mark.parametrize("size", [(5, 8), (1, 1), (2, 37)])
def test_a_chain_with_several_windows_is_one_program(channels, size):
    graph = Graph(4, *size, channels)

    def depthwise(x, taps, pads):
        weights = graph.weight(channels, 1, *taps), graph.weight(channels)
        return graph.Transpose(graph.Conv(graph.Transpose(x, **FIRST), *weights, pads=pads, group=channels), **LAST)

    first = silu(graph, depthwise(graph.x, (3, 3), [1, 1, 1, 1]))
    second = gelu(graph, depthwise(graph.MatMul(first, graph.weight(channels, channels)), (5, 2), [1, 0, 3, 1]))
    third = depthwise(graph.Sub(second, graph.x), (1, 7), [0, 6, 0, 0])
    assert graph.check(graph.Mul(graph.Add(third, first), second)) == {"LineProgram"}
    graph.check(first, depthwise(third, (3, 3), [1, 1, 1, 1]))


def test_a_mamba_block_in_its_own_layouts():
    graph = Graph(3, 35, 16)
    x = graph.LayerNormalization(graph.x, graph.weight(16), graph.weight(16), epsilon=0.1)
    both = graph.MatMul(graph.weight(64, 16), graph.Reshape(graph.Transpose(x, perm=[2, 0, 1]), [16, -1]))
    x, gate = graph.Split(
        graph.Transpose(graph.Reshape(both, [64, 3, 35]), perm=[1, 0, 2]), [32, 32], axis=1, outputs=2
    )
    x = graph.Mul(silu(graph, graph.Conv(x, graph.weight(32, 1, 4), pads=[3, 0], group=32)), silu(graph, gate))
    x = graph.Einsum(graph.Reshape(x, [3, 1, 32, 35]), graph.weight(1, 20, 32), equation="b k d l, k c d -> b k l c")
    y = graph.Gemm(graph.Reshape(x, [-1, 20]), graph.weight(3, 20), graph.weight(3), transB=1)
    assert graph.check(y) == {"LineProgram"}


def test_arithmetic_with_constants():
    graph = Graph(2, 19, 3, 5)
    x = graph.Conv(graph.x, graph.weight(19, 19, 1, 1))
    x = graph.Sub(graph.weight(19, 1, 1), graph.Add(graph.Mul(x, graph.weight(1, 19, 1, 1)), 0.3))
    x = graph.Sub(graph.PRelu(x, graph.weight(19, 1, 1)), graph.weight(19, 1, 1))
    assert graph.check(x) == {"StridedCopy", "LineProgram"}
    assert {"Add", "Mul", "Div"} < graph.check(
        graph.Add(x, graph.weight(3, 1)), graph.Mul(graph.ReduceMean(x, [2, 3]), x), graph.Div(1.0, graph.Exp(x))
    )


def test_activations_over_their_whole_range():
    values = np.concatenate([np.linspace(-12, 12, 1594), [100, -100, 1e4, -1e4, 0, 1e-20]]).astype(np.float32)
    for activation in (gelu, silu):
        graph = Graph(100, 16)
        x = graph.Add(graph.Mul(graph.x, 0.0), values.reshape(100, 16))
        assert graph.check(graph.Div(activation(graph, x), 1 + np.abs(values.reshape(100, 16))), tolerance=3e-7) == {
            "LineProgram",
            "Add",
            "Div",
        }


def test_relu_of_minus_infinity_is_zero():
    graph = Graph(4, 16)
    assert graph.check(graph.Relu(graph.Add(graph.x, np.array([-np.inf, 0] * 8, np.float32)))) == {"LineProgram"}


@pytest.mark.parametrize(("zero", "is_fused"), [(np.int8(0), True), (np.int8(3), False), (np.uint8(0), False)])
def test_int8_rounding_is_exact(zero, is_fused):
    graph = Graph(50, 7)
    kinds = graph.check(graph.DequantizeLinear(graph.QuantizeLinear(graph.x, 0.013, zero), 0.013, zero), tolerance=0)
    assert (kinds == {"LineProgram"}) == is_fused


@pytest.mark.parametrize(
    ("scale", "pads", "is_fused"), [(2, [1] * 4, True), (3, [1] * 4, True), (2, [2, 2, 0, 0], False)]
)
def test_the_papers_upsampler(scale, pads, is_fused):
    graph = Graph(2, 5, 4, 19)
    x = graph.Conv(graph.x, graph.weight(32 * scale**2, 5, 1, 1), pads=[0] * 4)
    x = graph.LeakyRelu(graph.DepthToSpace(x, blocksize=scale, mode="CRD"), alpha=0.2)
    assert ("Upsampler" in graph.check(graph.Conv(x, graph.weight(1, 32, 3, 3), pads=pads))) == is_fused


def test_lookalikes_are_left_to_onnx_runtime():
    graph = Graph(2, 16, 4, 16)
    x, gate = graph.x, graph.Sigmoid(graph.x)
    kinds = graph.check(
        gelu(graph, x, root=1.5),
        graph.Mul(graph.Relu(x), graph.Sigmoid(x)),
        graph.Add(graph.Mul(x, gate), gate),
        graph.Conv(x, graph.weight(16, 4, 3, 3), group=4),
        graph.Conv(x, graph.weight(16, 1, 3, 3), group=16),
        graph.Conv(x, graph.weight(16, 16, 2, 2), auto_pad="SAME_LOWER"),
        graph.LayerNormalization(x, graph.weight(4, 16), axis=2),
        graph.Gemm(graph.Reshape(x, [-1, 16]), graph.weight(16, 16), alpha=2.0),
        graph.Einsum(x, graph.weight(16, 16, 5), equation="bkld,kdc->bklc"),
        graph.DepthToSpace(x, blocksize=2),
    )
    assert {"Erf", "Sigmoid", "Conv", "LayerNormalization", "Gemm", "Einsum", "DepthToSpace"} < kinds


def test_sizes_read_from_inner_tensors_do_not_stop_fusion():
    graph = Graph(6, 16)
    x = graph.x
    for _ in range(2):
        x = graph.Reshape(graph.Relu(x), graph.Shape(graph.Relu(x)))
    assert graph.check(x) == {"LineProgram"}


def branching(graph, x):
    branches = {
        name: helper.make_graph([helper.make_node(kind, [x], [kind])], kind, [], [ValueInfoProto(name=kind)])
        for name, kind in (("then_branch", "Relu"), ("else_branch", "Neg"))
    }
    return graph.If(graph.Greater(graph.ReduceMax(graph.x, keepdims=0), 0.0), **branches)


@pytest.mark.parametrize(
    "layer",
    [
        lambda graph, x: graph.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1),
        lambda graph, x: graph.Resize(x, "", np.array([1, 1, 1, 0.7], np.float32), mode="linear"),
        lambda graph, x: graph.Add(x, graph.Cast(graph.Size(graph.NonZero(x)), to=1)),
        lambda graph, x: graph.SequenceAt(graph.SplitToSequence(x, 1, axis=0), 0),
        lambda graph, x: graph.Cast(graph.Cast(x, to=TensorProto.BFLOAT16), to=1),
        branching,
    ],
)
def test_a_graph_that_cannot_be_cut_everywhere_runs_whole(layer):
    graph = Graph(1, 16, 5, 10)
    y = graph.Conv(layer(graph, graph.Relu(graph.x)), graph.weight(16, 16, 1, 1))
    assert "Conv" in graph.check(graph.GlobalAveragePool(y))
