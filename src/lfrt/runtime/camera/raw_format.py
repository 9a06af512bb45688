"""Between the bytes of an uncompressed frame and an (H, W, C) array."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError
from lfrt.lightfield.checks import check_size
from lfrt.lightfield.colour import convert
from lfrt.runtime.camera import yuv
from lfrt.runtime.camera.choices import PIXEL_BYTES, Matrix
from lfrt.runtime.choices import check_choice

# ffmpeg's and GStreamer's names, and V4L2's four-letter codes.
_BAYER = re.compile(r"bayer|rggb|bggr|grbg|gbrg|^(rg|bg|gr|gb|ba)\d\d$", re.IGNORECASE)
_WORD_BITS = {"gray10le": 10, "gray12le": 12, "gray16le": 16}
_CHROMA_BLOCK = {"nv12": (2, 2), "yuyv422": (2, 1), "uyvy422": (2, 1)}  # width and height


def refuse_bayer(pixel_format: str) -> None:
    if _BAYER.search(pixel_format):
        raise LfrtError(
            f"{pixel_format} is raw Bayer, which lfrt does not demosaic; take the frames from the ISP "
            "(nvarguscamerasrc), or convert them first with GStreamer's bayer2rgb or ffmpeg's -pix_fmt rgb24"
        )


def check_pixel_format(pixel_format: str) -> None:
    refuse_bayer(pixel_format)
    if pixel_format not in PIXEL_BYTES:
        raise LfrtError(f"there is no pixel format called {pixel_format!r}; choose from {', '.join(PIXEL_BYTES)}")


def natural_format(image: NDArray[Any]) -> str:
    return "rgb24" if image.shape[-1] > 2 else "gray" if image.dtype == np.uint8 else "gray16le"


@dataclass(frozen=True)
class RawFormat:
    pixel_format: str
    width: int
    height: int
    stride: int | None = None  # bytes from one row to the next, if rows are padded
    matrix: Matrix = "bt601"

    def __post_init__(self) -> None:
        check_pixel_format(self.pixel_format)
        check_choice("YUV matrix", self.matrix, Matrix)
        across, down = _CHROMA_BLOCK.get(self.pixel_format, (1, 1))
        if min(self.width, self.height) < 1 or self.width % across or self.height % down:
            raise LfrtError(
                f"{self.pixel_format} frames cannot be {self.width}x{self.height}; "
                f"the size must be a multiple of {across}x{down}, so check it or use another pixel format"
            )
        if self.stride is not None and self.stride < self._row_bytes:
            raise LfrtError(f"--stride is {self.stride} bytes, but a row of {self} takes at least {self._row_bytes}")
        check_size(self.shape, np.dtype(np.uint8), "one frame")

    def __str__(self) -> str:
        return f"{self.width}x{self.height} {self.pixel_format}"

    @property
    def shape(self) -> tuple[int, int]:
        """Of a frame's bytes."""
        return self.height * 3 // 2 if self.pixel_format == "nv12" else self.height, self.stride or self._row_bytes

    def decode(self, data: NDArray[np.uint8]) -> NDArray[Any]:
        """Grey or RGB, at the full scale of its type. It may share memory with `data`."""
        rows = data.reshape(self.shape)[:, : self._row_bytes]
        if self.pixel_format in _CHROMA_BLOCK:
            return yuv.to_rgb(self._planes(rows), self.matrix)
        if bits := _WORD_BITS.get(self.pixel_format):
            words = np.ascontiguousarray(rows).view("<u2")[..., None]
            if bits == 16:
                return words
            if (largest := int(words.max())) >> bits:
                raise LfrtError(
                    f"a {self.pixel_format} frame holds the value {largest}, which is over {bits} bits; "
                    "if the camera fills the top bits of each word, as on Orin, use --pixel-format gray16le"
                )
            stretched: NDArray[Any] = words << (16 - bits) | words >> (2 * bits - 16)
            return stretched
        pixels = rows.reshape(self.height, self.width, -1)
        if self.pixel_format.startswith("bgr"):  # cameras leave the fourth byte of bgra undefined
            return _swap_red_and_blue(pixels, np.empty((self.height, self.width, 3), np.uint8))
        return pixels

    def encode(self, image: NDArray[Any]) -> NDArray[Any]:
        """A contiguous array of the frame's bytes, with unpadded rows."""
        is_grey = self.pixel_format.startswith("gray")
        if is_grey and image.shape[2] > 2:
            raise LfrtError(f"the frames are in colour, which {self.pixel_format} cannot hold; use rgb24 or nv12")
        if bits := _WORD_BITS.get(self.pixel_format):
            words = convert(image[..., 0], np.uint16)
            return np.ascontiguousarray(words >> (16 - bits) if bits < 16 else words, "<u2")
        pixels = convert(image[..., : 3 if image.shape[2] > 2 else 1], np.uint8)
        if is_grey:
            return np.ascontiguousarray(pixels)
        rgb = np.broadcast_to(pixels, (self.height, self.width, 3))
        if self.pixel_format == "rgb24":
            return np.ascontiguousarray(rgb)
        rows = np.empty((self.shape[0], self._row_bytes), np.uint8)
        if self.pixel_format in _CHROMA_BLOCK:
            yuv.from_rgb(pixels if pixels.shape[2] == 3 else rgb, self._planes(rows), self.matrix)
            return rows
        bgr = rows.reshape(self.height, self.width, -1)
        bgr[..., 3:] = 255
        return _swap_red_and_blue(rgb, bgr).reshape(rows.shape)

    @property
    def _row_bytes(self) -> int:
        return self.width * PIXEL_BYTES[self.pixel_format]

    def _planes(self, rows: NDArray[np.uint8]) -> yuv.Planes:
        if self.pixel_format == "nv12":
            return rows[: self.height], rows[self.height :, ::2], rows[self.height :, 1::2]
        y, u, v = map(self.pixel_format.index, "yuv")
        return rows[:, y::2], rows[:, u::4], rows[:, v::4]


def _swap_red_and_blue(pixels: NDArray[np.uint8], swapped: NDArray[np.uint8]) -> NDArray[np.uint8]:
    for channel in range(3):  # NumPy copies long runs much faster than runs of three
        swapped[..., channel] = pixels[..., 2 - channel]
    return swapped
