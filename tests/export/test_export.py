import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from support.graphs import with_a_broken_scan
from support.networks import DATA, SMALL_TILE, noise, small_export, small_raslf

import lfrt
from lfrt.errors import LfrtError
from lfrt.export import export, exporter
from lfrt.lightfield.layout import from_mosaic, to_mosaic


@pytest.mark.parametrize("scale", [2, 4])
@pytest.mark.parametrize(("kind", "tile"), [("", "12"), ("_nonsquare", "7x10")])
def test_l2fmamba_matches_upstream_through_the_commands(cli, tmp_path, scale, kind, tile):
    oracle = np.load(DATA / f"l2fmamba_x{scale}.npz")
    np.save(tmp_path / "in.npy", from_mosaic(oracle[f"input{kind}"][0, 0, ..., None], (5, 5)))
    cli("export", DATA / f"l2fmamba_x{scale}.safetensors", "-o", tmp_path / "model.onnx", "--tile", tile)
    cli("run", tmp_path / "in.npy", "-o", tmp_path / "out.npy", "-m", tmp_path / "model.onnx")
    assert np.abs(to_mosaic(np.load(tmp_path / "out.npy"))[..., 0] - oracle[f"output{kind}"]).max() < 1e-4


def test_the_file_is_as_documented():
    content = small_export().serialise()
    model = onnx.load_from_string(content)
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, {opset.domain: opset.version for opset in model.opset_import}) == (9, {"": 19, "lfrt": 1})
    assert [node.op_type for node in model.graph.node if node.domain] == ["SelectiveScan"] * 3
    metadata = json.loads(model.metadata_props[0].value)
    assert (
        metadata.items() >= {"format_version": 1, "task": "spatial", "grid": [2, 2], "scale": 2, "tile": [2, 3]}.items()
    )
    assert b".py" not in content


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_stock_onnx_runtime_runs_any_batch_without_lfrt(tmp_path, precision):
    (tmp_path / "model.onnx").write_bytes(small_export(precision).serialise())
    np.save(tmp_path / "in.npy", tiles := noise((3, 1, 4, 6)))
    script = """
import sys; sys.modules["lfrt"] = None
import numpy, onnxruntime
numpy.save("out.npy", onnxruntime.InferenceSession("model.onnx").run(None, {"tiles": numpy.load("in.npy")})[0])
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = small_raslf()(torch.tensor(tiles)).detach().numpy()
    assert np.abs(np.load(tmp_path / "out.npy") - expected).max() < (1e-5 if precision == "fp32" else 1e-2)


def with_a_broken_body(model):
    step = next(node for node in model.functions[0].node if node.op_type == "Scan")
    body = next(attribute.g for attribute in step.attribute if attribute.name == "body")
    next(node for node in body.node if node.op_type == "Exp").op_type = "Sigmoid"
    return model


@pytest.mark.parametrize(("damage", "runtime"), [(with_a_broken_scan, "lfrt's runtime"), (with_a_broken_body, "stock")])
def test_one_broken_scan_fails_the_export_and_writes_nothing(monkeypatch, tmp_path, damage, runtime):
    finish = exporter.finish
    monkeypatch.setattr(exporter, "finish", lambda graph: damage(finish(graph)))
    (path := tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(LfrtError, match=f"in {runtime}.* differs from PyTorch"):
        export(small_raslf(), path, tile=SMALL_TILE)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


def test_a_checkpoint_gives_the_same_on_both_back_ends(tmp_path):
    torch.save(small_raslf().state_dict(), path := tmp_path / "model.pth")
    views, models = noise((3, 2, 40, 9, 3)), [lfrt.load(path), lfrt.load(path, "cpu")]
    assert [model.backend for model in models] == ["torch", "cpu"]
    assert np.abs(models[0](views) - models[1](views)).max() < 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--tile", "4000"], "choose a smaller one"),
        (["--tile", "0"], "expected rows and columns"),
        (["--grid", "7x7"], "knows 5x5 views"),
        (["-o", "model.pth"], "ends in .onnx"),
    ],
)
def test_bad_options_are_refused(cli, tmp_path, options, message):
    assert message in cli("export", "raslf-tiny-x4", "-o", tmp_path / "model.onnx", *options, fails=True)
