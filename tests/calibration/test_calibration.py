import json

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto
from support import rtx_build
from support.graphs import with_a_broken_scan

import lfrt
from lfrt.calibration import calibrate, crops
from lfrt.errors import LfrtError
from lfrt.evaluation.protocol import run_trial
from lfrt.export import export_model
from lfrt.loading import load_file
from lfrt.runtime.cpu_backend import CpuNetwork
from lfrt.runtime.graph_tools import element_types
from lfrt.runtime.tasks import SpatialTask
from lfrt.runtime.workload import workload
from lfrt.training.scenes import Renderer


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder, renderer = tmp_path_factory.mktemp("scenes"), Renderer(7, textures=4)
    for seed in range(3):
        np.save(folder / f"{seed}.npy", renderer.render(np.random.default_rng(seed), (5, 5), (64, 64)))
    return sorted(folder.iterdir())


def lost(models, path, **options):
    exact, quantised = (run_trial(lfrt.load(model), lfrt.read(path), **options).scores().psnr for model in models)
    return exact - quantised


def test_the_command_keeps_its_budget_on_an_unseen_scene(cli, scenes, tmp_path):
    common, models = ["export", "raslf-tiny-x4", "--tile", 8, "-o"], [tmp_path / "fp32.onnx", tmp_path / "int8.onnx"]
    cli(*common, models[0])
    int8 = ["--precision", "int8", "--calibration", scenes[0], "--calibration", scenes[1], "--json"]
    report = json.loads(cli(*common, models[1], *int8))
    assert report["precision"] == "int8" and report["loss"] <= 0.05 and report["int8_share"] > 0.6
    assert sum(layer["share"] for layer in report["kept_wide"]) + report["int8_share"] == pytest.approx(1)
    assert abs(lost(models, scenes[2])) < 0.05

    model = onnx.load(models[1])
    types, producers = element_types(model), {node.output[0]: node for node in model.graph.node}
    fed = [
        node
        for node in model.graph.node
        if any(getattr(producers.get(name), "op_type", "") == "DequantizeLinear" for name in node.input)
    ]
    assert len(fed) == report["int8_layers"] and {node.op_type for node in fed} == {"Conv", "MatMul"}
    assert {types[name] for node in fed for name in (*node.input, *node.output)} == {TensorProto.FLOAT16}
    with pytest.raises(LfrtError, match="reference sample"):
        load_file(models[1]).info.check(CpuNetwork(with_a_broken_scan(model, 0)))
    assert rtx_build.in_a_new_process(models[1])["plugins"]


def test_view_synthesis_too(scenes, tmp_path):
    file, report = calibrate(load_file("lfeifasr-tiny"), scenes[:2], budget=0.1)
    (tmp_path / "int8.onnx").write_bytes(file.serialise())
    assert report.int8_share > 0.3 and lost(["lfeifasr-tiny", tmp_path / "int8.onnx"], scenes[2], to=(5, 5)) < 0.1
    rtx_build.in_a_new_process(tmp_path / "int8.onnx")


class OneFragileLayer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = torch.nn.Conv2d(1, 16, 3, padding=1)
        self.sturdy, self.fragile = (torch.nn.Conv2d(16, 16, size, padding="same") for size in (3, 1))

    def forward(self, x):
        features = self.stem(x)
        # Almost nothing but the fragile layer's rounding, much enlarged.
        rounding = self.fragile(features) - self.fragile(features * 2) / 2 - self.fragile.bias[:, None, None] / 2
        residual = (0.01 * self.sturdy(features) + 60 * rounding).mean(1, keepdim=True)
        return torch.nn.functional.interpolate(x + residual, scale_factor=2, mode="bicubic")


def test_a_sensitive_layer_stays_wide_and_no_budget_is_refused(scenes):
    torch.manual_seed(0)
    file = export_model(OneFragileLayer(), tile=8)
    _, report = calibrate(file, scenes[:1])
    assert "16x16x3x3" not in report.table() and "too few channels" in report.table()
    assert {layer["weight"] for layer in report.kept_wide if "sensitive" in layer["why"]} == {"16x16x1x1"}
    with pytest.raises(LfrtError, match="no layer fits in INT8 within 1e-09 dB"):
        calibrate(file, scenes[:1], budget=1e-9)


def test_many_light_fields_are_neither_all_read_nor_shared_with_the_held_out(tmp_path, monkeypatch):
    for index in range(30):
        np.save(tmp_path / f"{index}.npy", np.zeros((2, 2, 16, 16, 1), np.uint8))
    opened = []
    monkeypatch.setattr(crops, "read", lambda path: opened.append(path) or lfrt.read(path))
    for_ranges, held_out = crops.draw_crops([tmp_path], SpatialTask((2, 2), 2, (8, 8)))
    assert len(opened) == 12 and not {crop.source for crop in for_ranges} & {crop.source for crop in held_out}


def test_one_light_field_gives_held_out_crops_of_other_pixels(tmp_path):
    numbered = np.arange(30 * 40, dtype=np.uint16).reshape(30, 40, 1)
    np.save(tmp_path / "one.npy", np.broadcast_to(numbered, (2, 2, *numbered.shape)))
    for_ranges, held_out = crops.draw_crops([tmp_path / "one.npy"], SpatialTask((2, 2), 2, (12, 12)))
    pixels = [{value for crop in group for value in crop.views.flat} for group in (for_ranges[:8], held_out)]
    assert min(map(len, pixels)) > 300 and not pixels[0] & pixels[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--precision", "int8"], "needs real light fields"),
        (["--budget", "0.1"], "add --precision int8"),
        (["--precision", "int8", "--calibration", "nowhere"], "cannot read nowhere"),
    ],
)
def test_missing_data_is_refused(cli, tmp_path, options, message):
    assert message in cli("export", "raslf-tiny-x4", "-o", tmp_path / "m.onnx", *options, fails=True)


def test_the_work_is_counted_as_by_hand():
    file = export_model(torch.nn.Sequential(torch.nn.Conv2d(1, 5, 3, padding=1), torch.nn.Conv2d(5, 1, 1)), tile=2)
    assert sorted(workload(file.proto, file.info.task).multiply_adds.values()) == [100 * 5, 100 * 5 * 9]
    file = load_file("raslf-tiny-x4")
    assert workload(file.proto, file.info.task).state_updates == 6 * 2 * 25 * 32 * 32 * 48


def test_bench_times_several_models(cli):
    first, second = json.loads(
        cli("bench", "raslf-tiny-x4-3x3", "lfeifasr-tiny", "--size", "9x8", "--repeats", 1, "--json")
    )
    assert first["megapixels_per_second"] * first["median_ms"] == pytest.approx(9 * 36 * 32 / 1000)
    assert first["times_the_floor"] > 0 and second["times_the_floor"] is None
