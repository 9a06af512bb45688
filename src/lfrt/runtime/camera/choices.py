"""The named options of streams. This file imports nothing heavy, so `--help` can show them."""

from typing import Literal

FrameLayout = Literal["mosaic", "strip", "lenslet"]
Mirror = Literal["none", "horizontal", "vertical", "both"]
Matrix = Literal["bt601", "bt709"]

# By ffmpeg's names, with the bytes that each pixel takes in a row.
PIXEL_BYTES = {
    "gray": 1,
    "gray10le": 2,
    "gray12le": 2,
    "gray16le": 2,
    "nv12": 1,
    "yuyv422": 2,
    "uyvy422": 2,
    "rgb24": 3,
    "bgr24": 3,
    "bgra": 4,
}
