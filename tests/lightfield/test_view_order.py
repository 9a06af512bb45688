import numpy as np
import pytest
from support.light_fields import cheap_model, shifted_views, speckle

import lfrt
from lfrt.lightfield.view_order import is_one_axis_reversed


@pytest.mark.parametrize("parallax", [0.1, -0.6, 1.5, -4])
@pytest.mark.parametrize("grid", [(2, 2), (3, 4)])
def test_parallax_shows_the_order(grid, parallax):
    views = shifted_views(grid, (192, 256), parallax)
    variants = [views, views[::-1], views[:, ::-1], views[::-1, ::-1]]
    assert list(map(is_one_axis_reversed, variants)) == [False, True, True, False]


def test_no_evidence_gives_no_answer():
    still = shifted_views((3, 3), (64, 64), 0)
    noisy = still + speckle(still.shape) // 32
    for views in (still, noisy, still * 0, speckle(still.shape), still[:1], still[:, :, :3]):
        assert is_one_axis_reversed(views) is None


def test_run_feeds_the_right_order_and_returns_the_given_one(caplog):
    views, model = shifted_views((2, 2), (64, 64), 0.7), cheap_model()
    assert np.array_equal(lfrt.run(views, model), right := model(views)) and not caplog.messages
    assert np.array_equal(lfrt.run(views[::-1], model), right[::-1]) and len(caplog.messages) == 1
    assert not np.array_equal(lfrt.run(views[::-1], model, check_order=False), right[::-1])


def test_real_scenes(real_data):
    for scene in [*(real_data / "scenes").iterdir(), *(real_data / "inputs").iterdir()]:
        views, is_reversed = lfrt.read(scene), "reversed" in scene.name
        assert is_one_axis_reversed(views) is is_reversed, scene.name
        assert is_one_axis_reversed(views[::-1]) is not is_reversed, scene.name
    dragons, model = real_data / "inputs/dragons_rows_reversed", cheap_model((5, 5), (32, 32))
    assert np.array_equal(lfrt.run(lfrt.read(dragons), model)[::-1], model(lfrt.read(dragons, flip="rows")))
