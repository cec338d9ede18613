"""The functions of `math` on Values, with the errors that they raise on floats."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

from autograd.compiler.frontend.rewriter.runtime.failures import make_number_field
from autograd.compiler.frontend.rewriter.runtime.jumps import raise_if
from autograd.compiler.frontend.rewriter.runtime.mutation import check_iterable
from autograd.compiler.frontend.rewriter.runtime.session import get_session
from autograd.core import ops
from autograd.core.context import is_tracing
from autograd.core.op import Op
from autograd.core.value import Value

Function = Callable[..., Any]
_MAX_EXPONENT = math.log(1.7976931348623157e308)


def _exceeds(x: Any, limit: float) -> Any:
    return (x > limit) & (x < math.inf)


# For each function that can raise: the condition on its first argument.
_DOMAIN_ERRORS: dict[str, Function] = {
    **dict.fromkeys(("log", "log2", "log10"), lambda x: x <= 0),
    **dict.fromkeys(("sin", "cos", "tan"), lambda x: ops.isinf(x)),
    **dict.fromkeys(("asin", "acos"), lambda x: abs(x) > 1),
    "sqrt": lambda x: x < 0,
    "log1p": lambda x: x <= -1,
    "acosh": lambda x: x < 1,
    "atanh": lambda x: abs(x) >= 1,
}
_RANGE_ERRORS: dict[str, Function] = {
    **dict.fromkeys(("exp", "expm1"), lambda x: _exceeds(x, _MAX_EXPONENT)),
    **dict.fromkeys(("sinh", "cosh"), lambda x: _exceeds(abs(x), _MAX_EXPONENT + math.log(2))),
}
_TOTAL_FUNCTIONS = (
    *("tanh", "atan", "atan2", "asinh", "erf", "erfc", "cbrt", "copysign"),
    *("isnan", "isinf", "isfinite"),
)


def _raise_domain_error(condition: Any, name: str, x: Any) -> None:
    raise_if(condition, ValueError(f"math domain error: {name} of {make_number_field()}"), x)


def _raise_range_error(condition: Any, name: str, x: Any) -> None:
    raise_if(condition, OverflowError(f"math range error: {name} of {make_number_field()}"), x)


def _make_checked(name: str) -> Function:
    def apply(x: Any, *others: Any) -> Any:
        if name in _DOMAIN_ERRORS:
            _raise_domain_error(_DOMAIN_ERRORS[name](x), name, x)
        if name in _RANGE_ERRORS:
            _raise_range_error(_RANGE_ERRORS[name](x), name, x)
        return ops.OPS[name](x, *others)

    return apply


def make_rounding(op: Op) -> Function:
    """A function that returns an int: eagerly a real one, since it has no gradient to lose."""

    def round_to_integer(x: Value) -> Any:
        raise_if(ops.isnan(x), ValueError("cannot convert float NaN to integer"))
        raise_if(ops.isinf(x), OverflowError("cannot convert float infinity to integer"))
        if not is_tracing():
            return int(op(x.data))
        return get_session().mark_integer(op(x) + 0.0)  # an int has no -0

    return round_to_integer


_natural_log = _make_checked("log")


def _log(x: Any, base: Any = None) -> Any:
    if base is None:
        return _natural_log(x)
    numerator, denominator = _natural_log(x), _natural_log(base)
    raise_if(denominator == 0, ZeroDivisionError("float division by zero"))
    return numerator / denominator


def _pow(x: Any, y: Any) -> Any:
    result, is_finite = ops.power(x, y), ops.isfinite(x) & ops.isfinite(y)
    _raise_domain_error(is_finite & (ops.isnan(result) | ((x == 0) & (y < 0))), "pow", x)
    _raise_range_error(is_finite & ops.isinf(result), "pow", x)
    return result


def _fmod(x: Any, y: Any) -> Any:
    result = ops.fmod(x, y)
    is_number = ops.logical_not(ops.isnan(x) | ops.isnan(y))
    _raise_domain_error(ops.isnan(result) & is_number, "fmod", x)
    return result


def _hypot(*coordinates: Any) -> Any:
    return reduce(ops.hypot, coordinates) if len(coordinates) > 1 else abs(*coordinates)


def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    tolerance = ops.maximum(rel_tol * ops.maximum(abs(a), abs(b)), abs_tol)
    return (a == b) | (ops.isfinite(a) & ops.isfinite(b) & (abs(a - b) <= tolerance))


def _modf(x: Value) -> tuple[Any, Any]:
    return ops.copysign(ops.where(ops.isinf(x), 0.0, x - ops.trunc(x)), x.detach()), ops.trunc(x)


def for_values(original: Function, replacement: Function) -> Function:
    """The function that calls `replacement` if an argument is a Value, and else `original`."""

    def dispatch(*arguments: Any, **options: Any) -> Any:
        for argument in arguments:
            if isinstance(argument, Value):
                return replacement(*arguments, **options)
        return original(*arguments, **options)

    return dispatch


def _for_sequences(original: Function, replacement: Function) -> Function:
    def dispatch(*iterables: Iterable[Any]) -> Any:
        lists = [list(check_iterable(iterable)) for iterable in iterables]
        has_value = any(isinstance(x, Value) for items in lists for x in items)
        return (replacement if has_value else original)(*lists)

    return dispatch


_OF_NUMBERS: dict[str, Function] = {
    **{name: _make_checked(name) for name in (*_DOMAIN_ERRORS, *_RANGE_ERRORS, *_TOTAL_FUNCTIONS)},
    **{name: make_rounding(ops.OPS[name]) for name in ("floor", "ceil", "trunc")},
    "log": _log,
    "pow": _pow,
    "exp2": lambda x: _pow(2.0, x),
    "fabs": ops.absolute,
    "fmod": _fmod,
    "modf": _modf,
    "hypot": _hypot,
    "isclose": _isclose,
    "degrees": lambda x: x * (180 / math.pi),
    "radians": lambda x: x * (math.pi / 180),
}
_OF_SEQUENCES: dict[str, Function] = {
    "fsum": lambda terms: ops.total(*terms),
    "dist": lambda p, q: _hypot(*[a - b for a, b in zip(p, q, strict=True)]),
}
MATH_REPLACEMENTS: dict[Any, Function] = {
    getattr(math, name): dispatcher(getattr(math, name), replacement)
    for dispatcher, table in ((for_values, _OF_NUMBERS), (_for_sequences, _OF_SEQUENCES))
    for name, replacement in table.items()
}
