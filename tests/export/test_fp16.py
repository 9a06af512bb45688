import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto
from support.graphs import with_a_broken_scan
from support.networks import SMALL_TILE, noise, small_export, small_raslf

import lfrt
from lfrt import shipped
from lfrt.errors import LfrtError
from lfrt.evaluation.protocol import run_trial
from lfrt.export import export_model, fp16
from lfrt.kernels.scan_node import SCAN
from lfrt.loading import load_file
from lfrt.runtime.backends import make_model
from lfrt.runtime.cpu_backend import CpuNetwork
from lfrt.runtime.device import run_on_host
from lfrt.runtime.graph_tools import element_types
from lfrt.runtime.model_file import specialised


def rounding(file, task=None):
    return CpuNetwork(specialised(file.proto, task or file.info.task), keep_rounding=True)


def test_the_rounding_is_real():
    graph = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 19]>
        square (float[batch, 2] x) => (float[batch, 2] y) {
            half = Cast <to = 10> (x)
            squared = Mul (half, half)
            ratio = Div (squared, half)
            y = Cast <to = 1> (ratio)
        }""")
    result = run_on_host(CpuNetwork(graph, keep_rounding=True), np.array([[1.0001, 300]], np.float32), (2,))
    assert result.tolist() == [[1, np.inf]]


def test_layers_are_half_but_the_scans_sum_its_norm_and_the_skip_are_not():
    model = small_export("fp16").proto
    types, nodes = element_types(model), model.graph.node
    producer = {node.output[0]: node for node in nodes}
    consumer = {node.input[0]: node for node in nodes}
    assert {types[node.output[0]] for node in nodes if node.op_type == "Conv"} == {TensorProto.FLOAT16}
    for node in (node for node in nodes if node.op_type == SCAN):
        assert [types[name] for name in node.input] == [TensorProto.FLOAT16] * 3 + [TensorProto.FLOAT] * 4
        while node.op_type != "LayerNormalization":
            assert types[node.output[0]] == TensorProto.FLOAT
            node = consumer[node.output[0]]
    waiting = [nodes[-1].input[0]]
    for name in waiting:
        assert types[name] != TensorProto.FLOAT16
        waiting += producer[name].input if name in producer else []
    assert "tiles" in waiting


def overflowing_network():
    """The same function, but one hidden tensor is 300,000 times as large."""
    network = small_raslf()
    with torch.no_grad():
        network.conv_init[0].weight *= 3e5
        network.conv_init[2].weight /= 3e5
    return network


def test_a_tensor_past_the_half_range_is_widened():
    file, tiles = export_model(overflowing_network(), precision="fp16", tile=SMALL_TILE), noise((2, 1, 4, 6))
    result = run_on_host(rounding(file), tiles, file.info.task.output_shape)
    assert np.abs(result - small_raslf()(torch.tensor(tiles)).detach().numpy()).max() < 1e-2
    assert TensorProto.FLOAT16 in element_types(file.proto).values()


@pytest.mark.filterwarnings("ignore:overflow")
def test_and_would_be_refused_if_it_were_not(monkeypatch):
    monkeypatch.setattr(fp16, "SAFE_PEAKS", (0, np.inf))
    with pytest.raises(LfrtError, match=r"differs from PyTorch.*--precision fp32"):
        export_model(overflowing_network(), precision="fp16", tile=SMALL_TILE)


@pytest.mark.parametrize("scan", range(6))
def test_the_tolerance_passes_rounding_and_fails_one_broken_scan(scan):
    file = load_file(shipped.DEFAULT_MODEL, "fp16")
    file.info.check(rounding(file))
    with pytest.raises(LfrtError, match="differs from its reference sample"):
        file.info.check(CpuNetwork(with_a_broken_scan(file.proto, scan), keep_rounding=True))


@pytest.mark.parametrize("name", shipped.names())
def test_half_precision_costs_under_a_hundredth_of_a_decibel(real_data, name):
    file = load_file(name, "fp16")
    models = [lfrt.load(name, "cpu"), make_model(lambda task: rounding(file, task), file.info, "cpu", "blended")]
    scene = lfrt.read(real_data / "scenes/translucent")
    exact, rounded = (run_trial(model, scene).scores().psnr for model in models)
    assert 0 < abs(exact - rounded) < 0.01
