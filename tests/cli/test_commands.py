import json
import os
import subprocess
import sys

import numpy as np
import pytest
from support import HAS_GPU
from support.networks import noise

import lfrt
from lfrt import diagnosis, shipped
from lfrt.errors import LfrtError
from lfrt.runtime import cuda_backend

without_gpu = pytest.mark.skipif(HAS_GPU, reason="needs a machine with no GPU")


def in_a_new_process(*arguments, prelude="", **environment):
    script = f"import sys\n{prelude}\nfrom lfrt.cli import main\nmain()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)


def hiding(*modules):
    return f"sys.modules.update(dict.fromkeys({modules}))"


@pytest.fixture
def scene(tmp_path):
    lfrt.write(tmp_path / "scene", noise((5, 5, 6, 7, 3), np.uint8))
    return tmp_path / "scene"


def test_run_needs_no_torch_and_no_writable_cache(scene, tmp_path, default_model):
    unwritable = "import numba.core.caching as c; c.CacheImpl._locator_classes = []"
    prelude = hiding("torch", "triton", "onnxscript", "onnx_ir") + "\n" + unwritable
    run = in_a_new_process("run", scene, "-o", tmp_path / "out", "--backend", "cpu", prelude=prelude)
    assert "5x5 views of 28x24" in run.stderr and "on cpu" in run.stderr
    assert np.array_equal(lfrt.read(tmp_path / "out"), default_model(lfrt.read(scene)))


def test_export_without_torch_says_what_to_install(tmp_path):
    run = in_a_new_process("export", "raslf-tiny-x4", "-o", tmp_path / "m.onnx", prelude=hiding("torch"))
    assert run.returncode == 1 and run.stderr.count("\n") == 1 and "pip install '.[export]'" in run.stderr


def test_help_imports_nothing_heavy():
    assert "Usage: lfrt" in in_a_new_process("--help", prelude=hiding("numpy", "numba", "onnx")).stdout


@pytest.mark.parametrize(
    ("shape", "options", "expected"),
    [
        ((5, 5, 1, 1, 3), [], (5, 5, 4, 4, 3)),
        ((6, 7, 3, 2, 1), [], (6, 7, 12, 8, 1)),
        ((7, 7, 3, 2, 3), ["--views", "5x5", "-m", "raslf-tiny-x2"], (5, 5, 6, 4, 3)),
        ((3, 4, 3, 2, 3), [], (3, 4, 12, 8, 3)),
        ((3, 3, 3, 2, 3), ["--to", "1x48"], (1, 48, 3, 2, 3)),
        ((3, 3, 3, 2, 3), ["-m", "lfeifasr-tiny", "-m", "raslf-tiny-x4", "--to", "5x5"], (5, 5, 12, 8, 3)),
    ],
)
def test_run_gives_the_views_asked_for(cli, tmp_path, shape, options, expected):
    np.save(tmp_path / "in.npy", np.full(shape, 30_000, np.uint16))
    cli("run", tmp_path / "in.npy", "-o", tmp_path / "out.npy", *options)
    result = np.load(tmp_path / "out.npy")
    assert (result.shape, result.dtype) == (expected, np.uint16)
    assert np.abs(result / 30_000 - 1).max() < 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--views", "2x2"], "lfrt export raslf-tiny-x4 --grid 2x2"),
        (["--views", "7x7"], "cannot keep 7x7 of its 5x5"),
        (["-m", "lfeifasr-tiny"], "--to 7x7"),
        (["-m", "raslf-tiny-x4", "--to", "7x7"], "needs a model that synthesises"),
        (["--to", "99999x99999"], "the limit is 32 GiB"),
    ],
)
def test_a_mistake_leaves_no_output(cli, scene, tmp_path, options, message):
    assert message in cli("run", scene, "-o", tmp_path / "out", *options, fails=True)
    assert list(tmp_path.iterdir()) == [scene]


def test_the_input_is_never_overwritten_and_output_only_on_request(cli, scene, tmp_path):
    assert "never overwritten" in cli("run", scene, "-o", scene, "--overwrite", fails=True)
    lfrt.write(tmp_path / "out", noise((6, 6, 2, 2, 3)))
    assert "--overwrite" in cli("run", scene, "-o", tmp_path / "out", fails=True)
    cli("run", scene, "-o", tmp_path / "out", "--overwrite")
    assert lfrt.read(tmp_path / "out").shape == (5, 5, 24, 28, 3)


def test_info(cli, scene):
    assert json.loads(cli("info", "--json")).keys() == set(shipped.names())
    assert json.loads(cli("info", scene, "--json")).items() >= {"grid": [5, 5], "width": 7, "type": "uint8"}.items()
    assert "32x32" in cli("info", "raslf-tiny-x4")
    assert json.loads(cli("info", shipped.checkpoint_path("raslf-tiny-x2"), "--json"))["scale"] == 2


@without_gpu
@pytest.mark.parametrize("backend", [None, "tensorrt", "cuda"])
def test_gpu_commands_end_in_one_message(scene, tmp_path, backend):
    arguments = ["run", scene, "-o", tmp_path / "out", "--backend", backend] if backend else ["build", "raslf-tiny-x4"]
    run = in_a_new_process(*arguments)
    assert run.returncode == 1 and run.stderr.count("\n") == 1 and "no NVIDIA driver" in run.stderr


@without_gpu
def test_doctor_tests_what_it_can_and_says_how_to_mend_the_rest():
    findings = {finding["subject"]: finding for finding in json.loads(in_a_new_process("doctor", "--json").stdout)}
    assert [findings[f"{name} back end"]["works"] for name in ("tensorrt", "cuda", "cpu", "torch")] == [
        False,
        False,
        True,
        True,
    ]
    assert "pip uninstall" in findings["onnxruntime-gpu"]["remedy"]


@pytest.mark.parametrize(("release", "jetpack", "works"), [(35, "5", False), (36, "6", True), (38, "7", True)])
def test_doctor_knows_jetpack(monkeypatch, tmp_path, release, jetpack, works):
    (tmp_path / "release").write_text(f"# R{release} (release), REVISION: 4.3")
    monkeypatch.setattr(diagnosis, "TEGRA_RELEASE", tmp_path / "release")
    finding = next(finding for finding in diagnosis.diagnose() if finding.subject == "JetPack")
    assert (finding.detail, finding.works) == (jetpack, works)


def test_the_clash_of_the_two_onnx_runtimes_is_explained(monkeypatch, tmp_path):
    for name in ("onnxruntime", "onnxruntime_gpu"):
        (folder := tmp_path / f"{name}-1.0.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(LfrtError, match=r"both installed.*pip uninstall"):
        cuda_backend.check_installed()
