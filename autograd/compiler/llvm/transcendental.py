"""Exponentials, logarithms and the functions built on them, in vector code within 4 ulp.

LLVM's own intrinsics call libm once for each lane. Each function here reduces its argument to a
small range and evaluates a polynomial there.
"""

from __future__ import annotations

import math
from decimal import Decimal
from fractions import Fraction

from autograd.compiler.llvm.approximation import (
    clamp_above,
    clamp_below,
    evaluate_polynomial,
    fma,
    get_format,
    reduce_argument,
    split_constant,
    split_mantissa,
)
from autograd.compiler.llvm.builder import SSAValue

LN_2 = Fraction("0.69314718055994530941723212145817656807550013436026")
LN_10 = Fraction("2.30258509299404568401799145468436420760110148862877")

# The Chebyshev interpolant (mpmath.chebyfit) of ((1 + 2x)·exp(x²)·erfc(x) − 1)/t as a polynomial in
# 2t − 1, where t = x/(x + 3), for x from 0 to where erfc underflows: 10.5 (float) or 28 (double).
# fmt: off
ERFC_COEFFICIENTS = {
    "float": (
        0.50601614, -0.7772584, 0.68213373, -0.42284107, 0.18429692, -0.04770341, 0.000120615034,
        0.005006575, -0.0010381185, -0.0005137723, 2.3136716e-05,
    ),
    "double": (
        0.5060161165394593, -0.777258328788622, 0.6821337400817162, -0.4228434226761691,
        0.18429609584583478, -0.04768004115849374, 0.0001390113139322901, 0.004919772323083424,
        -0.0011423915115931454, -0.00041727302675773997, 0.0002069527506075154,
        4.3245619722019466e-05, -3.3343669173032804e-05, -6.855094917765411e-06,
        5.3839077261106705e-06, 1.5523251378377041e-06, -8.250007398937566e-07,
        -3.900052268223759e-07, 9.421424504727474e-08, 8.644019259710074e-08,
        1.1592328667697684e-09, -1.1785669188330976e-08, -2.745506220549215e-09,
    ),
}
# fmt: on


def _reduce_exponential(x: SSAValue) -> tuple[SSAValue, SSAValue]:
    """(n, p) with eˣ = 2ⁿ(1 + p)."""
    float_format = get_format(x)
    n, r = reduce_argument(x, LN_2, float_format.mantissa_bits - 11, 2)
    coefficients = [1 / math.factorial(k) for k in range(2, float_format.exp_terms + 1)]
    return n, fma(r * r, evaluate_polynomial(r, coefficients), r)


def _emit_power_of_two(n: SSAValue, like: SSAValue) -> SSAValue:
    float_format = get_format(like)
    bits: SSAValue = (n + float_format.exponent_bias) << float_format.mantissa_bits
    return bits.cast("bitcast", like.type.scalar)


def _get_exp_limit(x: SSAValue) -> float:
    """A magnitude past which eˣ is 0 or infinite."""
    return 1.3 * get_format(x).exponent_bias


def _factor_exponential(x: SSAValue) -> tuple[SSAValue, SSAValue]:
    """(m, s) with eˣ = m·s, where s is a power of two. Neither overflows or is subnormal."""
    limit = _get_exp_limit(x)
    n, p = _reduce_exponential(clamp_above(clamp_below(x, -limit), limit))
    half = n.signed_shift(1)
    scale = _emit_power_of_two(half, x)
    return fma(p, scale, scale), _emit_power_of_two(n - half, x)


def emit_exp(x: SSAValue) -> SSAValue:
    significand, scale = _factor_exponential(x)
    return significand * scale


def emit_expm1(x: SSAValue) -> SSAValue:
    limit = (get_format(x).exponent_bias + 1.25) * math.log(2)
    n, p = _reduce_exponential(clamp_above(clamp_below(x, -40.0), limit))
    half_scale = _emit_power_of_two(n - 1, x)
    return (abs(x) < 1e-20).select(x, fma(p, half_scale, half_scale - 0.5) * 2.0)


