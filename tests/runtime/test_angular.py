import numpy as np
import pytest
from support.networks import noise
from support.tiles import FunctionNetwork

import lfrt
from lfrt.errors import LfrtError
from lfrt.lightfield.view_positions import interpolate_linearly
from lfrt.runtime import angular
from lfrt.runtime.angular import AngularModel
from lfrt.runtime.cpu_device import CpuDevice
from lfrt.runtime.model_file import ModelInfo
from lfrt.runtime.tasks import AngularTask


def linear_model(seen=None):
    def network_for(task):
        def interpolate(strips):
            if seen is not None:
                seen.append(len(strips) * task.tile[0])
            return task.skip(strips)

        return FunctionNetwork(interpolate, 2, CpuDevice())

    return AngularModel(network_for, ModelInfo(AngularTask(2, True), 0), "linear")


@pytest.mark.parametrize(
    ("given", "wanted", "channels"),
    [
        ((3, 3), (7, 7), 3),
        ((3, 3), (41, 41), 1),
        ((3, 3), (1, 48), 4),
        ((3, 3), (4, 6), 2),
        ((3, 3), (3, 3), 3),
        ((1, 3), (1, 9), 3),
        ((5, 4), (9, 10), 3),
        ((2, 3), (2, 5), 3),
    ],
)
def test_three_stages_of_linear_interpolation_are_bilinear(given, wanted, channels, monkeypatch):
    monkeypatch.setattr(angular, "_STRIP_PIXELS", 100)
    views = noise((*given, 7, 5, channels))
    assert np.abs(linear_model()(views, to=wanted) - interpolate_linearly(views, wanted)).max() < 1e-6


def test_each_epi_is_encoded_once():
    linear_model(lines := [])(noise((3, 3, 6, 10, 3)), to=(9, 9))
    assert sum(lines) == 9 * 6 + 3 * 10


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float64])
def test_given_views_come_back_unchanged(dtype):
    views = noise((3, 3, 4, 5, 3), dtype)
    result = linear_model()(views, to=(7, 9))
    assert result.dtype == dtype and np.array_equal(result[::3, ::4], views)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_batch_may_mix_given_integer_views_with_new_ones(dtype):
    views, white = noise((3, 3, 4, 5, 3), dtype), np.iinfo(dtype).max
    assert np.abs(linear_model()(views, to=(7, 9)) - white * interpolate_linearly(views / white, (7, 9))).max() < 0.52


def test_too_few_views_are_refused():
    with pytest.raises(LfrtError, match="at least 3 given ones"):
        linear_model()(noise((2, 2, 4, 4, 3)), to=(7, 7))


def test_back_ends_and_strip_sizes_agree(monkeypatch):
    views = noise((3, 3, 11, 14, 3))
    whole = lfrt.load("lfeifasr-tiny", "torch")(views, to=(4, 5))
    monkeypatch.setattr(angular, "_STRIP_PIXELS", 200)
    assert np.abs(lfrt.load("lfeifasr-tiny", "cpu")(views, to=(4, 5)) - whole).max() < 1e-4
