"""How a CPU kernel divides its work among threads."""

import itertools
import math
from collections.abc import Callable, Sequence

from lfrt.kernels.simd import Floats, aligned_zeros, whole_vectors


class Share:
    """One thread's part of each kernel in turn, and the working memory that those kernels have in common."""

    def __init__(self, part: int = 0, parts: int = 1) -> None:
        self._part, self._parts, self._memory = part, parts, aligned_zeros((0,))

    def of(self, count: int) -> tuple[int, int]:
        """The start and the stop of this part's items."""
        return count * self._part // self._parts, count * (self._part + 1) // self._parts

    def scratch(self, *shapes: tuple[int, ...]) -> list[Floats]:
        """All that one kernel needs. Each run finds there what another kernel left."""
        *starts, size = itertools.accumulate((whole_vectors(math.prod(shape)) for shape in shapes), initial=0)
        if size > len(self._memory):
            self._memory = aligned_zeros((2 * size,))
        return [
            self._memory[at : at + math.prod(shape)].reshape(shape) for at, shape in zip(starts, shapes, strict=True)
        ]


# Prepares its work on these inputs and outputs, which are C-contiguous but of any shape. The caller keeps them alive.
CpuKernel = Callable[[Sequence[Floats], Sequence[Floats], Share], Callable[[], None]]
