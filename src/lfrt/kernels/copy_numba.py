"""Any chain of transposes, slices and flips as one copy on the CPU."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from lfrt.kernels.jit import inlined, kernel
from lfrt.kernels.share import Share
from lfrt.kernels.simd import FLOAT_BYTES, LANES, Floats, Table, copy_floats, floats_at, transpose


class StridedCopy:
    """A `CpuKernel`. `loops` walk the source, slowest first; each is a size and a stride, in floats."""

    def __init__(self, loops: Sequence[tuple[int, int]], offset: int) -> None:
        sizes = [size for size, _ in loops]
        both = [(size, stride, math.prod(sizes[index + 1 :])) for index, (size, stride) in enumerate(loops)]
        outer = [(1, 0, 0), (1, 0, 0), *both]
        along = outer.pop()
        # Innermost go the loop that writes neighbours, and the one that reads the nearest.
        across = min(outer, key=lambda loop: (loop[0] == 1, abs(loop[1]))) if along[1] != 1 else outer[-1]
        outer.remove(across)
        self._loops, self._offset = np.array([*outer, across, along], np.int64), offset

    def __call__(self, inputs: Sequence[Floats], outputs: Sequence[Floats], share: Share) -> Callable[[], None]:
        source = inputs[0].ctypes.data + self._offset * FLOAT_BYTES
        return partial(_copy, source, outputs[0].ctypes.data, self._loops, *share.of(int(self._loops[:-2, 0].prod())))


@inlined
def _copy_plane(source: int, target: int, loops: Table) -> None:
    rows, row_stride, pitch = loops[-2, 0], loops[-2, 1] * FLOAT_BYTES, loops[-2, 2] * FLOAT_BYTES
    columns, stride = loops[-1, 0], loops[-1, 1] * FLOAT_BYTES
    if stride == FLOAT_BYTES:
        for row in range(rows):
            copy_floats(source + row * row_stride, target + row * pitch, columns)
    elif row_stride == FLOAT_BYTES and min(rows, columns) >= LANES:
        for top in range(0, rows, LANES):
            for left in range(0, columns, LANES):
                row, column = min(top, rows - LANES), min(left, columns - LANES)  # the last blocks overlap
                corner = source + row * row_stride + column * stride
                transpose(corner, stride, target + row * pitch + column * FLOAT_BYTES, pitch)
    else:
        for row in range(rows):
            line = floats_at(target + row * pitch, (columns,))
            origin = floats_at(source + row * row_stride, (columns, loops[-1, 1]))
            for column in range(columns):
                line[column] = origin[column, 0]


@kernel
def _copy(source: int, target: int, loops: Table, first: int, stop: int) -> None:
    for plane in range(first, stop):
        rest, read, written = plane, 0, 0
        for loop in range(len(loops) - 3, -1, -1):
            rest, index = rest // loops[loop, 0], rest % loops[loop, 0]
            read, written = read + index * loops[loop, 1], written + index * loops[loop, 2]
        _copy_plane(source + read * FLOAT_BYTES, target + written * FLOAT_BYTES, loops)
