import importlib
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from support import rtx_build
from support.networks import DATA, noise
from torch import nn

import lfrt
from lfrt.errors import LfrtError
from lfrt.export import export, export_model
from lfrt.lightfield.layout import to_mosaic
from lfrt.models.without_cuda import without_cuda

ENLARGER = """
import torch
{imports}
class {name}(torch.nn.Module):
    def __init__(self, {parameters}):
        super().__init__()
        self.layer = {layer}

    def forward(self, x):
        return torch.nn.functional.interpolate(self.layer({given}), scale_factor={scale})
"""


def model_file(folder, imports="", name="Net", parameters="", layer="torch.nn.Conv2d(1, 1, 1)", given="x", scale=2):
    """Returns the arguments that export it."""
    (folder / "model").mkdir(exist_ok=True)
    (path := folder / "model" / "mine.py").write_text(ENLARGER.format(**locals()))
    torch.save({"module.layer.weight": torch.ones(1, 1, 1, 1), "module.layer.bias": torch.ones(1)}, folder / "mine.pth")
    return ["export", folder / "mine.pth", "--model-file", path, "--tile", "2", "-o", folder / "mine.onnx"]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_research_code_exports_unedited_to_a_compact_graph(cli, tmp_path, precision):
    torch.manual_seed(0)
    with without_cuda():
        exec((DATA / "habits.py").read_text(), code := {})
        network = code["get_model"](SimpleNamespace(angRes_in=3, scale_factor=2)).eval()
        views = noise((3, 3, 6, 5, 1))
        expected = network(torch.tensor(to_mosaic(views)[None, None, ..., 0]), [3, 3]).detach().numpy()
    torch.save({"state_dict": network.state_dict()}, checkpoint := tmp_path / "habits.pth")
    before = (list(sys.path), torch.cuda.set_device)

    options = ["--tile", "6x5", "--precision", precision, "-o", path := tmp_path / "habits.onnx"]
    cli("export", checkpoint, "--model-file", DATA / "habits.py", *options)
    model = lfrt.load(path)
    assert (model.info.task.grid, model.info.task.scale) == ((3, 3), 2)
    assert np.abs(to_mosaic(model(views))[..., 0] - expected).max() < (1e-4 if precision == "fp32" else 2e-2)
    nodes = Counter(node.op_type for node in onnx.load(path).graph.node)
    assert nodes["SelectiveScan"] == 5 and nodes["Slice"] < 30
    assert not nodes.keys() & {"Col2Im", "ScatterND", "Resize"}
    assert before == (sys.path, torch.cuda.set_device)
    assert not [name for name in sys.modules if name.startswith(("mamba_ssm", "selective_scan_cuda", "lfrt_user"))]
    assert rtx_build.in_a_new_process(path)["plugins"] >= 5


def test_a_file_imports_its_neighbours_and_takes_arguments(cli, tmp_path):
    (tmp_path / "option.py").write_text("import argparse\nargs = argparse.ArgumentParser().parse_args()")
    arguments = model_file(tmp_path, "from option import args", "Mine", "width", "torch.nn.Conv2d(1, 1, width)")
    assert "pass --arg width=VALUE" in cli(*arguments, fails=True)
    assert "has shape (1, 1, 1, 1); expected (1, 1, 3, 3)" in cli(*arguments, "--arg", "width=3", fails=True)
    assert "no argument depth" in cli(*arguments, "--arg", "width=1", "--arg", "depth=1", fails=True)
    cli(*arguments, "--arg", "width=1", "--grid", "1x4")
    assert lfrt.load(tmp_path / "mine.onnx").info.task.grid == (1, 4) and "option" not in sys.modules


def test_the_constructors_own_defaults_stand(cli, tmp_path):
    layer = "torch.nn.Conv2d(1, 1, 1); self.s = scale"
    cli(*model_file(tmp_path, parameters="scale=0.1, angRes=7", layer=layer, given="x * self.s"))
    assert lfrt.load(tmp_path / "mine.onnx")(np.ones((7, 7, 1, 1, 1), np.float32)).mean() == pytest.approx(1.1)


def test_a_mistyped_argument_is_refused(cli, tmp_path):
    arguments = model_file(tmp_path, parameters="args", layer="torch.nn.Conv2d(1, 1, getattr(args, 'width', 1))")
    assert "no argument widht" in cli(*arguments, "--arg", "widht=1", fails=True)


