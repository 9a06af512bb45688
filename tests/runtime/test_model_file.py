import json

import onnx
import pytest
from support.graphs import with_a_broken_scan
from support.networks import small_export

import lfrt
from lfrt.errors import LfrtError


def with_metadata(content, **changes):
    model = onnx.load_from_string(content)
    model.metadata_props[0].value = json.dumps(json.loads(model.metadata_props[0].value) | changes)
    return model.SerializeToString()


def without_metadata(content):
    model = onnx.load_from_string(content)
    del model.metadata_props[:]
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:1000], "damaged, or not an ONNX file"),
        (lambda content: b"", "no lfrt metadata"),
        (without_metadata, "no lfrt metadata"),
        (lambda content: with_metadata(content, format_version=2), "format version is 2.*upgrade lfrt"),
        (lambda content: with_metadata(content, grid="five"), "metadata is damaged"),
        (lambda content: with_metadata(content, scale=4), "but its metadata says"),
        (lambda content: with_a_broken_scan(onnx.load_from_string(content)).SerializeToString(), "reference sample"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, damage, message):
    (tmp_path / "model.onnx").write_bytes(damage(small_export().serialise()))
    with pytest.raises(LfrtError, match=message):
        lfrt.load(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("nonesuch",), "neither a file nor a shipped model"),
        (("raslf-tiny-x4", "gpu"), "no back end called 'gpu'"),
        ((__file__, "torch"), "is not a checkpoint"),
    ],
)
def test_a_wrong_name_is_refused(arguments, message):
    with pytest.raises(LfrtError, match=message):
        lfrt.load(*arguments)
