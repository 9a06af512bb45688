"""What the selective scan takes, on every back end."""

from collections.abc import Sequence
from typing import NamedTuple

from lfrt.errors import LfrtError
from lfrt.kernels.scan_order import ScanOrder

# The operands, in order, by their axes. `bc` holds Mamba's B and then its C.
# `dt` may instead have one value for each channel, as mamba-ssm's delta does. The rank is then 1, and
# `dt_weight` scales each channel's own value.
OPERANDS = {
    "x": ("batch", "tokens", "channels"),
    "dt": ("batch", "tokens", "paths", "dt_width"),
    "bc": ("batch", "tokens", "paths", "two_states"),
    "dt_weight": ("paths", "rank", "channels"),
    "dt_bias": ("paths", "channels"),
    "a": ("paths", "states", "channels"),
    "d": ("paths", "channels"),
}
ACTIVATIONS = 3  # the first operands, which may be float16; the weights after them are float32


class ScanSizes(NamedTuple):
    batch: int
    tokens: int
    channels: int
    paths: int
    rank: int
    states: int
    per_channel_dt: bool = False

    def shapes(self) -> dict[str, tuple[int, ...]]:
        size = {
            **self._asdict(),
            "two_states": 2 * self.states,
            "dt_width": self.channels if self.per_channel_dt else self.rank,
        }
        return {name: tuple(size[axis] for axis in axes) for name, axes in OPERANDS.items()}


def checked_sizes(shapes: Sequence[Sequence[int]], order: ScanOrder) -> ScanSizes:
    """The sizes that the operands' shapes agree on. Kernels check no bounds, so every caller comes here."""
    if [len(shape) for shape in shapes] != [len(axes) for axes in OPERANDS.values()]:
        raise LfrtError(f"the scan got operands of shapes {list(map(tuple, shapes))}; it needs {OPERANDS}")
    x, dt, _, dt_weight, _, a, _ = shapes
    sizes = ScanSizes(x[0], order.tokens, x[2], order.paths, dt_weight[1], a[1], dt_weight[1] == 1 < dt[3])
    for (name, expected), found in zip(sizes.shapes().items(), shapes, strict=True):
        if tuple(found) != expected:
            raise LfrtError(f"the scan's {name} has shape {tuple(found)}; expected {expected}")
    return sizes