def _emit_half_exp(x: SSAValue) -> SSAValue:
    significand, scale = _factor_exponential(x)
    return significand * (scale * 0.5)


def emit_sinh(x: SSAValue) -> SSAValue:
    """(eˣ − e⁻ˣ)/2, or the Taylor series where that difference cancels."""
    half_exp, square = _emit_half_exp(abs(x)), x * x
    coefficients = [1 / math.factorial(2 * k + 3) for k in range(get_format(x).sine_terms)]
    series = fma(x * square, evaluate_polynomial(square, coefficients), x)
    return (square < 1.0).select(series, (half_exp - 0.25 / half_exp).call("copysign", x))


def emit_cosh(x: SSAValue) -> SSAValue:
    half_exp = _emit_half_exp(abs(x))
    return half_exp + 0.25 / half_exp


def emit_tanh(x: SSAValue) -> SSAValue:
    """t / (t + 2), where t = e²ˣ − 1"""
    n, p = _reduce_exponential(clamp_above(abs(x) * 2.0, 40.0))
    scale = _emit_power_of_two(n, x)
    t = fma(p, scale, scale - 1.0)
    return (t / (t + 2.0)).call("copysign", x)


def emit_sigmoid(x: SSAValue) -> SSAValue:
    decay = emit_exp(-abs(x))
    return (x < 0.0).select(decay, 1.0) / (decay + 1.0)


def emit_silu(x: SSAValue) -> SSAValue:
    """x·sigmoid(x). Scaling last keeps full precision where eˣ alone would be subnormal."""
    significand, scale = _factor_exponential(-abs(x))
    negative_side = clamp_below(x, -_get_exp_limit(x)) * significand * scale
    return (x < 0.0).select(negative_side, x) / fma(significand, scale, 1.0)


def emit_softplus(x: SSAValue) -> SSAValue:
    return clamp_below(x, 0.0) + emit_log1p(emit_exp(-abs(x)))


def emit_log(x: SSAValue, log_of_base: Fraction = Fraction(1)) -> SSAValue:
    """(n·ln 2 + 2·artanh(s)) / log_of_base, where x = 2ⁿ(1 + f) and s = f / (2 + f)"""
    float_format, scalar = get_format(x), x.type.scalar
    integer_type, mantissa_bits = float_format.integer_type, float_format.mantissa_bits
    is_subnormal = x < 2.0 ** (1 - float_format.exponent_bias)
    bits = is_subnormal.select(x * 2.0**64, x).cast("bitcast", integer_type)
    n = (bits - x.like(math.sqrt(0.5)).cast("bitcast", integer_type)).signed_shift(mantissa_bits)
    f = (bits - (n << mantissa_bits)).cast("bitcast", scalar) - 1.0
    exponent = is_subnormal.select(n - 64, n).cast("trunc", "i32").cast("sitofp", scalar)
    s = f / (f + 2.0)
    square = s * s
    series = evaluate_polynomial(square, [-2 / (2 * k + 3) for k in range(float_format.log_terms)])
    result = fma(-s, fma(square, series, f), f)  # since 2s = f − sf
    if log_of_base != 1:
        result = result * float(1 / log_of_base)
    for part in reversed(split_constant(LN_2 / log_of_base, mantissa_bits - 11, 2)):
        result = fma(exponent, part, result)
    special_case = x.equals(0.0).select(-math.inf, (x < 0.0).select(math.nan, x))
    return ((x > 0.0) & (x < math.inf)).select(result, special_case)


def emit_log1p(x: SSAValue) -> SSAValue:
    """ln u, corrected for the rounding error of u = 1 + x"""
    u = x + 1.0
    correction = (x - (u - 1.0)) / u
    return u.equals(1.0).select(x, emit_log(u) + (abs(correction) < 1.0).select(correction, 0.0))


def _emit_log1p_or_log_twice(argument: SSAValue, x: SSAValue) -> SSAValue:
    """ln(1 + argument), where 1 + argument tends to 2x; that limit is used before x² overflows."""
    is_large = x > 2.0**30
    logarithm = emit_log1p(is_large.select(x, argument))
    return is_large.select(logarithm + (float(LN_2) - 1.0 / x), logarithm)


