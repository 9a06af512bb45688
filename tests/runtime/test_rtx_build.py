import pytest
from support.rtx_build import in_a_new_process as build

from lfrt import shipped
from lfrt.export import export
from lfrt.models import create


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_papers_network_builds_with_a_plugin_for_each_scan(tmp_path, precision):
    export(create("raslf-x4"), tmp_path / "model.onnx", precision=precision)
    facts = build(tmp_path / "model.onnx")
    assert facts["plugins"] >= 12 and facts["steps"] and not facts["torch"]


@pytest.mark.parametrize("name", shipped.names())
def test_shipped_models_build(name):
    path = shipped.onnx_path(name, "fp16")
    assert build(path)["bytes"] > path.stat().st_size / 3
