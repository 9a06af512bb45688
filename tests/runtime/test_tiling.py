import numpy as np
import pytest
from support.light_fields import chroma
from support.networks import noise
from support.tiles import model_of, repeated, uneven_enlargement

from lfrt.errors import LfrtError
from lfrt.lightfield.colour import luma
from lfrt.lightfield.layout import from_mosaic
from lfrt.lightfield.resize import resize
from lfrt.runtime.tasks import SpatialTask
from lfrt.runtime.tiling import axis_tables, plan_frame, view_windows

TASK = SpatialTask((2, 2), 2, (8, 8))


@pytest.mark.parametrize("seed", range(40))
def test_any_size_grid_and_batch_come_back_in_place(seed):
    rng = np.random.default_rng(seed)
    grid, tile, (scale, batch) = (tuple(rng.integers(1, top, 2).tolist()) for top in (4, 13, 5))
    views = noise((*(grid + rng.integers(0, 5, 2)), *rng.integers(1, 40, 2), 1), seed=seed)
    tiling = ("blended", "basiclfsr")[seed % 2]
    result = model_of(lambda tiles: repeated(tiles, scale), SpatialTask(grid, scale, tile), tiling, batch)(views)
    assert np.abs(result - repeated(views, scale)).max() < 1e-6


def test_the_gpu_kernels_limit_of_three_overlapping_tiles_holds():
    overlaps = {
        np.ptp(axis_tables(size, tile, 1, "blended").covering, axis=1).max()
        for tile in range(1, 41)
        for size in range(1, 130)
    }
    assert overlaps == {1, 2, 3}


def test_the_default_blend_is_by_squared_distance_on_few_tiles():
    tables = axis_tables(128, 32, 1, "blended")
    assert tables.starts.tolist() == [0, 24, 48, 72, 96]
    assert tables.blend[1, 2] == pytest.approx(2.5**2 / (2.5**2 + 5.5**2))
    assert len(axis_tables(128, 32, 1, "basiclfsr").starts) == 8


def test_each_view_comes_from_the_window_that_it_is_nearest_the_middle_of():
    assert view_windows(9, 5) == [(0, range(4)), (4, range(4, 9))]
    assert view_windows(11, 5) == [(0, range(4)), (3, range(4, 7)), (6, range(7, 11))]


def test_working_memory_is_about_one_row_of_tiles_whatever_the_height():
    tables, schedule = plan_frame((2, 2, 5000, 200, 3), np.dtype(np.uint8), TASK, "blended", 2)
    assert schedule.ring_size <= len(tables.columns.starts) + 4


def test_y_goes_through_the_network_and_chroma_and_alpha_are_resized():
    views, task = noise((2, 2, 8, 8, 4)), TASK
    result = model_of(uneven_enlargement, task)(views)
    expected_y = model_of(uneven_enlargement, task)(luma(views))
    assert np.abs(luma(result) - expected_y).max() < 1e-5
    assert np.abs(chroma(result[..., :3]) - resize(chroma(views[..., :3]), 2)).max() < 1e-5
    assert np.abs(result[..., 3:] - resize(views[..., 3:], 2)).max() < 1e-5


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, ">u2"])
def test_integers_are_rounded_and_clipped_but_floats_are_not(dtype):
    model, views = model_of(uneven_enlargement, TASK), noise((2, 2, 9, 9, 3), dtype)
    white = np.iinfo(dtype).max
    exact, result = model(views / white), model(views)
    assert result.dtype == dtype and exact.dtype == np.float64 and exact.min() < 0 and exact.max() > 1
    assert np.abs(result - exact.clip(0, 1) * white).max() < 0.52


def test_out_and_awkward_inputs():
    model, views = model_of(repeated, TASK), noise((2, 2, 9, 9, 3), np.float16)[:, ::-1]
    out = np.zeros((2, 2, 18, 36, 3), np.float16)[:, :, :, ::2]
    assert model(views, out=out) is out
    assert np.abs(out - model(views.astype(np.float32))).max() < 1e-3
    with pytest.raises(LfrtError, match="expected float16"):
        model(views, out=out[:1])


def test_basiclfsr_tiles_match_upstream(real_data):
    oracle, seen = np.load(real_data / "oracles/basiclfsr.npz"), []
    views = from_mosaic(oracle["divide_input"][..., None], (5, 5))
    result = model_of(lambda tiles: seen.append(tiles) or tiles, SpatialTask((5, 5), 1, (32, 32)), "basiclfsr")(views)
    assert np.array_equal(np.concatenate(seen).reshape(2, 2, 160, 160), oracle["divide_tiles"])
    assert np.array_equal(result, views)


def test_basiclfsr_keeps_each_tiles_middle_unblended():
    model = model_of(lambda tiles: np.indices(tiles.shape)[3] % 32.0, SpatialTask((1, 1), 1, (32, 32)), "basiclfsr")
    assert model(np.zeros((1, 1, 1, 40, 1), np.float32)).ravel().tolist() == [
        *range(8, 24),
        *range(8, 24),
        *range(8, 16),
    ]


@pytest.mark.parametrize(
    ("views", "message"),
    [
        (np.zeros((1, 4, 8, 8, 3), np.uint8), "--grid 1x2"),
        (np.zeros((2, 2, 8, 8), np.uint8), r"expected \(U, V, H, W, C\)"),
        (np.zeros((2, 2, 0, 8, 3), np.uint8), r"expected \(U, V, H, W, C\)"),
        (np.zeros((2, 2, 3, 8, 8), np.uint8), "1 to 4 channels"),
        (np.zeros((2, 2, 8, 8, 3), np.int64), "type int64"),
        (np.full((2, 2, 8, 8, 3), np.nan), "NaN"),
        (np.full((2, 2, 8, 8, 3), 255.0), "expected 0..1"),
        ("scene/", "expected a NumPy array"),
    ],
)
def test_bad_input_is_explained(views, message):
    with pytest.raises(LfrtError, match=message):
        model_of(repeated, TASK)(views)


def test_a_network_that_gives_nan_is_not_turned_into_black():
    with pytest.raises(LfrtError, match="network gave NaN"):
        model_of(lambda tiles: repeated(tiles) * np.nan, TASK)(np.zeros((2, 2, 3, 3, 3), np.uint8))
