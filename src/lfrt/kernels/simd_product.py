"""Small matrix products inside kernels, so that a wide hidden layer never leaves the cache."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic
from numpy.typing import NDArray

from lfrt.kernels.jit import inlined
from lfrt.kernels.simd import LANES, element_address, vector_address, vector_of

Floats = NDArray[np.float32]

# A block of sums that fills half the vector registers, of which AVX-512 has four times AVX2's room.
_ROWS, _VECTORS = (8, 2) if "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features()) else (4, 1)


def packed(weight: Floats, bias: Floats | None = None) -> Floats:
    """(K, N) and its bias as (N / LANES, K + 1, LANES): what one block reads lies together."""
    rows = np.vstack([weight, np.zeros(weight.shape[1], np.float32) if bias is None else bias])
    rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % LANES)])
    return np.ascontiguousarray(rows.reshape(len(rows), -1, LANES).swapaxes(0, 1))


def _block(vectors: int) -> Callable[[Floats, Floats, Floats, int, int], None]:
    """Rows past the last are computed as the last again, so any number of rows works."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, right, out = zip(signature.args[:3], arguments[:3], strict=True)
        first_row, first_vector = arguments[3:]
        number = first_row.type
        count, depth = cgutils.unpack_tuple(builder, context.make_array(left[0])(context, builder, left[1]).shape)
        rows = [builder.add(first_row, number(index)) for index in range(_ROWS)]
        rows = [
            builder.select(builder.icmp_signed("<", row, count), row, builder.sub(count, number(1))) for row in rows
        ]
        panels = [builder.add(first_vector, number(index)) for index in range(vectors)]

        def weights(k: Any) -> list[Any]:
            places = (vector_address(context, builder, *right, [panel, k, number(0)]) for panel in panels)
            return [builder.load(place, align=4) for place in places]

        biases = weights(depth)
        sums = [[cgutils.alloca_once_value(builder, bias) for bias in biases] for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            loaded = weights(loop.index)
            for row, row_sums in zip(rows, sums, strict=True):
                factor = vector_of(builder, builder.load(element_address(context, builder, *left, [row, loop.index])))
                for weight, total in zip(loaded, row_sums, strict=True):
                    term = builder.fmul(factor, weight, flags=["contract"])
                    builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for (row, row_sums), index in itertools.product(zip(rows, sums, strict=True), range(vectors)):
            place = vector_address(context, builder, *out, [row, builder.mul(panels[index], number(LANES))])
            builder.store(builder.load(row_sums[index]), place, align=4)

    def typed(_: Any, left: Any, right: Any, out: Any, row: Any, vector: Any) -> Any:
        return types.void(left, right, out, types.intp, types.intp), emit

    return intrinsic(typed)  # type: ignore[no-any-return]


_wide_block, _narrow_block = _block(_VECTORS), _block(1)


@inlined
def product(left: Floats, weights: Floats, out: Floats) -> None:
    """out = left @ weight + bias, for `packed` weights. All are C-contiguous float32."""
    whole = len(weights) - len(weights) % _VECTORS
    for vector in range(0, whole, _VECTORS):
        for row in range(0, len(left), _ROWS):
            _wide_block(left, weights, out, row, vector)
    for vector in range(whole, len(weights)):
        for row in range(0, len(left), _ROWS):
            _narrow_block(left, weights, out, row, vector)
