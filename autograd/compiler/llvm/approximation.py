"""Building blocks of the vectorized math functions: polynomials and argument reduction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from autograd.compiler.llvm.builder import SSAValue


class FloatFormat(NamedTuple):
    """An IEEE 754 format, and the Taylor series lengths that reach its precision."""

    integer_type: str  # of the same size
    mantissa_bits: int
    exponent_bias: int
    exp_terms: int
    log_terms: int
    sine_terms: int
    erf_terms: int


FORMATS = {
    "float": FloatFormat("i32", 23, 127, 7, 4, 5, 9),
    "double": FloatFormat("i64", 52, 1023, 13, 10, 8, 16),
}


def get_format(x: SSAValue) -> FloatFormat:
    return FORMATS[x.type.scalar]


def fma(a: SSAValue, b: Any, c: Any) -> SSAValue:
    """a·b + c, fused only where the processor has the instruction."""
    return a.call("fmuladd", b, c)


def clamp_below(x: SSAValue, bound: float) -> SSAValue:
    """max(x, bound), propagating NaN."""
    return (x < bound).select(bound, x)


def clamp_above(x: SSAValue, bound: float) -> SSAValue:
    """min(x, bound), propagating NaN."""
    return (x > bound).select(bound, x)


def evaluate_polynomial(x: SSAValue, coefficients: Sequence[float]) -> SSAValue:
    """c₀ + c₁x + c₂x² + …, by Horner's rule."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def split_constant(constant: Fraction, bit_count: int, part_count: int) -> list[float]:
    """Floats that sum to `constant`. All but the last have `bit_count` significant bits."""
    parts = []
    for _ in range(part_count - 1):
        fraction, exponent = math.frexp(constant)
        parts.append(math.ldexp(round(fraction * 2**bit_count), exponent - bit_count))
        constant -= Fraction(parts[-1])
    return [*parts, float(constant)]


def split_mantissa(x: SSAValue) -> tuple[SSAValue, SSAValue]:
    """(high, low) with x = high + low, where `high` has half the bits, so its square is exact."""
    float_format = get_format(x)
    mask = -1 << (float_format.mantissa_bits + 2) // 2
    high = (x.cast("bitcast", float_format.integer_type) & mask).cast("bitcast", x.type.scalar)
    return high, x - high


def reduce_argument(
    x: SSAValue, period: Fraction, bit_count: int, part_count: int
) -> tuple[SSAValue, SSAValue]:
    """Cody–Waite reduction: (n, r) with x = n·period + r, integer n and |r| ≤ period / 2."""
    float_format = get_format(x)
    rounder = x.like(1.5 * 2.0**float_format.mantissa_bits)  # adding it leaves n in the low bits
    shifted = fma(x, float(1 / period), rounder)
    multiple = shifted - rounder
    for part in split_constant(period, bit_count, part_count):
        x = fma(multiple, -part, x)
    integer_type = float_format.integer_type
    return shifted.cast("bitcast", integer_type) - rounder.cast("bitcast", integer_type), x
