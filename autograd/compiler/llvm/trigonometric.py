"""Trigonometric functions and their inverses in vector code, within 4 ulp."""

from __future__ import annotations

import math
from fractions import Fraction

from autograd.compiler.llvm.approximation import (
    evaluate_polynomial,
    fma,
    get_format,
    reduce_argument,
)
from autograd.compiler.llvm.builder import SSAValue

HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291048747")
MAX_REDUCIBLE_ANGLE = 2.0**20  # past it, four parts of π are too few and libm is called

# The Chebyshev interpolant (mpmath.chebyfit) of (atan(t) − t)/t³ as a polynomial in t² ≤ 1.
# fmt: off
ATAN_COEFFICIENTS = {
    "float": (
        -0.3333333, 0.1999974, -0.14278568, 0.110337645, -0.0865688, 0.06250169, -0.03587154,
        0.013507771, -0.0023869972,
    ),
    "double": (
        -0.3333333333333333, 0.19999999999999554, -0.14285714285648404, 0.11111111107234799,
        -0.09090908969557403, 0.07692305354678655, -0.06666636435777692, 0.05882074956371294,
        -0.05261265735709454, 0.04752086773576656, -0.04308119655330471, 0.03872640214042632,
        -0.033750132001619734, 0.027567942297344678, -0.020238706986393514, 0.012756172907694298,
        -0.006575683344151699, 0.002622977891906089, -0.0007518472526973822, 0.0001368724853148122,
        -1.1832505417555692e-05,
    ),
}
# fmt: on


def _reduce_angle(x: SSAValue) -> tuple[SSAValue, SSAValue, SSAValue]:
    """(quadrant, sin r, cos r), where x = quadrant·π/2 + r."""
    quadrant, r = reduce_argument(x.cast("fpext", "double"), HALF_PI, 32, 4)
    r = r.cast("fptrunc", x.type.scalar)
    square, orders = r * r, range(1, get_format(x).sine_terms + 1)
    odd, even = (
        evaluate_polynomial(square, [(-1) ** k / math.factorial(2 * k + parity) for k in orders])
        for parity in (1, 0)
    )
    return quadrant, fma(r * square, odd, r), fma(square, even, 1.0)


def _select_quadrant(quadrant: SSAValue, sine: SSAValue, cosine: SSAValue) -> SSAValue:
    """sin(quadrant·π/2 + r), from sin r and cos r."""
    result = (quadrant & 1).equals(0).select(sine, cosine)
    return (quadrant & 2).equals(0).select(result, -result)


def _patch_large_angles(x: SSAValue, result: SSAValue, intrinsic: str) -> SSAValue:
    is_large, carry = abs(x) > MAX_REDUCIBLE_ANGLE, [result]
    with x.code.if_then(is_large.any(), carry):
        carry[0] = is_large.select(x.call(intrinsic), result)
    return carry[0]


def emit_sin(x: SSAValue) -> SSAValue:
    return _patch_large_angles(
        x, x.equals(0.0).select(x, _select_quadrant(*_reduce_angle(x))), "sin"
    )


def emit_cos(x: SSAValue) -> SSAValue:
    quadrant, sine, cosine = _reduce_angle(x)
    return _patch_large_angles(x, _select_quadrant(quadrant + 1, sine, cosine), "cos")


def emit_tan(x: SSAValue) -> SSAValue:
    quadrant, sine, cosine = _reduce_angle(x)
    is_even = (quadrant & 1).equals(0)
    ratio = is_even.select(sine, -cosine) / is_even.select(cosine, sine)
    return _patch_large_angles(x, x.equals(0.0).select(x, ratio), "tan")


def _emit_first_quadrant_angle(y: SSAValue, x: SSAValue) -> SSAValue:
    """atan(y / x) for y, x ≥ 0, not both 0 and not both infinite."""
    is_steep = y > x
    t = is_steep.select(x, y) / is_steep.select(y, x)
    square = t * t
    angle = fma(t * square, evaluate_polynomial(square, ATAN_COEFFICIENTS[x.type.scalar]), t)
    return is_steep.select(math.pi / 2 - angle, angle)


def emit_atan(x: SSAValue) -> SSAValue:
    return _emit_first_quadrant_angle(abs(x), x.like(1.0)).call("copysign", x)


def emit_atan2(y: SSAValue, x: SSAValue) -> SSAValue:
    diagonal_angle = y.equals(0.0).select(y.like(0.0), math.pi / 4)
    angle = abs(y).equals(abs(x)).select(diagonal_angle, _emit_first_quadrant_angle(abs(y), abs(x)))
    is_left = x.like(1.0).call("copysign", x) < 0.0
    return is_left.select(math.pi - angle, angle).call("copysign", y)


def _emit_other_leg(x: SSAValue) -> SSAValue:
    """√(1 − x²), in the form that does not cancel at this x."""
    return (abs(x) < 0.7).select(fma(-x, x, 1.0), (1.0 - x) * (1.0 + x)).call("sqrt")


def emit_asin(x: SSAValue) -> SSAValue:
    return _emit_first_quadrant_angle(abs(x), _emit_other_leg(x)).call("copysign", x)


def emit_acos(x: SSAValue) -> SSAValue:
    angle = _emit_first_quadrant_angle(_emit_other_leg(x), abs(x))
    return (x < 0.0).select(math.pi - angle, angle)
