import importlib.util
import json
import subprocess
import sys

import pytest
from support import rtx_build

from lfrt import shipped
from lfrt.export import export
from lfrt.models import create

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("tensorrt_rtx"), reason="needs TensorRT-RTX")


def build(path):
    run = subprocess.run([sys.executable, rtx_build.__file__, path], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1])


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_papers_network_builds_with_a_plugin_for_each_scan(tmp_path, precision):
    export(create("raslf-x4"), tmp_path / "model.onnx", precision=precision)
    facts = build(tmp_path / "model.onnx")
    assert facts["plugins"] >= 12 and facts["steps"] and not facts["torch"]


@pytest.mark.parametrize("name", shipped.names())
def test_shipped_models_build(name):
    path = shipped.onnx_path(name, "fp16")
    assert build(path)["bytes"] > path.stat().st_size / 3
