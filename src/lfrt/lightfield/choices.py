"""The named options of reading and writing. This file imports nothing heavy, so `--help` can show them."""

from typing import Literal

Layout = Literal["mosaic", "lenslet"]
Flip = Literal["rows", "columns", "both"]
