"""Elementary functions on vectors, accurate to a few float32 ulps."""

import math

from lfrt.kernels.jit import inlined
from lfrt.kernels.simd import Vector, add_to_exponent, at_least, at_most, load, store

LOG2_E = math.log2(math.e)
_LOWEST = -3.4028234e38  # a slope of zero makes 0 of this, but NaN of infinity
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float's low bits


@inlined
def exp2(power: Vector) -> Vector:
    """2^power for power below 127. It bottoms out at 2^-125."""
    power = at_least(power, -125.0)
    rounded = power + _ROUNDER
    f = power - (rounded - _ROUNDER)
    # Exactly 1 with slope ln 2 at zero: any bias there would compound over a long scan.
    tail = 0.240222816 + f * (0.0555055999 + f * (0.00966970842 + f * 0.00133002642))
    return add_to_exponent(1.0 + f * (0.69314718056 + f * tail), rounded)


@inlined
def softplus(value: Vector) -> Vector:
    """log(1 + e^value), keeping its relative accuracy for very negative values."""
    small = exp2(at_most(value, 0.0 - value) * LOG2_E)
    # log(1 + small) = 2 atanh(s)
    s = small / (small + 2.0)
    q = s * s
    series = 2.0 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9 + q * (2 / 11 + q * (2 / 13))))))
    return at_least(value, 0.0) + s * series


@inlined
def gelu(value: Vector) -> Vector:
    """The exact form, value * P(normal < value), to within 8e-08."""
    z = at_most(at_least(value, 0.0 - value), 6.0)
    high_terms = -0.0534122344 + z * (0.00808079888 + z * (-0.000769244367 + z * 3.30955973e-05))
    log2_of_tail = -0.999993057 + z * (-1.15120174 + z * (-0.458770873 + z * high_terms))
    return at_least(value, 0.0) - z * exp2(log2_of_tail)


@inlined
def silu(value: Vector) -> Vector:
    return value / (1.0 + exp2(at_most(value * -LOG2_E, 126.0)))


@inlined
def leaky_relu(value: Vector, slope: Vector) -> Vector:
    return at_least(value, 0.0) + at_most(at_least(value, _LOWEST), 0.0) * slope


@inlined
def nearest_whole(value: Vector) -> Vector:
    """For sizes below 2^22. Ties go to the even number."""
    return (value + _ROUNDER) - _ROUNDER


@inlined
def accumulate(array: Vector, index: tuple[int, ...], value: Vector) -> None:
    store(array, index, load(array, index) + value)
