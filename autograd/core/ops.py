"""The table of ops. This is the only module that knows a derivative.

Partial derivatives are written with the ops themselves, so one rule runs on floats (`backward`), on
Values (higher derivatives) and on IR nodes. To add an op, add a line here. It then compiles as a
callback to Python, until `compiler/llvm/op_lowering.py` has a rule for it.
"""

# Partial derivatives refer to ops whose types mypy has not inferred yet.
# mypy: disable-error-code="has-type"

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from autograd.core import ieee754
from autograd.core.op import Op

Range = tuple[float, float]
ANY: Range = (-10.0, 10.0)
POSITIVE: Range = (0.01, 100.0)
UNIT: Range = (-0.99, 0.99)

OPS: dict[str, BuiltinOp] = {}


class BuiltinOp(Op):
    """An op of the table. `domain` has a range for each input, which the property tests sample."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        slopes: Callable[..., tuple[Any, ...]],
        *domain: Range,
        symbol: str | None = None,
        formula: str = "",
    ) -> None:
        super().__init__(name, function, slopes, symbol=symbol)
        self.domain = domain or (ANY,)
        sample = [0.5, 2.0, 3.0, 4.0, 5.0][: len(self.domain)]
        example = f">>> {name}({str(sample)[1:-1]})\n{function(*sample)}"
        self.__doc__ = f"{formula or name}. It takes numbers, Values or vectors.\n\n{example}"
        OPS[name] = self

    def compute_partials(self, operands: Sequence[Any]) -> tuple[Any, ...]:
        return self.slopes(*operands)  # type: ignore[no-any-return]  # no validation needed

    def __reduce__(self) -> tuple[Any, ...]:
        return _get_builtin_op, (self.name,)


class ConditionalOp(BuiltinOp):
    """An op whose first operand is a condition. It rejects ~True and ~False: both are true."""

    def _dispatch(self, operands: Sequence[Any]) -> Any:
        conditions = operands[0] if type(operands[0]) is list else operands[:1]
        if any(type(x) is int and x in (~True, ~False) for x in conditions):
            raise TypeError(
                f"{self.name} got the condition -1 or -2, which Python computes for ~ of a bool. "
                "Write logical_not(condition)"
            )
        return super()._dispatch(operands)


def _get_builtin_op(name: str) -> BuiltinOp:
    return OPS[name]


def zero_partials(*operands: Any) -> tuple[float, ...]:
    """The partial derivatives of an op that passes no gradient."""
    return (0.0,) * len(operands)


def _define_predicate(
    name: str, function: Callable[..., bool], formula: str, arity: int = 2
) -> BuiltinOp:
    op = BuiltinOp(name, function, zero_partials, *[ANY] * arity, formula=formula)
    op.is_predicate = True
    return op


# fmt: off
add = BuiltinOp("add", operator.add, lambda a, b: (1.0, 1.0), ANY, ANY, symbol="+")
subtract = BuiltinOp("subtract", operator.sub, lambda a, b: (1.0, -1.0), ANY, ANY, symbol="−")
multiply = BuiltinOp("multiply", operator.mul, lambda a, b: (b, a), ANY, ANY, symbol="×")
divide = BuiltinOp("divide", ieee754.divide,
    lambda a, b: (divide(1.0, b), -divide(divide(a, b), b)), ANY, POSITIVE, symbol="÷")
power = BuiltinOp("power", ieee754.power,
    lambda a, b: (multiply_no_nan(b, power(a, b - 1.0)), multiply_no_nan(power(a, b), log(a))),
    POSITIVE, (-3.0, 3.0), symbol="**")
negative = BuiltinOp("negative", operator.neg, lambda x: (-1.0,), symbol="neg")
absolute = BuiltinOp("abs", abs, lambda x: (abs_partial(x),))
copysign = BuiltinOp("copysign", math.copysign,
    lambda a, b: (abs_partial(a) * copysign(1.0, b), 0.0), ANY, ANY)
hypot = BuiltinOp("hypot", ieee754.hypot,
    lambda a, b: (divide_no_nan(a, r := hypot(a, b)), divide_no_nan(b, r)), ANY, ANY,
    formula="√(a² + b²), without overflow")
sqrt = BuiltinOp("sqrt", ieee754.sqrt, lambda x: (divide(0.5, sqrt(x)),), POSITIVE, formula="√x")
cbrt = BuiltinOp("cbrt", math.cbrt, lambda x: (divide(1 / 3, (y := cbrt(x)) * y),), POSITIVE)

# Rounding and remainders
sign = BuiltinOp("sign", ieee754.sign, zero_partials, formula="−1, 0 or 1")
floor = BuiltinOp("floor", ieee754.make_rounding(math.floor), zero_partials, formula="⌊x⌋")
ceil = BuiltinOp("ceil", ieee754.make_rounding(math.ceil), zero_partials, formula="⌈x⌉")
trunc = BuiltinOp("trunc", ieee754.make_rounding(math.trunc), zero_partials)
rint = BuiltinOp("rint", ieee754.make_rounding(round), zero_partials)  # ties go to even
floor_divide = BuiltinOp("floor_divide", ieee754.floor_divide, zero_partials, ANY, POSITIVE,
    symbol="//")
mod = BuiltinOp("mod", ieee754.mod, lambda a, b: (1.0, -floor_divide(a, b)), ANY, (0.5, 10.0),
    symbol="%")
fmod = BuiltinOp("fmod", ieee754.fmod, lambda a, b: (1.0, rint(divide(fmod(a, b) - a, b))),
    ANY, (0.5, 10.0))

# Exponentials and logarithms
exp = BuiltinOp("exp", ieee754.exp, lambda x: (exp(x),), formula="eˣ")
expm1 = BuiltinOp("expm1", ieee754.expm1, lambda x: (exp(x),), formula="eˣ − 1, exact near 0")
log = BuiltinOp("log", ieee754.log, lambda x: (divide(1.0, x),), POSITIVE, formula="ln x")
log2 = BuiltinOp("log2", ieee754.log2, lambda x: (divide(1 / math.log(2), x),), POSITIVE,
    formula="log₂ x")
log10 = BuiltinOp("log10", ieee754.log10, lambda x: (divide(1 / math.log(10), x),), POSITIVE,
    formula="log₁₀ x")
log1p = BuiltinOp("log1p", ieee754.log1p, lambda x: (divide(1.0, 1.0 + x),), (-0.99, 100.0),
    formula="ln(1 + x), exact near 0")
erf = BuiltinOp("erf", math.erf, lambda x: (2 / math.sqrt(math.pi) * exp(-(x * x)),),
    formula="The error function")
erfc = BuiltinOp("erfc", math.erfc, lambda x: (-2 / math.sqrt(math.pi) * exp(-(x * x)),))

# Trigonometric and hyperbolic functions
sin = BuiltinOp("sin", ieee754.sin, lambda x: (cos(x),), formula="sin x")
cos = BuiltinOp("cos", ieee754.cos, lambda x: (-sin(x),), formula="cos x")
tan = BuiltinOp("tan", ieee754.tan, lambda x: (1.0 + (y := tan(x)) * y,), (-1.4, 1.4),
    formula="tan x")
asin = BuiltinOp("asin", ieee754.asin, lambda x: (divide(1.0, sqrt((1.0 - x) * (1.0 + x))),), UNIT,
    formula="arcsin x")
acos = BuiltinOp("acos", ieee754.acos, lambda x: (divide(-1.0, sqrt((1.0 - x) * (1.0 + x))),), UNIT,
    formula="arccos x")
atan = BuiltinOp("atan", math.atan, lambda x: (divide(1.0, 1.0 + x * x),), formula="arctan x")
atan2 = BuiltinOp("atan2", math.atan2,
    lambda y, x: (divide(divide(x, r := hypot(y, x)), r), -divide(divide(y, r), r)), ANY, POSITIVE,
    formula="atan2(y, x) is the angle of the point (x, y), from −π to π")
sinh = BuiltinOp("sinh", ieee754.sinh, lambda x: (cosh(x),), formula="sinh x")
cosh = BuiltinOp("cosh", ieee754.cosh, lambda x: (sinh(x),), formula="cosh x")
tanh = BuiltinOp("tanh", math.tanh, lambda x: (1.0 - (y := tanh(x)) * y,), formula="tanh x")
asinh = BuiltinOp("asinh", math.asinh, lambda x: (divide(1.0, hypot(x, 1.0)),))
acosh = BuiltinOp("acosh", ieee754.acosh, lambda x: (divide(1.0, sqrt(x - 1.0) * sqrt(x + 1.0)),),
    (1.01, 100.0))
atanh = BuiltinOp("atanh", ieee754.atanh, lambda x: (divide(1.0, (1.0 - x) * (1.0 + x)),), UNIT)

# Activations
sigmoid = BuiltinOp("sigmoid", ieee754.sigmoid, lambda x: ((y := sigmoid(x)) * (1.0 - y),),
    formula="1 / (1 + e⁻ˣ)")
softplus = BuiltinOp("softplus", ieee754.softplus, lambda x: (sigmoid(x),), formula="ln(1 + eˣ)")
silu = BuiltinOp("silu", ieee754.silu, lambda x: ((s := sigmoid(x)) + silu(x) * (1.0 - s),),
    formula="x·sigmoid(x)")
gelu = BuiltinOp("gelu", ieee754.gelu,
    lambda x: (0.5 * erfc(x * -math.sqrt(0.5)) + x * exp(-0.5 * x * x) * math.tau**-0.5,),
    formula="x·Φ(x), where Φ is the standard normal distribution function")
relu = BuiltinOp("relu", lambda x: 0.0 if x < 0.0 else x, lambda x: (where(x < 0.0, 0.0, 1.0),),
    formula="0 if x < 0, else x; its slope at 0 is 1, where PyTorch takes 0")
leaky_relu = BuiltinOp("leaky_relu", lambda x, slope: x if x > 0.0 else slope * x,
    lambda x, slope: (where(x > 0.0, 1.0, slope), where(x > 0.0, 0.0, x)), ANY, ANY)
elu = BuiltinOp("elu", lambda x, alpha: alpha * math.expm1(x) if x < 0.0 else x,
    lambda x, alpha: (where(x < 0.0, alpha * exp(x), 1.0), where(x < 0.0, expm1(x), 0.0)), ANY, ANY)

# Selection and predicates
where = ConditionalOp("where", lambda condition, a, b: a if condition else b,
    lambda condition, a, b: (0.0, where(condition, 1.0, 0.0), where(condition, 0.0, 1.0)),
    (0.0, 1.0), ANY, ANY, formula="a if condition else b; the other operand gets no gradient")
clip = BuiltinOp("clip", lambda x, low, high: ieee754.minimum(ieee754.maximum(x, low), high),
    lambda x, low, high: _clip_partials(x < low, (high < x) | (high <= low)), ANY, ANY, ANY)
less = _define_predicate("less", operator.lt, "a < b")
less_equal = _define_predicate("less_equal", operator.le, "a ≤ b")
equal = _define_predicate("equal", operator.eq, "Whether a and b hold the same number")
logical_and = _define_predicate("logical_and", lambda a, b: bool(a and b), "a and b")
logical_or = _define_predicate("logical_or", lambda a, b: bool(a or b), "a or b")
logical_not = _define_predicate("logical_not", operator.not_, "not x", arity=1)
isnan = _define_predicate("isnan", math.isnan, "Whether x is NaN", arity=1)
isinf = _define_predicate("isinf", math.isinf, "Whether x is infinite", arity=1)
isfinite = _define_predicate("isfinite", math.isfinite, "Whether x is finite", arity=1)

# Variadic ops, so that a neuron is one node and not 2n
total = BuiltinOp("sum", lambda *terms: sum(terms, 0.0), lambda *terms: (1.0,) * len(terms),
    ANY, ANY, ANY, symbol="Σ")
dot = BuiltinOp("dot", ieee754.dot, lambda *operands: _dot_partials(operands), *[ANY] * 5)
maximum = BuiltinOp("maximum", ieee754.maximum, lambda *xs: _extremum_partials(xs, maximum(*xs)),
    ANY, ANY, ANY, symbol="max")
minimum = BuiltinOp("minimum", ieee754.minimum, lambda *xs: _extremum_partials(xs, minimum(*xs)),
    ANY, ANY, ANY, symbol="min")
take = BuiltinOp("take", lambda index, *entries: entries[int(index)],
    lambda index, *entries: (0.0, *(equal(index, k) for k in range(len(entries)))),
    (0.0, 2.9), ANY, ANY, ANY)

# Ops that differentiation itself uses
identity = BuiltinOp("identity", lambda x: x, lambda x: (1.0,), symbol="=")
detach = BuiltinOp("detach", lambda x: x, zero_partials)
# The chain rule's product. It is 0 where either factor is, so the NaN of a branch that was not
# taken does not propagate. Skipping zero gradients instead would break second derivatives.
multiply_no_nan = BuiltinOp("chain", lambda a, b: a * b if a and b else 0.0, lambda a, b: (b, a),
    ANY, ANY, symbol="×")
# x/|x| for abs and for hypot, and 0 at the origin. Forward mode takes their limits there.
abs_partial = BuiltinOp("abs_partial", ieee754.sign, zero_partials, symbol="sign")
divide_no_nan = BuiltinOp("divide_no_nan", lambda a, b: a / b if b else 0.0,
    lambda a, b: (divide_no_nan(1.0, b), -divide_no_nan(divide_no_nan(a, b), b)), ANY, POSITIVE,
    symbol="÷")
# `term`, or NaN if it is a product 0 × ∞ with this `factor`; see singularities.py.
mark_indeterminate = BuiltinOp("mark_indeterminate",
    lambda term, factor, is_singular: math.nan if is_singular and not factor else term,
    lambda term, factor, is_singular: (1.0, 0.0, 0.0), ANY, ANY, ANY, symbol="=")
# y, with `partial` as its derivative by x: how an inlined user's Op keeps its own rule.
attach_partial = BuiltinOp("attach_partial", lambda y, x, partial: y,
    lambda y, x, partial: (1.0, partial, 0.0), ANY, ANY, (0.0, 0.0), symbol="=")
# fmt: on


def _clip_partials(is_below: Any, is_above: Any) -> tuple[Any, ...]:
    """The gradient goes to the operand that is returned; to x where it equals a bound."""
    not_above = where(is_above, 0.0, 1.0)
    return where(is_below, 0.0, not_above), where(is_below, not_above, 0.0), 1.0 - not_above


def _dot_partials(operands: tuple[Any, ...]) -> tuple[Any, ...]:
    """The derivative by each factor is the other factor, and by the optional bias it is 1."""
    half, bias_count = divmod(len(operands), 2)
    return (*operands[half : 2 * half], *operands[:half], *[1.0] * bias_count)


def _extremum_partials(candidates: tuple[Any, ...], extremum: Any) -> tuple[Any, ...]:
    """The gradient is divided equally among the candidates that equal `extremum`."""
    matches = [equal(candidate, extremum) for candidate in candidates]
    match_count = total(*matches)
    return tuple(divide(match, match_count) for match in matches)
