import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from support.light_fields import speckle

from lfrt.errors import LfrtError
from lfrt.lightfield.images import read_image, without_opaque_alpha

RGB, DEEP = speckle((9, 11, 3)), speckle((9, 11, 3), np.uint16)
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def png(width, height, rows, interlaced=False):
    chunks = {b"IHDR": struct.pack(">2I5B", width, height, 8, 2, 0, 0, interlaced), b"IDAT": zlib.compress(rows)}
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in (chunks | {b"IEND": b""}).items()
    )


@pytest.mark.parametrize(
    ("name", "mode", "shown_as"),
    [
        *[("a.png", "P", "RGB"), ("a.png", "1", "L"), ("a.png", "LA", "LA"), ("a.png", "RGBA", "RGBA")],
        *[("a.bmp", "P", "RGB"), ("a.bmp", "1", "L"), ("a.bmp", "L", "L"), ("a.bmp", "RGBA", "RGB")],
        *[("a.tif", "1", "L"), ("a.tif", "RGB", "RGB"), ("a.ppm", "RGB", "RGB"), ("a.pgm", "L", "L")],
    ],
)
def test_pixels_are_those_that_a_viewer_shows(tmp_path, name, mode, shown_as):
    picture = Image.fromarray(RGB).convert(mode)
    picture.save(tmp_path / name)
    image = read_image(tmp_path / name)
    assert image.dtype == np.uint8 and np.array_equal(image, np.atleast_3d(picture.convert(shown_as)))


def test_interlaced_png_reads_quietly(tmp_path, capfd, monkeypatch):
    monkeypatch.setattr("logging.root.handlers", [])  # as outside pytest
    rows = b"".join(b"\0" + row.tobytes() for y, x, down, across in ADAM7 for row in RGB[y::down, x::across])
    (tmp_path / "a.png").write_bytes(png(11, 9, rows, interlaced=True))
    assert np.array_equal(read_image(tmp_path / "a.png"), RGB) and not capfd.readouterr().err


def test_a_transparent_palette_entry_becomes_alpha(tmp_path):
    picture = Image.fromarray(RGB).quantize(16)
    picture.save(tmp_path / "a.png", transparency=3)
    assert np.array_equal(read_image(tmp_path / "a.png")[..., 3] == 0, np.asarray(picture) == 3)


@pytest.mark.parametrize("options", [{"planarconfig": "separate"}, {"compression": "lzw"}, {"byteorder": ">"}])
def test_tiff_keeps_16_bits(tmp_path, options):
    pixels = np.moveaxis(DEEP, 2, 0) if "planarconfig" in options else DEEP
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb", **options)
    assert np.array_equal(read_image(tmp_path / "a.tif"), DEEP)


def test_ten_bits_in_a_ppm_are_stretched_and_none_is_lost(tmp_path):
    levels = np.arange(1024).reshape(32, 32, 1).repeat(3, axis=2)
    (tmp_path / "a.ppm").write_bytes(b"P6\n# a comment\n32 32\n1023\n" + levels.astype(">u2").tobytes())
    image = read_image(tmp_path / "a.ppm")
    assert image.dtype == np.uint16 and image.max() == 65535 and np.array_equal(np.rint(image / 65535 * 1023), levels)


def test_a_jpeg_is_turned_upright_whatever_its_name(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RGB[..., 0]).save(tmp_path / "a.png", "JPEG", exif=exif, quality=100)
    assert np.abs(read_image(tmp_path / "a.png") - np.rot90(RGB[..., :1], -1).astype(int)).max() <= 2


@pytest.mark.parametrize(
    ("name", "mode", "options", "cause"),
    [
        ("a.jpg", "CMYK", {}, "CMYK"),
        ("a.tif", "CMYK", {}, "CMYK"),
        ("a.tif", "P", {}, "palette"),
        ("a.tif", "RGB", {"save_all": True, "append_images": [Image.fromarray(RGB)]}, "several pages"),
        ("a.png", "RGB", {"format": "GIF"}, "not a PNG"),
    ],
)
def test_other_kinds_are_refused_by_name(tmp_path, name, mode, options, cause):
    Image.fromarray(RGB).convert(mode).save(tmp_path / name, **options)
    with pytest.raises(LfrtError, match=f"{name} is .*{cause}"):
        read_image(tmp_path / name)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.tif", "a.ppm"])
@pytest.mark.parametrize("share", [0, 0.002, 0.5, 0.95])
def test_a_cut_off_image_is_refused(tmp_path, name, share):
    Image.fromarray(speckle((64, 64, 3))).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(LfrtError, match=f"{name} is (empty|damaged)"):
        read_image(path)


def huge_bmp():
    content = imagecodecs.bmp_encode(RGB)
    return content[:18] + struct.pack("<2i", 200_000, 200_000) + content[26:]


@pytest.mark.parametrize("content", [png(200_000, 200_000, b""), b"P6 200000 200000 255 ", huge_bmp()], ids=range(3))
def test_a_header_past_the_limit_is_refused(tmp_path, content):
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(LfrtError, match="the limit is 32 GiB"):
        read_image(tmp_path / "a.png")


def test_alpha_is_dropped_only_if_it_says_nothing():
    pixels = np.full((2, 2, 4), 255, np.uint8)
    assert without_opaque_alpha(pixels).shape[2] == 3
    pixels[0, 0, 3] = 254
    assert without_opaque_alpha(pixels).shape[2] == 4
