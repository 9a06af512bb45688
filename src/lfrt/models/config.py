"""What sets one RASLF or L2FMamba apart from another."""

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
    """Keeps that many paths of each block: RAAS is (2, 4, 2)."""
    return tuple(block[:count] for block, count in zip(paths, counts, strict=True))


@dataclass(frozen=True)
class RaslfConfig:
    """The defaults are the paper's x4 network."""

    scale: int = 4
    grid: tuple[int, int] = (5, 5)
    channels: int = 64
    groups: int = 4  # the paper's M: PGR blocks, of three scan blocks each
    paths: Paths = first_paths((2, 4, 2))
    states: int = 16
    scan_expansion: int = 1
    mlp_expansion: int = 4
    conv_before_sai_scan: bool = False
    aggregation: Literal["dual_anchor", "concatenate"] = "dual_anchor"

    @property
    def rank(self) -> int:
        return math.ceil(self.channels / 16)


_L2FMAMBA = RaslfConfig(paths=L2FMAMBA_PATHS, conv_before_sai_scan=True, aggregation="concatenate")

PRESETS = {
    "raslf-x4": RaslfConfig(),
    "raslf-x2": RaslfConfig(scale=2),
    "raslf-tiny-x4": RaslfConfig(channels=32, groups=2, states=8, mlp_expansion=2),
    "l2fmamba-x4": _L2FMAMBA,
    "l2fmamba-x2": replace(_L2FMAMBA, scale=2),
}


def implied_layout(views: int, path_counts: tuple[int, ...], is_l2fmamba: bool) -> dict[str, Any]:
    """The grid and the scan orders of a checkpoint that does not state them."""
    side = math.isqrt(views)
    return {
        "grid": (side, side),
        "paths": first_paths(path_counts, L2FMAMBA_PATHS if is_l2fmamba else RASLF_PATHS),
    }
