import os
import subprocess
import sys
from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from support.networks import noise

import lfrt
from lfrt.errors import LfrtError
from lfrt.lightfield.layout import to_mosaic
from lfrt.models import create, load_checkpoint, save_checkpoint
from lfrt.models.adapt import with_grid
from lfrt.models.config import PRESETS, RAAS_PATHS
from lfrt.training import trainer
from lfrt.training.recipes import RECIPES, Stage
from lfrt.training.scenes import Renderer
from lfrt.training.snapshot import snapshot_path
from lfrt.training.sources import Stored
from lfrt.training.trainer import Options, train


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "scene.npy"
    np.save(path, Renderer(3, textures=2).render(np.random.default_rng(0), (5, 5), (128, 128)))
    return str(path)


@pytest.fixture
def small_paper_recipe(monkeypatch):
    monkeypatch.setitem(PRESETS, "raslf-x2", replace(PRESETS["raslf-x2"], channels=8, groups=1, states=2, grid=(2, 2)))
    stages = tuple(replace(stage, patch=4) for stage in RECIPES["raslf-x2"].stages)
    monkeypatch.setitem(RECIPES, "raslf-x2", replace(RECIPES["raslf-x2"], stages=stages))


def test_the_papers_schedule():
    recipe = RECIPES["raslf-x4"]
    found = [recipe.at(epoch / 210) for epoch in (1, 31, 179, 181, 196)]
    assert [rate for _, rate in found] == [2e-4, 1e-4, 2e-4 / 32, 5e-5, 2.5e-5]
    assert [stage.all_paths for stage, _ in found] == [True, True, True, False, False]


@pytest.mark.parametrize(("preset", "killed_at"), [("raslf-x2", 5), ("raslf-x2", 13), ("lfeifasr-tiny", 5)])
def test_a_resumed_run_ends_with_the_same_weights(small_paper_recipe, scene, tmp_path, monkeypatch, preset, killed_at):
    options = Options(preset, (scene,), (scene,), steps=14, batch=1, device="cpu")
    monkeypatch.setattr(trainer, "_VALIDATION_BATCHES", 1)
    train(options, tmp_path / "whole.safetensors")
    take_step = trainer._Run._take_step

    def until_killed(run, progress):
        if run.step == killed_at:
            raise KeyboardInterrupt
        return take_step(run, progress)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer._Run, "_take_step", until_killed)
        train(options, path := tmp_path / "resumed.safetensors", save_seconds=0)
    with pytest.raises(LfrtError, match="seed = 0, not 1"):
        train(replace(options, seed=1), path)
    train(options, path)
    assert path.read_bytes() == (tmp_path / "whole.safetensors").read_bytes()
    assert not snapshot_path(path).exists()
    assert getattr(load_checkpoint(path).config, "paths", RAAS_PATHS) == RAAS_PATHS


@pytest.mark.parametrize("preset", ["raslf-tiny-x4-3x3", "lfeifasr-tiny"])
def test_training_learns(scene, tmp_path, monkeypatch, preset):
    monkeypatch.setitem(RECIPES, preset, replace(RECIPES[preset], stages=(Stage(1, 5e-3, patch=8),), batch=2))
    monkeypatch.setattr(trainer, "_WARM_UP_STEPS", 5)
    before, after = (train(Options(preset, (scene,), (scene,), steps=steps), tmp_path / "m.pth") for steps in (1, 60))
    assert after > before + 0.3


def test_fine_tuning_keeps_the_layers_and_takes_the_presets_scale(cli, scene, tmp_path):
    arguments = ["train", "raslf-tiny-x2", "--from", "raslf-tiny-x4-3x3", "-o", path := tmp_path / "tuned.pth"]
    cli(*arguments, "--data", scene, "--validation", scene, "--minutes", 0.01)
    tuned, source = load_checkpoint(path), lfrt.loading.load_network("raslf-tiny-x4-3x3")
    assert tuned.config == replace(source.config, scale=2)
    assert 0 < (tuned.mla[0].weight - source.mla[0].weight).abs().max() < 0.02
    assert "--overwrite" in cli(*arguments, fails=True)


def test_two_processes_train_one_network(scene, tmp_path):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    command = ["-m", "lfrt", "train", "lfeifasr-tiny", "--data", scene, "--validation", scene, "--steps=3", "--batch=1"]
    subprocess.run(
        [*launcher, *command, "--device=cpu", "-o", tmp_path / "two.pth"],
        check=True,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )
    train(Options("lfeifasr-tiny", (scene,), (scene,), steps=3, batch=1, device="cpu"), tmp_path / "one.pth")
    two, one = (load_checkpoint(tmp_path / name).encoder.SFENet1.weight for name in ("two.pth", "one.pth"))
    assert 1e-5 < (two - one).abs().max() < 1e-2


def shift_between(first, second):
    """In whole pixels, of a point of light."""
    return np.subtract(*(np.unravel_index(view.argmax(), view.shape[:2]) for view in (second, first))).tolist()


@pytest.mark.parametrize("kind", ["npy", "h5"])
def test_augmentation_keeps_the_parallax_of_both_axes_alike(tmp_path, kind):
    views = np.zeros((3, 3, 8, 8, 1), np.float32)
    for u, v in np.ndindex(3, 3):
        views[u, v, 1 + u, 3 + v] = 1
    (folder := tmp_path / "SR_3x3_4x" / "set").mkdir(parents=True)
    if kind == "npy":
        np.save(folder / "scene.npy", views)
    else:
        with h5py.File(folder / "000001.h5", "w") as file:
            file["Hr_SAI_y"] = to_mosaic(views)[..., 0].T
    source, rng = Stored([folder], False, (5, 5)), np.random.default_rng(0)
    patches = [source.patch(rng, (3, 3), (8, 8)) for _ in range(60)]
    assert len({patch.tobytes() for patch in patches}) == 8
    assert all(shift_between(patch[0, 0], patch[2, 1]) == [2, 1] for patch in patches)
    with pytest.raises(LfrtError, match="training needs at least 5x5"):
        source.patch(rng, (5, 5), (8, 8))


def test_rendered_parallax_is_alike_on_both_axes():
    def disparity(first, second, axis):
        slope = np.gradient(first + second, axis=axis) / 2
        return ((second - first) * slope).sum() / (slope**2).sum()

    renderer = Renderer(0, colour=False, textures=2)
    scenes = [renderer.render(np.random.default_rng(seed), (2, 2), (64, 64)) for seed in range(12)]
    down, across = np.array([[disparity(s[0, 0], s[1, 0], 0), disparity(s[0, 0], s[0, 1], 1)] for s in scenes]).T
    assert np.corrcoef(down, across)[0, 1] > 0.7 and down.std() > 0.1


@pytest.mark.parametrize("grid", [(5, 5), (2, 2), (1, 4)])
def test_averaging_scans_give_the_mean_less_this_view_on_any_grid(tmp_path, grid):
    save_checkpoint(create("raslf-tiny-x4"), tmp_path / "tiny.pth")
    network, shape = with_grid(load_checkpoint(tmp_path / "tiny.pth"), grid), (*grid, 2, 3)
    x = torch.tensor(noise((*shape, network.config.channels)))
    x[..., 0] = 16
    for layer, axes in zip(network.layers, [(0, 1), 1, 0], strict=False):
        y = layer.blocks[0].mixer._scan(x.flatten(0, 3)[None], slice(None), shape).view(x.shape)
        assert (y - (x.mean(axes, keepdim=True) - x))[..., 1:].abs().max() < 1e-4
