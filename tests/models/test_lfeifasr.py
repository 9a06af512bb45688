import numpy as np
import pytest
import torch
from support.networks import DATA

import lfrt
from lfrt.models import load_checkpoint
from lfrt.runtime.cpu_backend import CpuNetwork
from lfrt.runtime.device import run_on_host
from lfrt.runtime.model_file import ModelFile, specialised
from lfrt.runtime.tasks import AngularTask

ORACLE = np.load(DATA / "lfeifasr.npz")
STRIPS = np.ascontiguousarray(np.moveaxis(ORACLE["neighbours"].reshape(2, 3, 3, 5, 22), 1, -1))


def expected(views):
    """The query's coordinates, and upstream's output as (batch, views, 1 line, W, RGB)."""
    return ORACLE[f"coords_{views}"][:, 0, 0], np.moveaxis(ORACLE[f"output_{views}"], 1, -1)[:, :, None]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    from lfrt.export import export

    export(load_checkpoint(DATA / "lfeifasr.safetensors"), path := tmp_path_factory.mktemp("export") / "model.onnx")
    return path


@pytest.mark.parametrize("views", [7, 9])
def test_pytorch_matches_upstream(views):
    network, (coordinates, output) = load_checkpoint(DATA / "lfeifasr.safetensors"), expected(views)
    with torch.no_grad():
        assert np.abs(network.encoder(torch.tensor(STRIPS)).numpy() - ORACLE["features"]).max() < 1e-4
        assert np.abs(network(torch.tensor(STRIPS), torch.tensor(coordinates).float()).numpy() - output).max() < 1e-4


def test_without_neighbours_too(tmp_path):
    tensors = load_checkpoint(DATA / "lfeifasr.safetensors").state_dict()
    torch.save({key: value for key, value in tensors.items() if "skip_conv" not in key}, tmp_path / "m0.pth")
    features = load_checkpoint(tmp_path / "m0.pth").encoder(torch.tensor(STRIPS[:, :, 2:3])).detach().numpy()
    assert np.abs(features - ORACLE["features_no_neighbours"]).max() < 1e-4


@pytest.mark.parametrize("views", [7, 9])
def test_one_exported_file_matches_upstream_on_every_grid(exported, views):
    coordinates, output = expected(views)
    task = AngularTask(2, False, (1, 22), tuple(coordinates.tolist()))
    network = CpuNetwork(specialised(ModelFile.read(exported).proto, task))
    assert np.abs(run_on_host(network, STRIPS, task.output_shape) - output).max() < 1e-4


def test_the_pipeline_asks_for_upstreams_coordinates(exported):
    made = lfrt.load(exported)(STRIPS[:1], to=(1, 9))
    new = [1, 2, 3, 5, 6, 7]
    assert np.abs(made[0, new, 2] - expected(9)[1][0, new, 0]).max() < 1e-4
