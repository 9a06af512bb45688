"""A tensor as a way of walking another's memory, so that reshapes, transposes and slices copy nothing yet."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Loop = tuple[int, int]  # a size and a stride
Loops = tuple[Loop, ...]  # the slowest first


def _merged(loops: Iterable[Loop]) -> Loops:
    """The same walk in the fewest loops."""
    merged: list[Loop] = []
    for size, stride in loops:
        if merged and merged[-1][1] == size * stride:
            merged[-1] = (merged[-1][0] * size, stride)
        elif size > 1:
            merged.append((size, stride))
    return tuple(merged)


class View(NamedTuple):
    tensor: str
    axes: tuple[Loops, ...]  # an axis that a reshape made of several may take several loops
    offset: int = 0

    @classmethod
    def whole(cls, tensor: str, shape: Sequence[int]) -> "View":
        return cls(tensor, tuple(_merged([(size, math.prod(shape[axis + 1 :]))]) for axis, size in enumerate(shape)))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(math.prod(size for size, _ in loops) for loops in self.axes)

    @property
    def loops(self) -> Loops:
        return _merged(loop for loops in self.axes for loop in loops)

    @property
    def memory_order(self) -> list[int]:
        """The axes, slowest first."""
        return sorted(
            range(len(self.axes)), key=lambda axis: -min((abs(s) for _, s in self.axes[axis]), default=math.inf)
        )

    def transposed(self, order: Iterable[int]) -> "View":
        return self._replace(axes=tuple(self.axes[axis] for axis in order))

    def reshaped(self, shape: Sequence[int]) -> "View | None":
        """None if that takes a copy."""
        rest, axes = list(self.loops), []
        for wanted in reversed(shape):
            loops: list[Loop] = []
            while wanted > 1 and rest:
                size, stride = rest.pop()
                taken = min(size, wanted)
                if size % taken or wanted % taken:
                    return None
                rest += [(size // taken, stride * taken)] if size > taken else []
                loops, wanted = [(taken, stride), *loops], wanted // taken
            axes.append(tuple(loops))
        view = self._replace(axes=tuple(reversed(axes)))
        return view if not rest and view.shape == tuple(shape) else None

    def sliced(self, axis: int, picked: range) -> "View | None":
        """None if that takes a copy."""
        loops, axes = self.axes[axis], list(self.axes)
        if picked == range(self.shape[axis]):
            return self
        if picked == range(self.shape[axis])[::-1]:
            axes[axis] = tuple((size, -stride) for size, stride in loops)
            skipped = sum((size - 1) * stride for size, stride in loops)
        elif len(loops) == 1:
            axes[axis], skipped = _merged([(len(picked), loops[0][1] * picked.step)]), picked.start * loops[0][1]
        else:
            return None
        return View(self.tensor, tuple(axes), self.offset + skipped)
