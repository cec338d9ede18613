"""Functions of plain floats that follow IEEE 754 where Python's own raise or return complex."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from operator import mul

import numpy as np


def _make_total(function: Callable[..., float], ufunc: np.ufunc) -> Callable[..., float]:
    """`function`, except where it raises: there the slower `ufunc` returns the IEEE 754 result."""

    def evaluate(*operands: float) -> float:
        try:
            return function(*operands)
        except (ArithmeticError, ValueError):
            with np.errstate(all="ignore"):
                return float(ufunc(*operands))

    return evaluate


divide = _make_total(float.__truediv__, np.divide)
floor_divide = _make_total(float.__floordiv__, np.floor_divide)
mod = _make_total(float.__mod__, np.mod)
fmod = _make_total(math.fmod, np.fmod)
power = _make_total(math.pow, np.power)
hypot = _make_total(math.hypot, np.hypot)
sqrt = _make_total(math.sqrt, np.sqrt)
exp = _make_total(math.exp, np.exp)
expm1 = _make_total(math.expm1, np.expm1)
log2 = _make_total(math.log2, np.log2)
log10 = _make_total(math.log10, np.log10)
log1p = _make_total(math.log1p, np.log1p)
sin = _make_total(math.sin, np.sin)
cos = _make_total(math.cos, np.cos)
tan = _make_total(math.tan, np.tan)
asin = _make_total(math.asin, np.arcsin)
acos = _make_total(math.acos, np.arccos)
sinh = _make_total(math.sinh, np.sinh)
cosh = _make_total(math.cosh, np.cosh)
acosh = _make_total(math.acosh, np.arccosh)
atanh = _make_total(math.atanh, np.arctanh)


def make_rounding(to_integer: Callable[[float], int]) -> Callable[[float], float]:
    """`to_integer` as a float function that preserves infinities, NaN and the sign of zero."""
    return lambda x: math.copysign(to_integer(x), x) if math.isfinite(x) else x


def make_extremum(select: Callable[[Sequence[float]], float]) -> Callable[..., float]:
    """`max` or `min` that propagates a NaN from any operand."""
    return lambda *operands: math.nan if any(map(math.isnan, operands)) else select(operands)


maximum, minimum = make_extremum(max), make_extremum(min)


def log(x: float) -> float:
    # The partials of every x**2 evaluate log(x), so negative x must not take the exception path.
    return math.log(x) if x > 0 else -math.inf if x == 0 else math.nan


def sign(x: float) -> float:
    return -1.0 if x < 0 else 1.0 if x > 0 else x + 0.0


def sigmoid(x: float) -> float:
    decay = math.exp(-abs(x))  # at most 1, so nothing overflows
    return (decay if x < 0 else 1.0) / (1.0 + decay)


def softplus(x: float) -> float:
    return (0.0 if x < 0 else x) + math.log1p(math.exp(-abs(x)))


def silu(x: float) -> float:
    return -0.0 if x == -math.inf else x * sigmoid(x)


def gelu(x: float) -> float:
    return -0.0 if x == -math.inf else 0.5 * x * math.erfc(-x * math.sqrt(0.5))


def dot(*operands: float) -> float:
    """a₁b₁ + … + aₙbₙ of (a₁, …, aₙ, b₁, …, bₙ), plus the last operand if their count is odd."""
    half = len(operands) // 2
    total: float = sum(map(mul, operands[:half], operands[half:]), 0.0)
    return total + operands[-1] if len(operands) % 2 else total
