"""Python's operators and the math methods, written once for Values, Vectors and IR nodes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

from autograd.core import ops
from autograd.core.op import Op


class OperatorMixin:
    """Turns each operator and method into a call of an op. A subclass says how ops apply to it."""

    __slots__ = ()
    _rank = 0  # of two kinds of operand, the higher rank applies the op

    def _apply(self, op: Op, operands: Sequence[Any]) -> Any:
        raise NotImplementedError

    def _operate(self, op: Op, *operands: Any) -> Self:
        result: Self = op(*operands)
        return result

    def _binary(self, op: Op, left: Any, right: Any) -> Self:
        return self._operate(op, left, right)

    def __add__(self, other: Any) -> Self:
        return self._binary(ops.add, self, other)

    def __radd__(self, other: Any) -> Self:
        return self._binary(ops.add, other, self)

    def __sub__(self, other: Any) -> Self:
        return self._binary(ops.subtract, self, other)

    def __rsub__(self, other: Any) -> Self:
        return self._binary(ops.subtract, other, self)

    def __mul__(self, other: Any) -> Self:
        return self._binary(ops.multiply, self, other)

    def __rmul__(self, other: Any) -> Self:
        return self._binary(ops.multiply, other, self)

    def __truediv__(self, other: Any) -> Self:
        return self._binary(ops.divide, self, other)

    def __rtruediv__(self, other: Any) -> Self:
        return self._binary(ops.divide, other, self)

    def __floordiv__(self, other: Any) -> Self:
        return self._binary(ops.floor_divide, self, other)

    def __rfloordiv__(self, other: Any) -> Self:
        return self._binary(ops.floor_divide, other, self)

    def __mod__(self, other: Any) -> Self:
        return self._binary(ops.mod, self, other)

    def __rmod__(self, other: Any) -> Self:
        return self._binary(ops.mod, other, self)

    def __pow__(self, other: Any) -> Self:
        return self._binary(ops.power, self, other)

    def __rpow__(self, other: Any) -> Self:
        return self._binary(ops.power, other, self)

    def __neg__(self) -> Self:
        return self._operate(ops.negative, self)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return self._operate(ops.absolute, self)

    # Eagerly a comparison returns a bool. Traced, it returns a Value of 0 or 1 for `where`.
    def __lt__(self, other: Any) -> Any:
        return ops.less(self, other)

    def __le__(self, other: Any) -> Any:
        return ops.less_equal(self, other)

    def __gt__(self, other: Any) -> Any:
        return ops.less(other, self)

    def __ge__(self, other: Any) -> Any:
        return ops.less_equal(other, self)

    def __and__(self, other: Any) -> Any:
        return ops.logical_and(self, other)

    def __or__(self, other: Any) -> Any:
        return ops.logical_or(self, other)

    __rand__, __ror__ = __and__, __or__

    def exp(self) -> Self:
        """eˣ"""
        return self._operate(ops.exp, self)

    def expm1(self) -> Self:
        """eˣ − 1, exact near 0"""
        return self._operate(ops.expm1, self)

    def log(self) -> Self:
        """ln x"""
        return self._operate(ops.log, self)

    def log1p(self) -> Self:
        """ln(1 + x), exact near 0"""
        return self._operate(ops.log1p, self)

    def sqrt(self) -> Self:
        """√x"""
        return self._operate(ops.sqrt, self)

    def sin(self) -> Self:
        """sin x"""
        return self._operate(ops.sin, self)

    def cos(self) -> Self:
        """cos x"""
        return self._operate(ops.cos, self)

    def tanh(self) -> Self:
        """tanh x"""
        return self._operate(ops.tanh, self)

    def sigmoid(self) -> Self:
        """1 / (1 + e⁻ˣ)"""
        return self._operate(ops.sigmoid, self)

    def softplus(self) -> Self:
        """ln(1 + eˣ)"""
        return self._operate(ops.softplus, self)

    def tan(self) -> Self:
        """tan x"""
        return self._operate(ops.tan, self)

    def asin(self) -> Self:
        """arcsin x"""
        return self._operate(ops.asin, self)

    def acos(self) -> Self:
        """arccos x"""
        return self._operate(ops.acos, self)

    def atan(self) -> Self:
        """arctan x"""
        return self._operate(ops.atan, self)

    def sinh(self) -> Self:
        """sinh x"""
        return self._operate(ops.sinh, self)

    def cosh(self) -> Self:
        """cosh x"""
        return self._operate(ops.cosh, self)

    def erf(self) -> Self:
        """The error function"""
        return self._operate(ops.erf, self)

    def log2(self) -> Self:
        """log₂ x"""
        return self._operate(ops.log2, self)

    def log10(self) -> Self:
        """log₁₀ x"""
        return self._operate(ops.log10, self)

    def sign(self) -> Self:
        """−1, 0 or 1"""
        return self._operate(ops.sign, self)

    def silu(self) -> Self:
        """x·sigmoid(x)"""
        return self._operate(ops.silu, self)

    def gelu(self) -> Self:
        """x·Φ(x), where Φ is the standard normal distribution function"""
        return self._operate(ops.gelu, self)

    def clip(self, low: Any = None, high: Any = None) -> Self:
        """min(max(x, low), high); a bound of None is omitted"""
        bounds = -math.inf if low is None else low, math.inf if high is None else high
        return self._operate(ops.clip, self, *bounds)

    def relu(self) -> Self:
        """0 if x < 0, else x"""
        return self._operate(ops.relu, self)

    def leaky_relu(self, slope: Any = 0.2) -> Self:
        """x if x > 0, else slope·x"""
        return self._operate(ops.leaky_relu, self, slope)

    def elu(self, alpha: Any = 1.0) -> Self:
        """α(eˣ − 1) if x < 0, else x"""
        return self._operate(ops.elu, self, alpha)
