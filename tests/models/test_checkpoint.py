import argparse
from pathlib import Path

import pytest
import torch
from support.networks import small_raslf

from lfrt.errors import LfrtError
from lfrt.models import create, first_paths, load_checkpoint, save_checkpoint


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def assert_same(loaded, network):
    assert loaded.config == network.config
    assert all(torch.equal(value, network.state_dict()[key]) for key, value in loaded.state_dict().items())


@pytest.mark.parametrize(
    ("name", "wrap"),
    [
        ("bare.pth", lambda state: state),
        ("parallel.pt", lambda state: prefixed("module.", state)),
        ("basiclfsr.PTH", lambda state: {"epoch": 3, "state_dict": state, "args": argparse.Namespace(lr=1)}),
        ("both.ckpt", lambda state: {"state_dict": prefixed("module._orig_mod.", state)}),
        ("lightning.ckpt", lambda state: {"state_dict": {**prefixed("net.", state), "loss.scale": torch.ones(1)}}),
    ],
)
def test_checkpoints_as_people_save_them(tmp_path, name, wrap):
    network = small_raslf()
    torch.save(wrap(network.state_dict()), tmp_path / name)
    assert_same(load_checkpoint(tmp_path / name), network)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("raslf-x2", {"channels": 24, "groups": 3, "states": 5, "grid": (3, 3)}),
        ("raslf-x4", {"groups": 1, "paths": first_paths((4, 2, 1)), "aggregation": "concatenate", "scale": 3}),
        ("raslf-x4", {"groups": 1, "grid": (1, 4), "scan_expansion": 2, "mlp_expansion": 1}),
        ("raslf-x4", {"groups": 1, "paths": (("uv:hw",), ("huwv", "wvhu"), ("uh:vw",))}),
        ("l2fmamba-x4", {"groups": 2}),
        ("lfeifasr", {"blocks": 2, "growth": 8, "neighbours": 1, "decoder": (8, 12)}),
        ("lfeifasr-tiny", {}),
    ],
)
def test_settings_are_recovered_from_the_tensors(tmp_path, name, changes):
    network = create(name, **changes)
    save_checkpoint(network, tmp_path / "model.safetensors")
    assert_same(load_checkpoint(tmp_path / "model.safetensors"), network)


KEY = "layers.1.blocks.0.mlp.fc2.weight"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state | {KEY: torch.ones(8, 31)}, rf"{KEY} has shape \(8, 31\); expected \(8, 32\)"),
        (lambda state: {key: value for key, value in state.items() if key != KEY}, f"{KEY} is missing"),
        (lambda state: state | {"attention.weight": torch.ones(2)}, "attention.weight.* is not part of RASLF"),
        (lambda state: state | {KEY: state[KEY] / 0}, f"{KEY} holds NaN or infinity"),
        (lambda state: {"conv.weight": torch.ones(2)}, "no network that lfrt knows"),
        (lambda state: prefixed("net.", state) | prefixed("ema.", state), "several networks"),
        (lambda state: [1, 2], "holds a list"),
    ],
)
def test_a_mismatch_is_named(tmp_path, change, message):
    torch.save(change(dict(small_raslf().state_dict())), tmp_path / "model.pth")
    with pytest.raises(LfrtError, match=message):
        load_checkpoint(tmp_path / "model.pth")


def test_a_pickle_runs_no_code(tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    torch.save({"state_dict": Toucher()}, tmp_path / "model.pth")
    with pytest.raises(LfrtError, match="can run code"):
        load_checkpoint(tmp_path / "model.pth")
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("name", ["cut.pth", "cut.safetensors"])
@pytest.mark.parametrize("kept", [0, 500])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    save_checkpoint(small_raslf(), path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(LfrtError, match=f"{name}: not a readable checkpoint"):
        load_checkpoint(path)
