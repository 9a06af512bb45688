"""Single images, at their full bit depth. Each decoder checks the header's size before it allocates."""

import logging
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import BmpImagePlugin, Image, ImageOps, JpegImagePlugin, PngImagePlugin

from lfrt.errors import LfrtError, first_line
from lfrt.lightfield.checks import check_size
from lfrt.lightfield.colour import convert, full_scale

IMAGE_SUFFIXES = {".png", ".bmp", ".jpg", ".jpeg", ".tif", ".tiff", ".ppm", ".pgm"}
_JPEG_SIDE = 65_500

# Their remarks on harmless quirks, such as an interlaced PNG, would otherwise reach stderr once for each view.
for _decoder in ("imagecodecs", "tifffile"):
    logging.getLogger(_decoder).addHandler(logging.NullHandler())


def read_image(path: Path) -> NDArray[Any]:
    """(H, W, C). The content decides the format, whatever the name says."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise LfrtError(f"cannot read {path.name}: {error.strerror}") from error
    if not (decode := _DECODERS.get(content[:2])):
        found = "not a PNG, JPEG, BMP, TIFF or PPM image" if content else "empty"
        raise LfrtError(f"{path.name} is {found}; replace it with a good copy")
    try:
        image = decode(BytesIO(content), path.name)
    except (LfrtError, MemoryError):
        raise
    except Exception as error:  # the decoders raise a dozen types
        raise LfrtError(f"{path.name} is damaged ({first_line(error)}); replace it with a good copy") from error
    return image[..., None] if image.ndim == 2 else image


def without_opaque_alpha(pixels: NDArray[Any]) -> NDArray[Any]:
    opaque = pixels.shape[-1] in (2, 4) and pixels[..., -1].min() == full_scale(pixels.dtype)
    return pixels[..., :-1] if opaque else pixels


def without_alpha(pixels: NDArray[Any]) -> NDArray[Any]:
    return pixels[..., :-1] if pixels.shape[-1] in (2, 4) else pixels


def as_picture(image: NDArray[Any]) -> Image.Image:
    """Eight bits and no alpha, for looking at."""
    pixels = convert(without_alpha(image), np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def write_png(path: Path, image: NDArray[Any]) -> None:
    """Float pixels become 16-bit."""
    import imagecodecs

    pixels = np.ascontiguousarray(convert(image, np.uint16) if image.dtype.kind == "f" else image)
    # Run-length coding of filtered rows is several times faster than zlib's default, and as small.
    png = imagecodecs.PNG
    path.write_bytes(imagecodecs.png_encode(pixels, level=1, strategy=png.STRATEGY.RLE, filter=png.FILTER.UP))


def write_tiff(path: Path, image: NDArray[Any]) -> None:
    import tifffile

    channels, encoded = image.shape[2], BytesIO()  # given a file, it reports a full disk as a count of bytes
    tifffile.imwrite(
        encoded,
        image[..., 0] if channels == 1 else image,
        photometric="rgb" if channels > 2 else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        extrasamples=["unassalpha"] if channels in (2, 4) else None,
    )
    path.write_bytes(encoded.getbuffer())


def write_jpeg(path: Path, image: NDArray[Any]) -> None:
    if max(image.shape[:2]) > _JPEG_SIDE:
        raise LfrtError(f"a JPEG cannot be over {_JPEG_SIDE:,} pixels wide or high; name a .png file instead")
    encoded = BytesIO()  # given a file, Pillow does not notice a short write
    as_picture(image).save(encoded, "JPEG", quality=95, subsampling=0)
    path.write_bytes(encoded.getbuffer())


def _decode_png(file: BytesIO, name: str) -> NDArray[Any]:
    import imagecodecs

    # Pillow reads the header only, as it would drop 16-bit colour to 8.
    _check_header(PngImagePlugin.PngImageFile(file), name)
    image: NDArray[Any] = imagecodecs.png_decode(file.getvalue())
    return image


def _decode_8_bit(image: Image.Image, name: str) -> NDArray[Any]:
    _check_header(image, name)
    if image.mode == "CMYK":
        raise LfrtError(f"{name} is a CMYK image; save it as RGB")
    ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(image.convert({"1": "L", "P": "RGB"}[image.mode]) if image.mode in ("1", "P") else image)


def _check_header(image: Image.Image, name: str) -> None:
    check_size((image.height, image.width, len(image.getbands())), np.dtype(np.uint8), name)


def _decode_tiff(file: BytesIO, name: str) -> NDArray[Any]:
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        page, kinds = tiff.pages.first, tifffile.PHOTOMETRIC
        if len(tiff.series[0].pages) > 1 or page.imagedepth > 1:
            raise LfrtError(f"{name} is a TIFF with several pages; save each view as an image of its own")
        decoded_as_rgb = page.photometric == kinds.YCBCR and page.compression == tifffile.COMPRESSION.JPEG
        if page.photometric not in (kinds.MINISBLACK, kinds.RGB) and not decoded_as_rgb:
            kind = "CMYK" if page.photometric == kinds.SEPARATED else kinds(page.photometric).name.lower()
            raise LfrtError(f"{name} is a {kind} TIFF; save it as RGB or grey")
        check_size(page.shape, np.dtype(page.dtype), name)
        image: NDArray[Any] = page.asarray()
        if page.axes[0] == "S":
            image = np.moveaxis(image, 0, -1)
        return _at_full_scale(image, 2**page.bitspersample - 1) if image.dtype.kind in "ub" else image


def _decode_netpbm(file: BytesIO, name: str) -> NDArray[Any]:
    import netpbmfile

    with netpbmfile.NetpbmFile(file) as image:
        check_size((image.height, image.width, image.depth), image.dtype, name)
        pixels = image.asarray()
        if pixels.max() > image.maxval:
            raise LfrtError(f"{name} holds values above the {image.maxval} that its header calls white; save it again")
        return _at_full_scale(pixels.astype(pixels.dtype.newbyteorder("="), copy=False), image.maxval)


def _at_full_scale(pixels: NDArray[Any], white: int) -> NDArray[Any]:
    """Ten bits in sixteen, for one, are stretched so that white is 65535. No two values become one."""
    if white in (255, 65535) or pixels.dtype.itemsize > 2:
        return pixels
    return convert(pixels / np.float32(white), np.uint8 if white < 256 else np.uint16)


_DECODERS: dict[bytes, Callable[[BytesIO, str], NDArray[Any]]] = {
    b"\x89P": _decode_png,
    # Not Image.open, whose limit on pixels a large mosaic exceeds.
    b"\xff\xd8": lambda file, name: _decode_8_bit(JpegImagePlugin.JpegImageFile(file), name),
    b"BM": lambda file, name: _decode_8_bit(BmpImagePlugin.BmpImageFile(file), name),
    **dict.fromkeys([b"II", b"MM"], _decode_tiff),
    **dict.fromkeys([b"P2", b"P3", b"P5", b"P6"], _decode_netpbm),
}
IMAGE_WRITERS = {".png": write_png, ".tif": write_tiff, ".tiff": write_tiff, ".jpg": write_jpeg, ".jpeg": write_jpeg}
