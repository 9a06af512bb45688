"""Winograd's algorithm: along an axis, m results of r taps take m + r - 1 multiplications, one for each "point"."""

import itertools
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from lfrt.kernels.simd import element_address, vector_at, vector_of


class Transforms(NamedTuple):
    """results = to_results @ ((of_taps @ taps) * (of_pixels @ pixels))"""

    of_pixels: NDArray[Any]
    of_taps: NDArray[Any]
    to_results: NDArray[Any]


@cache
def transforms(results: int, taps: int) -> Transforms:
    count = results + taps - 1
    # Points spread evenly around the projective line, infinity among them, keep the rounding errors small.
    points = np.round(16 * np.tan(np.pi * (np.arange(1, count) / count - 0.5))) / 16

    def powers(terms: int) -> NDArray[Any]:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    return Transforms(np.linalg.inv(powers(count)).T.round(12), powers(taps), powers(results).T)


def _mixed(builder: Any, matrix: NDArray[Any], values: Any) -> list[Any]:
    """matrix @ values, with its numbers compiled in and its zeros left out."""
    results = []
    for row in matrix:
        total, *terms = (
            builder.fmul(value, vector_of(builder, ir.FloatType()(float(factor))), flags=["contract"])
            for factor, value in sorted(zip(row, values, strict=True), key=lambda term: term[0] != 1)
            if factor
        )
        for term in terms:
            total = builder.fadd(total, term, flags=["contract"])
        results.append(total)
    return results


def _transform(is_inverse: bool) -> Callable[..., None]:
    """Transforms one vector of channels of a tile. The first four arguments, m and r of each axis, are literals.

    Then come the pixels, as a table of addresses and an offset, the points, as an address and a pitch, and a slope.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sizes, (table, offset, first, pitch, slope) = [kind.literal_value for kind in signature.args[:4]], arguments[4:]
        down, across = (transforms(*axis)[2 if is_inverse else 0] for axis in (sizes[:2], sizes[2:]))

        def pixel(index: int) -> Any:
            entry = element_address(context, builder, signature.args[4], table, [offset.type(index)])
            return vector_at(builder, builder.add(builder.load(entry), offset))

        def point(index: int) -> Any:
            return vector_at(builder, builder.add(first, builder.mul(pitch, pitch.type(index))))

        source, target = (point, pixel) if is_inverse else (pixel, point)
        indices = np.arange(down.shape[1] * across.shape[1]).reshape(down.shape[1], -1).T.tolist()
        columns = [_mixed(builder, down, [builder.load(source(each), align=4) for each in line]) for line in indices]
        rows = (_mixed(builder, across, row) for row in zip(*columns, strict=True))
        for index, value in enumerate(itertools.chain.from_iterable(rows)):
            if is_inverse:
                is_negative = builder.fcmp_ordered("<", value, value.type(None))
                value = builder.select(is_negative, builder.fmul(value, vector_of(builder, slope)), value)
            builder.store(value, target(index), align=4)

    def typed(
        _: Any, m: Any, r: Any, n: Any, s: Any, table: Any, offset: Any, first: Any, pitch: Any, slope: Any
    ) -> Any:
        return types.void(m, r, n, s, table, types.intp, types.intp, types.intp, types.float32), emit

    return intrinsic(prefer_literal=True)(typed)  # type: ignore[no-any-return]


to_points, to_pixels = _transform(False), _transform(True)  # the latter ends with a leaky ReLU