def test_a_file_in_a_package_is_run_once(cli, tmp_path):
    imports = "from . import registry; from mamba_ssm.ops.triton.layer_norm import RMSNorm, rms_norm_fn; registry.pop()"
    arguments = model_file(tmp_path, imports)
    (tmp_path / "model" / "__init__.py").write_text("registry = [1]\nfrom . import mine")
    torch.save({"params": torch.load(tmp_path / "mine.pth")}, tmp_path / "mine.pth")
    cli(*arguments)
    assert lfrt.load(tmp_path / "mine.onnx").info.task.scale == 2 and "model.mine" not in sys.modules


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_weight_norm_exports():
    assert export_model(nn.utils.weight_norm(nn.Conv2d(1, 1, 1)), tile=2).info.parameters == 3


def test_a_scale_that_the_weights_do_not_tell_is_asked_for(cli, tmp_path):
    arguments = model_file(
        tmp_path, parameters="scale", layer="torch.nn.Conv2d(1, 1, 1); self.s = scale", scale="self.s"
    )
    assert "pass --arg scale_factor=VALUE" in cli(*arguments, fails=True)
    cli(*arguments, "--arg", "scale_factor=3")
    assert lfrt.load(tmp_path / "mine.onnx").info.task.scale == 3


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            {"imports": "import no_such_plots.pyplot"},
            "mine.py, line 3: it imports no_such_plots, which is not installed",
        ),
        ({"imports": "from mamba_ssm import Mamba2", "layer": "Mamba2(4)"}, "uses Mamba2 (Mamba-2)"),
        ({"imports": "from mamba_ssm.utils.generation import decode", "given": "decode(x)"}, "uses decode"),
        ({"imports": "import random", "given": "x * random.random()"}, "calls Python's random"),
        ({"given": "torch.stack([x[index] for index in range(len(x))])"}, "one batch size only"),
        ({"given": "torch.nn.functional.gumbel_softmax(x)"}, "calls gumbel_softmax, which is random"),
        ({"given": "x + torch.randn(1)"}, "calls randn, which is random"),
        ({"given": "x.view(7, -1)"}, "mine.py, line 10: running the network on 5x5 views of 2x2 failed"),
        ({"given": "x if x.mean() > 0.5 else -x"}, "tracing the network failed"),
        ({"scale": 0.5}, "expected the same mosaic"),
        ({"name": "One(torch.nn.Module): pass\nclass Other"}, "name one of One, Other"),
    ],
)
def test_what_cannot_be_exported_is_named(cli, tmp_path, code, message):
    assert message in cli(*model_file(tmp_path, **code), fails=True)
    assert not (tmp_path / "mine.onnx").exists()


def test_a_live_module_that_imported_an_installed_mamba_ssm(tmp_path, monkeypatch):
    (ops := tmp_path / "mamba_ssm" / "ops").mkdir(parents=True)
    (ops / "selective_scan_interface.py").write_text("def selective_scan_fn(*_): raise RuntimeError('needs CUDA')")
    monkeypatch.syspath_prepend(tmp_path)
    installed = importlib.import_module("mamba_ssm.ops.selective_scan_interface")
    needs_cuda = installed.selective_scan_fn

    class Live(nn.Module):
        def __init__(self):
            super().__init__()
            self.scan, self.rates = needs_cuda, nn.Parameter(-torch.ones(4, 4))

        def forward(self, x):
            rows = x[:, 0]
            return (
                self.scan(rows, rows, self.rates, rows, rows)
                + installed.selective_scan_fn(rows, rows, self.rates, rows, rows)
            )[:, None]

    try:
        info = export(network := Live(), tmp_path / "live.onnx", tile=2, grid=(2, 2))
        assert info.task.scale == 1 and network.training and network.rates.requires_grad
        assert (
            network.scan is installed.selective_scan_fn is needs_cuda and sys.modules[installed.__name__] is installed
        )
    finally:
        for name in [name for name in sys.modules if name.startswith("mamba_ssm")]:
            del sys.modules[name]


def test_slices_that_are_no_transpose_are_left_alone():
    class Shuffle(nn.Module):
        def forward(self, x):
            return torch.cat([x[..., 1:2], x[..., :1], x[..., 2:]], dim=-1)

    assert "Concat" in {node.op_type for node in export_model(Shuffle(), tile=2, grid=(2, 2)).proto.graph.node}


def test_a_result_that_is_no_tensor_is_refused():
    class Pair(nn.Module):
        def forward(self, x):
            return x, x

    with pytest.raises(LfrtError, match="returns a tuple"):
        export_model(Pair())
