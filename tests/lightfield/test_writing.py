import itertools
import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageSequence
from scipy.io import loadmat
from support.light_fields import contents, shifted_views, speckle

import lfrt
from lfrt.errors import LfrtError
from lfrt.lightfield.images import read_image

VIEWS = speckle((2, 3, 20, 30, 3))
FILES = ["a.npy", "a.npz", "a.mat", "a.h5", "a.png", "a.tif"]


@pytest.mark.parametrize("name", ["a", *FILES])
@pytest.mark.parametrize("seed", range(12))
def test_round_trip(tmp_path, name, seed):
    rng = np.random.default_rng(seed)
    grid, dtype = tuple(rng.integers(1, 5, 2).tolist()), [np.uint8, np.uint16, np.float32][seed % 3]
    views = speckle((*grid, *rng.integers(1, 8, 2), 1 + seed % 4), dtype, seed)
    layout = ["mosaic", "lenslet"][seed // 6]
    lfrt.write(tmp_path / name, views, layout=layout)
    found = lfrt.read(tmp_path / name, **{"grid": grid, "layout": layout} if name in ("a.png", "a.tif") else {})
    if dtype == np.float32 and name in ("a", "a.png"):
        views = np.rint(views * 65535).astype(np.uint16)
    assert found.dtype == views.dtype and np.array_equal(found, views)


def test_other_programs_find_each_view_where_they_expect_it(tmp_path):
    for name, layout in [("m.png", "mosaic"), ("l.png", "lenslet"), ("a.mat", "mosaic"), ("a", "mosaic")]:
        lfrt.write(tmp_path / name, VIEWS, layout=layout)
    assert np.array_equal(read_image(tmp_path / "m.png")[20:, 60:], VIEWS[1, 2])
    assert np.array_equal(read_image(tmp_path / "l.png")[1::2, 2::3], VIEWS[1, 2])
    assert np.array_equal(read_image(tmp_path / "a/view_02_03.png"), VIEWS[1, 2])
    assert np.array_equal(loadmat(tmp_path / "a.mat")["LF"], VIEWS)


def test_a_mat_file_too_large_for_version_5(tmp_path, monkeypatch):
    monkeypatch.setattr("lfrt.lightfield.array_files._MATLAB_5_BYTES", 10)
    lfrt.write(tmp_path / "a.mat", views := speckle((2, 3, 4, 5, 4), np.float32))
    assert np.array_equal(lfrt.read(tmp_path / "a.mat"), views)
    with pytest.raises(NotImplementedError, match=r"v7\.3"):
        loadmat(tmp_path / "a.mat")


def test_a_quilt_starts_at_the_bottom_left(tmp_path):
    views = speckle((3, 6, 4, 5, 3))
    lfrt.write(path := tmp_path / "a_qs3x2a1.25.png", views)
    image = read_image(path)
    assert np.array_equal(image[4:, :5], views[1, 0]) and np.array_equal(image[:4, 10:], views[1, 5])
    assert np.array_equal(lfrt.read(path), views[1:2])
    with pytest.raises(LfrtError, match="--to 1x48"):
        lfrt.write(tmp_path / "a_qs8x6a0.75.png", views)


@pytest.mark.parametrize("name", ["a.gif", "a.webp"])
def test_a_preview_steps_from_neighbour_to_neighbour(tmp_path, name):
    views = shifted_views((2, 3), (24, 32), 3)
    lfrt.write(tmp_path / name, views)
    with Image.open(tmp_path / name) as animation:
        frames = [np.array(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(animation)]
    shown = [int(np.abs(views - frame).mean(axis=(2, 3, 4)).argmin()) for frame in frames]
    assert shown == [0, 1, 2, 5, 4, 3, 4, 5, 2, 1]


@contextmanager
def files_limited_to(size):
    """Writing past it fails as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", ["a", *FILES, "a.jpg", "a.gif", "a.webp"])
def test_earlier_output_survives_a_mistake_and_a_full_disk(tmp_path, name):
    lfrt.write(tmp_path / name, VIEWS // 2)
    before = contents(tmp_path)
    with pytest.raises(LfrtError, match="--overwrite"):
        lfrt.write(tmp_path / name, VIEWS)
    for room in (1000, max(map(len, before.values())) * 3 // 4):
        with pytest.raises(LfrtError, match=f"cannot write .*{name}: File too large"), files_limited_to(room):
            lfrt.write(tmp_path / name, VIEWS, overwrite=True)
    assert contents(tmp_path) == before


def test_a_kill_at_any_step_leaves_one_whole_light_field(tmp_path, monkeypatch):
    """A copy of the folder before each step is what a kill there would leave."""
    earlier, copies = speckle((3, 2, 20, 30, 3), seed=1), itertools.count()
    lfrt.write(folder := tmp_path / "out", earlier)
    (folder / "notes.txt").write_text("mine")

    def copying_first(step):
        return lambda *arguments: (shutil.copytree(folder, tmp_path / f"copy{next(copies)}"), step(*arguments))[1]

    with monkeypatch.context() as patch:
        for name in ("rename", "unlink", "rmdir"):
            patch.setattr(Path, name, copying_first(getattr(Path, name)))
        lfrt.write(folder, VIEWS, overwrite=True)
    count = next(copies)
    assert count > 12
    for copy in (tmp_path / f"copy{number}" for number in range(count)):
        assert np.array_equal(lfrt.read(copy), earlier if copy.name == "copy0" else VIEWS)
        lfrt.write(copy, VIEWS[:1], overwrite=True)
        assert np.array_equal(lfrt.read(copy), VIEWS[:1]) and (copy / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "views", "message"),
    [
        ("a.png", np.full((2, 2, 2, 2, 1), np.nan), "NaN"),
        ("a.npy", [1, 2], "found a list"),
        ("a.exr", VIEWS, "a file that ends in .npy"),
        ("a_eslf.png", VIEWS, "14x14"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, name, views, message):
    with pytest.raises(LfrtError, match=message):
        lfrt.write(tmp_path / name, views)
    assert not list(tmp_path.iterdir())
