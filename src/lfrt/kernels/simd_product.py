"""Small matrix products inside kernels, so that a wide hidden layer never leaves the cache."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from lfrt.kernels.jit import inlined
from lfrt.kernels.simd import LANES, Floats, aligned_copy, element_address, vector_address, vector_of, whole_vectors

# A block of sums must fit the vector registers, of which AVX-512 has four times AVX2's room.
_IS_WIDE = "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features())
_ROWS = 8 if _IS_WIDE else 4
RUN = 32  # rows for callers to give a product: they stay in the first cache while each panel of weights passes


def packed(weight: Floats, bias: Floats | None = None) -> Floats:
    """(..., K, N) and its bias as (..., N / LANES, K + 1, LANES): what one block reads lies together."""
    *stack, depth, width = weight.shape
    rows = np.zeros((*stack, depth + 1, whole_vectors(width)), np.float32)
    rows[..., :depth, :width], rows[..., depth, :width] = weight, 0 if bias is None else bias
    return aligned_copy(rows.reshape(*stack, depth + 1, -1, LANES).swapaxes(-3, -2))


def _block(vectors: int) -> Callable[[Floats, Floats, Floats, int, int], None]:
    """Rows past the last are computed as the last again, so any number of rows works."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, right, out = zip(signature.args[:3], arguments[:3], strict=True)
        first_row, first_vector = arguments[3:]
        number = first_row.type
        (count, _), (_, with_bias, _) = (
            cgutils.unpack_tuple(builder, context.make_array(kind)(context, builder, array).shape)
            for kind, array in (left, right)
        )
        depth = builder.sub(with_bias, number(1))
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


_one_vector, _two_vectors, _three_vectors = map(_block, (1, 2, 3))


@inlined
def product(left: Floats, weights: Floats, out: Floats) -> None:
    """out = left @ weight + bias, for `packed` weights. All are C-contiguous; left and out may have spare columns."""
    rows, vector = range(0, len(left), _ROWS), 0
    while vector < len(weights):
        rest = len(weights) - vector
        if _IS_WIDE and rest >= 3 and rest != 4:
            for row in rows:
                _three_vectors(left, weights, out, row, vector)
            vector += 3
        elif _IS_WIDE and rest >= 2:
            for row in rows:
                _two_vectors(left, weights, out, row, vector)
            vector += 2
        else:
            for row in rows:
                _one_vector(left, weights, out, row, vector)
            vector += 1
