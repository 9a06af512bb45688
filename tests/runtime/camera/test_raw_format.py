import shutil

import numpy as np
import pytest
from support.light_fields import finished, speckle

from lfrt.errors import LfrtError
from lfrt.runtime.camera.choices import PIXEL_BYTES
from lfrt.runtime.camera.raw_format import RawFormat


def blocks(height, width, seed):
    """Colour that halving the chroma's resolution does not change."""
    return speckle((height // 2, width // 2, 3), seed=seed).repeat(2, axis=0).repeat(2, axis=1)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("pixel_format", PIXEL_BYTES)
def test_any_size_and_padding_round_trips(pixel_format, seed):
    rng = np.random.default_rng(seed)
    height, width = (2 * rng.integers(1, 20, 2)).tolist()
    image, step = blocks(height, width, seed), 2 * (pixel_format in ("nv12", "yuyv422", "uyvy422"))
    if pixel_format.startswith("gray"):
        image = speckle((height, width, 1), np.uint16 if "le" in pixel_format else np.uint8, seed)
        step = {"gray10le": 63, "gray12le": 15}.get(pixel_format, 0)
    plain = RawFormat(pixel_format, width, height)
    rows = plain.encode(image).view(np.uint8).reshape(plain.shape)
    padded = np.pad(rows, [(0, 0), (0, rng.integers(0, 64))], constant_values=255)
    found = RawFormat(pixel_format, width, height, padded.shape[1]).decode(padded.ravel())
    assert (found.shape, found.dtype) == (image.shape, image.dtype)
    assert np.abs(found.astype(int) - image).max() <= step


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize(
    ("pixel_format", "matrix"),
    [("nv12", "bt601"), ("nv12", "bt709"), ("yuyv422", "bt601"), ("uyvy422", "bt709"), ("bgr24", "bt601")],
)
def test_bytes_agree_with_ffmpeg(pixel_format, matrix):
    image = blocks(8, 16, 0)
    scale = f"scale=out_color_matrix={matrix}:flags=neighbor+accurate_rnd"
    arguments = f"-f rawvideo -pix_fmt rgb24 -s 16x8 -i - -vf {scale} -f rawvideo -pix_fmt {pixel_format} -".split()
    theirs = np.frombuffer(finished(["ffmpeg", *arguments], input=image.tobytes()).stdout, np.uint8)
    layout = RawFormat(pixel_format, 16, 8, matrix=matrix)
    assert np.abs(layout.encode(image).ravel().astype(int) - theirs).max() <= 1
    assert np.abs(layout.decode(theirs).astype(int) - image).max() <= 3


@pytest.mark.parametrize("bits", [10, 12])
def test_fewer_bits_in_16_reach_white_and_come_back(bits):
    layout, words = RawFormat(f"gray{bits}le", 2**bits, 1), np.arange(2**bits, dtype="<u2")
    image = layout.decode(words.view(np.uint8))
    assert image.max() == 65535 and np.array_equal(layout.encode(image)[0], words)
    with pytest.raises(LfrtError, match="use --pixel-format gray16le"):
        layout.decode((words << 4).view(np.uint8))


def test_odd_sizes_are_refused_where_chroma_is_halved():
    with pytest.raises(LfrtError, match="multiple of 2x2"):
        RawFormat("nv12", 6, 3)
