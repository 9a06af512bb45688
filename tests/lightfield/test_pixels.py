import numpy as np
import pytest
import torch
from support.light_fields import chroma
from support.networks import noise

from lfrt.lightfield.colour import luma
from lfrt.lightfield.metrics import psnr, ssim
from lfrt.lightfield.resize import resize


@pytest.mark.parametrize("scale", [2, 4])
def test_colour_resize_and_metrics_match_basiclfsr(real_data, scale):
    oracle, rgb = np.load(real_data / "oracles/basiclfsr.npz"), np.load(real_data / "formats/expected.npy")
    small = resize(y := luma(rgb), 1 / scale)
    large = resize(small, scale)
    for found, key in ((y, "y"), (small, f"y_down_x{scale}"), (large, f"y_up_x{scale}")):
        assert np.abs(found[..., 0] - oracle[key]).max() < 1e-12
    assert np.abs(chroma(rgb) - oracle["cbcr"]).max() < 1e-7
    assert np.abs(psnr(large, y) - oracle[f"psnr_views_x{scale}"]).max() < 1e-4
    assert np.abs(ssim(large, y) - oracle[f"ssim_views_x{scale}"]).max() < 1e-5


@pytest.mark.parametrize("size", [(1, 1), (2, 7)])
def test_the_skip_is_pytorchs_bicubic(size):
    image = noise((*size, 1), np.float64)
    expected = torch.nn.functional.interpolate(torch.tensor(image[None, None, ..., 0]), scale_factor=4, mode="bicubic")
    assert np.abs(resize(image, 4, "torch")[..., 0] - expected.numpy()).max() < 1e-12


def test_matlabs_shrinking_keeps_a_ramp_and_removes_the_finest_stripes():
    x = np.arange(40.0)
    assert np.allclose(resize((x + (-1) ** x)[None, :, None], 1 / 4)[0, 2:-2, 0], np.arange(2, 8) * 4 + 1.5)


def test_luma_spans_the_studio_range():
    assert np.allclose(luma(np.array([[0] * 3, [255] * 3], np.uint8)).ravel(), [16 / 255, 235 / 255])


def test_metrics_of_a_known_offset():
    image = np.full((12, 12, 1), 0.5)
    assert psnr(image + 0.1, image) == pytest.approx(20)
    assert ssim(image + 0.1, image) == pytest.approx((2 * 0.3 + 0.02**2) / (0.61 + 0.02**2))
