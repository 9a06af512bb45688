"""What sets one network apart from another of its architecture, and the named ones."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

# Every path of a group's three blocks, in `ScanOrder.parse`'s notation. Pruning keeps the first few.
SAI_PATHS = ("uv:hw", "uv:wh", "-uv:hw", "-uv:wh")
MACPI_PATHS = ("hwuv", "whvu", "-hwuv", "-whvu")
PANORAMIC_EPI_PATHS = ("uhvw", "vwuh", "-uhvw", "-vwuh")
ACROSS_VIEWS_PATHS = ("uvhw", "vuwh", "-uvhw", "-vuwh")

RASLF_PATHS = (SAI_PATHS, MACPI_PATHS, PANORAMIC_EPI_PATHS)
L2FMAMBA_PATHS = (SAI_PATHS, ACROSS_VIEWS_PATHS, MACPI_PATHS)

Paths = tuple[tuple[str, ...], ...]


def first_paths(counts: tuple[int, ...], paths: Paths = RASLF_PATHS) -> Paths:
    """Keeps that many paths of each block."""
    return tuple(block[:count] for block, count in zip(paths, counts, strict=True))


RAAS_PATHS = first_paths((2, 4, 2))


@dataclass(frozen=True)
class RaslfConfig:
    """The defaults are the paper's x4 network."""

    scale: int = 4
    grid: tuple[int, int] = (5, 5)
    channels: int = 64
    groups: int = 4  # the paper's M: PGR blocks, of three scan blocks each
    paths: Paths = RAAS_PATHS
    states: int = 16
    scan_expansion: int = 1
    mlp_expansion: int = 4
    conv_before_sai_scan: bool = False
    aggregation: Literal["dual_anchor", "concatenate"] = "dual_anchor"
    averaging_scans: bool = False  # see `averaging`; each block needs a path and its reverse

    @property
    def rank(self) -> int:
        return math.ceil(self.channels / 16)


@dataclass(frozen=True)
class LfeifasrConfig:
    """The defaults are the paper's network."""

    channels: int = 64
    growth: int = 64
    blocks: int = 16
    convolutions: int = 4  # in each block
    neighbours: int = 2  # the paper's m: lines on either side of an EPI
    decoder: tuple[int, ...] = (256, 256, 256, 256)
    true_positions: bool = False  # the input views lie at -1, 0 and 1, not at the centres of three cells
    linear_skip: bool = False  # the network predicts what linear interpolation misses


_L2FMAMBA = RaslfConfig(paths=L2FMAMBA_PATHS, conv_before_sai_scan=True, aggregation="concatenate")
_TINY = RaslfConfig(
    channels=48,
    groups=2,
    paths=tuple((path, f"-{path}") for path in ("hw:uv", "hwu:v", "hwv:u")),  # all views, a row, a column
    states=1,
    mlp_expansion=2,
    averaging_scans=True,
)

PRESETS: dict[str, RaslfConfig | LfeifasrConfig] = {
    "raslf-x4": RaslfConfig(),
    "raslf-x2": RaslfConfig(scale=2),
    "raslf-tiny-x4": _TINY,
    "raslf-tiny-x2": replace(_TINY, scale=2),
    "raslf-tiny-x4-3x3": replace(_TINY, grid=(3, 3)),
    "l2fmamba-x4": _L2FMAMBA,
    "l2fmamba-x2": replace(_L2FMAMBA, scale=2),
    "lfeifasr": LfeifasrConfig(),
    "lfeifasr-tiny": LfeifasrConfig(
        channels=32,
        growth=16,
        blocks=2,
        convolutions=3,
        decoder=(48, 48),
        true_positions=True,
        linear_skip=True,
    ),
}


def implied_layout(views: int, path_counts: tuple[int, ...], is_l2fmamba: bool) -> dict[str, Any]:
    """The settings of a checkpoint that does not state them."""
    side = math.isqrt(views)
    return {
        "grid": (side, side),
        "paths": first_paths(path_counts, L2FMAMBA_PATHS if is_l2fmamba else RASLF_PATHS),
        "averaging_scans": False,
    }
