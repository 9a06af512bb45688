import csv
import json

import numpy as np
import pytest
from PIL import Image

import lfrt
from lfrt.evaluation.protocol import run_trial
from lfrt.lightfield.colour import luma
from lfrt.lightfield.metrics import psnr
from lfrt.lightfield.resize import resize
from lfrt.training.scenes import Renderer

BICUBIC = {
    4: {
        "chess": (28.2750, 0.91695),
        "general_11": (27.8980, 0.84257),
        "town": (26.8186, 0.86504),
        "translucent": (27.4017, 0.90516),
    },
    2: {
        "chess": (34.1344, 0.97976),
        "general_11": (31.6991, 0.92751),
        "town": (32.2728, 0.95723),
        "translucent": (35.1191, 0.98388),
    },
}


def rendered(grid, size, seed=5):
    return Renderer(seed, textures=3).render(np.random.default_rng(seed), grid, size)


@pytest.mark.parametrize("scale", [4, 2])
def test_the_shipped_models_on_real_scenes(cli, real_data, scale):
    report = json.loads(cli("eval", real_data / "scenes", "-m", f"raslf-tiny-x{scale}", "--json"))
    for scene in report["scenes"]:
        assert [scene["baseline_psnr"], scene["baseline_ssim"]] == pytest.approx(
            BICUBIC[scale][scene["scene"]], abs=1e-4
        )
        assert scene["psnr"] > scene["baseline_psnr"] + 1
    assert len(report["scenes"]) == 4 and report["mean"]["psnr"] > report["mean"]["baseline_psnr"] + 3.5


def test_view_synthesis_on_real_scenes(cli, real_data):
    scenes = [real_data / "scenes" / name for name in ("town", "translucent")]
    mean = json.loads(cli("eval", *scenes, "-m", "lfeifasr-tiny", "--json"))["mean"]
    assert mean["baseline_psnr"] + 2 < mean["psnr"] < 60  # the given views, which are exact, do not count


@pytest.mark.parametrize(
    ("name", "gain"), [("raslf-tiny-x4", 2), ("raslf-tiny-x2", 2), ("raslf-tiny-x4-3x3", 1.5), ("lfeifasr-tiny", 2)]
)
def test_each_shipped_model_beats_its_baseline_on_an_unseen_rendered_scene(name, gain):
    scores = run_trial(lfrt.load(name), rendered((7, 7), (64, 64))).scores()
    assert scores.psnr > scores.baseline_psnr + gain


@pytest.mark.parametrize("grid", [(2, 2), (1, 4)])
def test_the_default_model_exports_for_small_rigs(cli, tmp_path, grid):
    cli("export", "raslf-tiny-x4", "--grid", f"{grid[0]}x{grid[1]}", "-o", tmp_path / "rig.onnx")
    scores = run_trial(lfrt.load(tmp_path / "rig.onnx"), rendered(grid, (128, 128))).scores()
    assert scores.psnr > scores.baseline_psnr + 0.7


def test_default_tiles_leave_no_seams(default_model):
    truth = luma(rendered((5, 5), (32, 320)))
    error = np.abs(default_model(resize(truth, 1 / 4)) - truth)
    overlapped = lfrt.load(tiling="basiclfsr")(resize(truth, 1 / 4))
    excess = (error - np.abs(overlapped - truth)).mean(axis=(0, 1, 2, 4))
    assert excess.max() < 0.15 * error.mean() and psnr(overlapped, truth).mean() > 20


def test_the_table_the_csv_and_the_picture(cli, tmp_path):
    lfrt.write(tmp_path / "scenes" / "=1+1", rendered((5, 5), (22, 31)))
    table = cli("eval", tmp_path / "scenes", "--csv", tmp_path / "scores.csv", "--pictures", tmp_path / "pictures")
    with (tmp_path / "scores.csv").open() as file:
        scene, mean = csv.DictReader(file)
    assert (scene["scene"], mean["scene"]) == ("'=1+1", "mean")
    assert f"{float(scene['psnr']):.3f}" in table.splitlines()[1] and "bicubic" in table
    assert np.asarray(Image.open(tmp_path / "pictures" / "=1+1-comparison.png")).std() > 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "needs at least 5x5 views"),
        (["--to", "7x7"], "--to is for view synthesis"),
        (["-m", "lfeifasr-tiny", "--to", "6x6"], "odd numbers"),
    ],
)
def test_a_scene_that_cannot_be_scored_is_named(cli, tmp_path, options, message):
    np.save(tmp_path / "small.npy", np.zeros((3, 3, 16, 16, 3)))
    assert message in (said := cli("eval", tmp_path / "small.npy", *options, fails=True)) and "small.npy" in said
