"""The orders in which a scan's paths visit a grid of tokens."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from lfrt.errors import LfrtError

AXES = "uvhw"  # view row, view column, pixel row, pixel column: the order in which tokens are stored
LOOPS = len(AXES)


@dataclass(frozen=True)
class ScanOrder:
    """Each path is four nested loops over the tokens, slowest first, cut into sequences of `length` steps.

    `sizes` and `strides` hold four numbers per path. A negative stride walks its axis backwards.
    """

    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    length: int

    @classmethod
    def parse(cls, paths: Sequence[str], shape: Sequence[int]) -> "ScanOrder":
        """From paths such as "hwuv", "-hwuv" (reversed) or "uv:hw" (one sequence for each u and v)."""
        lengths = {sequence_length(path, shape) for path in paths}
        if len(lengths) != 1:
            raise LfrtError(f"the paths of one scan need one sequence length, but {paths} have {lengths}")
        loops = [
            (AXES.index(axis), -1 if path.startswith("-") else 1) for path in paths for axis in path if axis in AXES
        ]
        sizes = tuple(shape[axis] for axis, _ in loops)
        strides = tuple(sign * math.prod(shape[axis + 1 :]) for axis, sign in loops)
        return cls(sizes, strides, lengths.pop())

    @property
    def paths(self) -> int:
        return len(self.sizes) // LOOPS

    @property
    def tokens(self) -> int:
        return math.prod(self.sizes[:LOOPS])


def sequence_length(path: str, shape: Sequence[int]) -> int:
    outer, _, inner = path.removeprefix("-").rpartition(":")
    if sorted(outer + inner) != sorted(AXES):
        raise LfrtError(f"scan path {path!r} must name each of u, v, h and w once, as '-uv:hw' does")
    return math.prod(shape[AXES.index(axis)] for axis in inner)


@lru_cache(maxsize=64)
def token_table(order: ScanOrder) -> NDArray[np.int32]:
    """(paths, tokens): the token that each path visits at each step. Kernels trust it, so it is checked."""
    invalid = LfrtError(f"{order} does not visit every token once, in whole sequences")
    if len(order.sizes) != len(order.strides) or not order.paths or len(order.sizes) % LOOPS:
        raise invalid
    if min(*order.sizes, order.length) < 1 or order.tokens % order.length:
        raise invalid
    table = np.empty((order.paths, order.tokens), np.int32)
    for path in range(order.paths):
        loops = slice(path * LOOPS, (path + 1) * LOOPS)
        if math.prod(order.sizes[loops]) != order.tokens:
            raise invalid
        visits = np.zeros(1, np.int64)
        for size, stride in zip(order.sizes[loops], order.strides[loops], strict=True):
            offsets = np.arange(size) * stride
            visits = np.add.outer(visits, offsets - offsets.min()).ravel()
        if not np.array_equal(np.sort(visits), np.arange(order.tokens)):
            raise invalid
        table[path] = visits
    return table
