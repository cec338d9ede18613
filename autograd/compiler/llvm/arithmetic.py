"""Vector code for the algebraic ops that take more than one instruction."""

from __future__ import annotations

import math
import operator
from functools import reduce

from autograd.compiler.llvm.approximation import fma, get_format, split_mantissa
from autograd.compiler.llvm.builder import SSAValue


def emit_multiply_no_nan(a: SSAValue, b: SSAValue) -> SSAValue:
    product: SSAValue = (a.differs(0.0) & b.differs(0.0)).select(a * b, 0.0)
    return product


def emit_maximum(a: SSAValue, b: SSAValue) -> SSAValue:
    """Propagates NaN from either operand."""
    result: SSAValue = ((b > a) | b.differs(b)).select(b, a)
    return result


def emit_minimum(a: SSAValue, b: SSAValue) -> SSAValue:
    """Propagates NaN from either operand."""
    result: SSAValue = ((b < a) | b.differs(b)).select(b, a)
    return result


def emit_sign(x: SSAValue) -> SSAValue:
    return (x < 0.0).select(-1.0, (x > 0.0).select(1.0, x + 0.0))


def emit_constant_power(x: SSAValue, exponent: float) -> SSAValue | None:
    """xⁿ by roots and products, or None for the exponents where that exceeds 4 ulp."""
    if abs(exponent) in (0.5, 1.5, 2.5):
        x = x.equals(-math.inf).select(math.inf, x + 0.0)  # as pow treats −∞ and −0
        root = x.call("sqrt")
        if exponent == 0.5:
            return root
        factors = [root, *[x] * int(abs(exponent))]
    elif exponent in range(-4, 5):
        factors = [x] * int(abs(exponent))
    else:
        return None
    if exponent < 0:  # one by one, since the product may overflow where its inverse does not
        return reduce(operator.truediv, factors, x.like(1.0))
    return reduce(operator.mul, factors) if factors else x.like(1.0)


def emit_hypot(a: SSAValue, b: SSAValue) -> SSAValue:
    """√(a² + b²), scaled by a power of two where the squares would overflow or underflow."""
    bias, size = get_format(a).exponent_bias, abs(a) + abs(b)
    limit, step = 2.0 ** (bias // 3), 2.0 ** (3 * bias // 4)
    scale = (size > limit).select(1 / step, (size < 1 / limit).select(step, a.like(1.0)))
    x, y = a * scale, b * scale
    is_infinite = abs(a).equals(math.inf) | abs(b).equals(math.inf)
    result: SSAValue = is_infinite.select(math.inf, fma(x, x, y * y).call("sqrt") / scale)
    return result


def emit_fmod(a: SSAValue, b: SSAValue) -> SSAValue:
    """The exact remainder with the sign of a. Quotients of 2²⁴ or more call libm's fmod."""
    dividend, divisor = abs(a).cast("fpext", "double"), abs(b).cast("fpext", "double")
    quotient, (high, low) = (dividend / divisor).call("trunc"), split_mantissa(divisor)
    remainder = dividend - quotient * high - quotient * low  # every step is exact
    remainder = (remainder < 0.0).select(remainder + divisor, remainder)  # the quotient rounded up
    carry = [remainder.cast("fptrunc", a.type.scalar).call("copysign", a)]
    needs_libm = ((quotient < 2.0**24) & (divisor < 2.0**1000)) ^ 1
    with a.code.if_then(needs_libm.any(), carry):
        carry[0] = a.code.emit(a.type, f"frem {a}, {b.text}")
    return carry[0]


def _has_opposite_sign(remainder: SSAValue, b: SSAValue) -> SSAValue:
    return remainder.differs(0.0) & ((remainder < 0.0) ^ (b < 0.0))


def emit_mod(a: SSAValue, b: SSAValue) -> SSAValue:
    """Python's a % b, which has the sign of b."""
    remainder = emit_fmod(a, b)
    return _has_opposite_sign(remainder, b).select(remainder + b, remainder).call("copysign", b)


def emit_floor_divide(a: SSAValue, b: SSAValue) -> SSAValue:
    """Python's a // b. It is not ⌊a / b⌋, whose quotient may round up: 1 // 0.1 is 9."""
    remainder = emit_fmod(a, b)
    quotient = (a - remainder) / b
    quotient = _has_opposite_sign(remainder, b).select(quotient - 1.0, quotient)
    floor = quotient.call("floor")
    nearest = (quotient - floor > 0.5).select(floor + 1.0, floor)
    return b.equals(0.0).select(a / b, nearest.call("copysign", a / b))
