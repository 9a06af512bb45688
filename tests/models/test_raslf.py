import numpy as np
import pytest
import torch
from support.networks import DATA, small_raslf

from lfrt.errors import LfrtError
from lfrt.models import create, first_paths, load_checkpoint
from lfrt.models.adapt import pruned, with_grid

SEVEN = first_paths((2, 4, 1))


@pytest.mark.parametrize(
    ("name", "changes", "parameters"),
    [
        ("raslf-x4", {}, 953_152),
        ("raslf-x2", {}, 904_000),
        ("l2fmamba-x4", {}, 1_088_448),
        ("l2fmamba-x2", {}, 1_039_296),
        ("raslf-x4", {"paths": first_paths((4, 4, 4))}, 1_012_544),
        ("raslf-x4", {"paths": first_paths((2, 4, 4))}, 982_848),
        ("raslf-x4", {"paths": first_paths((2, 2, 2))}, 923_456),
        ("raslf-x4", {"groups": 8}, 1_653_824),
        ("raslf-x4", {"paths": first_paths((4, 4, 4)), "aggregation": "concatenate"}, 1_085_888),
        ("raslf-x4", {"paths": SEVEN, "groups": 12}, 2_309_952),
        ("raslf-x4", {"paths": SEVEN, "groups": 16}, 2_995_776),
        ("raslf-x4", {"paths": SEVEN, "channels": 128}, 3_486_336),
        ("raslf-x4", {"paths": SEVEN, "channels": 256}, 13_411_584),
        ("raslf-x4", {"aggregation": "concatenate"}, 1_026_496),
        ("raslf-x4", {"groups": 12}, 2_354_496),
        ("raslf-x4", {"groups": 16}, 3_055_168),
        ("raslf-x4", {"channels": 128}, 3_520_128),
        ("raslf-x4", {"channels": 256}, 13_495_552),
        ("lfeifasr", {}, 13_690_179),
    ],
)
def test_parameter_counts_match_the_papers(name, changes, parameters):
    assert sum(parameter.numel() for parameter in create(name, **changes).parameters()) == parameters


@pytest.mark.parametrize("scale", [2, 4])
@pytest.mark.parametrize("kind", ["", "_nonsquare"])
def test_l2fmamba_matches_upstream(scale, kind):
    network, oracle = load_checkpoint(DATA / f"l2fmamba_x{scale}.safetensors"), np.load(DATA / f"l2fmamba_x{scale}.npz")
    output = network(torch.tensor(oracle[f"input{kind}"])).detach().numpy()
    assert np.abs(output - oracle[f"output{kind}"]).max() < 1e-4


@pytest.mark.parametrize("paths", [first_paths((2, 4, 2)), (("uv:hw",), ("hw:uv",), ("uh:vw", "vw:uh"))])
def test_every_weight_learns_on_an_oblong_grid_of_oblong_views(paths):
    network = small_raslf(grid=(2, 3), groups=3, paths=paths)
    output = network(torch.rand(2, 1, 2 * 4, 3 * 5))
    output.square().sum().backward()
    assert output.shape == (2, 1, 16, 30)
    assert [name for name, weight in network.named_parameters() if not weight.grad.flatten(0).ne(0).any()] == []


def test_dual_anchors_refine_the_first_and_the_last_stage():
    anchors = create("raslf-x4", channels=1, groups=3).daa
    anchors.load_state_dict({"spatial": torch.tensor([[2.0], [3]]), "geometric": torch.tensor([[4.0], [5]])})
    assert [float(each.detach()) for each in anchors(list(torch.tensor([[1.0], [10], [100]])))] == [321, 154]


def test_pruning_drops_the_later_paths_and_nothing_else():
    full = small_raslf(paths=first_paths((4, 4, 4)))
    with torch.no_grad():
        for mixer in (full.layers[0].blocks[0].op_sai, full.layers[2].blocks[0].op_mac):
            mixer.x_proj_weight[2:] = 0
            mixer.Ds[2 * 8 :] = 0
    mosaic = torch.rand(1, 1, 6, 8)
    assert torch.allclose(pruned(full, (2, 4, 2))(mosaic), full(mosaic), atol=1e-5)


def test_a_smaller_grid_takes_the_central_views_embeddings():
    network = small_raslf(grid=(5, 5))
    smaller, mosaic = with_grid(network, (1, 3)), torch.rand(1, 1, 4, 12)
    assert torch.equal(smaller.ang_embed, network.ang_embed[:, :, 11:14])
    assert torch.equal(smaller(mosaic), network(mosaic, (1, 3)))
    with pytest.raises(LfrtError, match="knows 5x5 views"):
        with_grid(network, (7, 7))


def test_mistakes_are_explained():
    with pytest.raises(LfrtError, match="choose from raslf-x4"):
        create("raslf")
    with pytest.raises(LfrtError, match="mosaic of 2x2 views"):
        small_raslf()(torch.rand(1, 1, 5, 4))
    with pytest.raises(LfrtError, match="u, v, h and w once"):
        small_raslf(paths=(("hw",),) * 3)(torch.rand(1, 1, 4, 4))