def emit_asinh(x: SSAValue) -> SSAValue:
    """ln(1 + |x| + x²/(1 + √(1 + x²))), with the sign of x"""
    magnitude, square = abs(x), x * x
    argument = magnitude + square / ((square + 1.0).call("sqrt") + 1.0)
    return _emit_log1p_or_log_twice(argument, magnitude).call("copysign", x)


def emit_acosh(x: SSAValue) -> SSAValue:
    """ln(1 + t + √(t² + 2t)), where t = x − 1"""
    t = (x < 1.0).select(math.nan, x - 1.0)
    return _emit_log1p_or_log_twice(t + fma(t, t, t + t).call("sqrt"), x)


def emit_atanh(x: SSAValue) -> SSAValue:
    """ln(1 + 2|x|/(1 − |x|)) / 2, with the sign of x"""
    magnitude = (abs(x) > 1.0).select(math.nan, abs(x))
    return (emit_log1p((magnitude + magnitude) / (1.0 - magnitude)) * 0.5).call("copysign", x)


def emit_cbrt(x: SSAValue) -> SSAValue:
    """exp(ln|x| / 3), refined by one Newton step"""
    magnitude = abs(x)
    root = emit_exp(emit_log(magnitude) * (1 / 3))
    root = fma(magnitude / (root * root) - root, 1 / 3, root)
    return ((magnitude > 0.0) & (magnitude < math.inf)).select(root.call("copysign", x), x)


def _emit_scaled_erfc(magnitude: SSAValue, variance: float, factor: SSAValue) -> SSAValue:
    """factor · erfc(magnitude / √variance), for a `variance` that is a power of two."""
    deviation = math.sqrt(variance)
    t = magnitude / (magnitude + 3 * deviation)
    polynomial = t * evaluate_polynomial(
        fma(t, 2.0, -1.0), ERFC_COEFFICIENTS[magnitude.type.scalar]
    )
    # exp amplifies the rounding error of the square by x², so Dekker's product recovers it.
    square, (high, low) = magnitude * magnitude, split_mantissa(magnitude)
    square_error = fma(low, low, fma(high + high, low, fma(high, high, -square)))
    correction = fma(square_error * (-1 / variance), polynomial + 1.0, polynomial)
    significand, scale = _factor_exponential(square * (-1 / variance))
    whole, fraction = divmod(Decimal(2) / Decimal(variance).sqrt(), 1)  # √2 needs both parts
    ratio = factor / fma(magnitude, float(whole), fma(magnitude, float(fraction), 1.0))
    return fma(significand, correction, significand) * ratio * scale


def _clamp_gaussian_argument(x: SSAValue, variance: float) -> SSAValue:
    """|x|, limited to where exp(−x²/variance) has underflowed to 0."""
    return clamp_above(abs(x), math.sqrt(0.9 * variance * get_format(x).exponent_bias))


def emit_erfc(x: SSAValue) -> SSAValue:
    tail = _emit_scaled_erfc(_clamp_gaussian_argument(x, 1.0), 1.0, x.like(1.0))
    return (x < 0.0).select(2.0 - tail, tail)


def emit_erf(x: SSAValue) -> SSAValue:
    """1 − erfc(x), or the Taylor series where that difference cancels."""
    coefficients = [
        2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1))
        for k in range(get_format(x).erf_terms)
    ]
    series = x * evaluate_polynomial(x * x, coefficients)
    return (abs(x) < 0.75).select(series, (1.0 - emit_erfc(abs(x))).call("copysign", x))


def emit_gelu(x: SSAValue) -> SSAValue:
    """max(x, 0) − |x|·erfc(|x|/√2)/2"""
    magnitude = _clamp_gaussian_argument(x, 2.0)
    tail = _emit_scaled_erfc(magnitude, 2.0, magnitude * 0.5)
    return (x < 0.0).select(-tail, x - tail)
