"""Python's built-in functions on Values."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.compiler.frontend.rewriter.runtime.attributes import (
    Attributes,
    find_user_method,
    get_attribute,
)
from autograd.compiler.frontend.rewriter.runtime.branches import (
    to_condition,
)
from autograd.compiler.frontend.rewriter.runtime.iterables import make_range
from autograd.compiler.frontend.rewriter.runtime.math_functions import for_values, make_rounding
from autograd.compiler.frontend.rewriter.runtime.mutation import (
    check_iterable,
    check_readable,
    record_allocation,
)
from autograd.compiler.frontend.rewriter.runtime.operators import (
    check_formatted,
    floor_divide,
    may_be_integer,
    modulo,
    power,
)
from autograd.compiler.frontend.rewriter.runtime.ordering import (
    make_bisection,
    make_extremum,
    sort_items,
)
from autograd.compiler.frontend.rewriter.runtime.paths import RUN_EAGERLY
from autograd.compiler.frontend.rewriter.runtime.predicates import is_boolean, is_predicate
from autograd.compiler.frontend.rewriter.runtime.reductions import (
    bind_user_function,
    compute_sum,
    make_quantifier,
)
from autograd.core import ops
from autograd.core.conditions import Condition
from autograd.core.context import is_tracing
from autograd.core.errors import TraceError
from autograd.core.user_code import call_user_function
from autograd.core.value import Value
from autograd.core.value_array import ValueArray
from autograd.core.vector import Vector

Function = Callable[..., Any]
_EMPTY_ARRAY = np.empty(0)


def _round(x: Value, ndigits: int | None = None) -> Any:
    if ndigits is None:
        return make_rounding(ops.rint)(x)
    if not is_tracing():
        return round(x.data, ndigits)
    if not 0 <= ndigits <= 15:
        raise TraceError(f"round of a traced number takes 0 to 15 digits, {RUN_EAGERLY}")
    # Python rounds the exact product. Where the computed one is a tie, its error decides.
    scale = 10.0**ndigits
    (a, a_low), (b, b_low), product = _split_float(x), _split_float(scale), x * scale
    error = ((a * b - product) + a * b_low) + a_low * b + a_low * b_low
    is_tie = (product - ops.floor(product) == 0.5) & (error != 0)
    rounded = ops.where(is_tie, ops.floor(product) + (error > 0), ops.rint(product))
    return ops.where(abs(product) < 2.0**52, rounded / scale, x).detach()


def _split_float(x: Any) -> tuple[Any, Any]:
    """Veltkamp's split into two halves whose products are exact."""
    scaled = x * (2.0**27 + 1)
    high = ops.identity(scaled - (scaled - x))
    return high, x - high


def _isinstance(value: Any, classes: Any) -> bool:
    if isinstance(value, Vector | ValueArray) and isinstance(_EMPTY_ARRAY, classes):
        return True
    if not isinstance(value, Value | Condition) or isinstance(value, classes):
        return isinstance(value, classes)
    if is_boolean(value):
        return isinstance(True, classes)
    if isinstance(0, classes) != isinstance(0.0, classes) and may_be_integer(value):
        raise TraceError(
            f"compiled code cannot tell an int from a float. Test for both, {RUN_EAGERLY}"
        )
    return isinstance(0.0, classes)


def _get_type(value: Value) -> type:
    return bool if _isinstance(value, bool) else float if _isinstance(value, float) else int


def _get_length(value: Any) -> Any:
    check_readable(value)
    method = find_user_method(type(value), "__len__")
    return call_user_function(method, value) if method else len(value)


def _get_absolute_value(value: Any) -> Any:
    method = find_user_method(type(value), "__abs__")
    return call_user_function(method, value) if method else abs(value)


def _getattr(owner: Any, name: str, *default: Any) -> Any:
    if default and not (name in ("data", "grad") and hasattr(type(owner), name)):
        return getattr(owner, name, *default)
    return get_attribute(owner, name)


def _setattr(owner: Any, name: str, value: Any) -> None:
    setattr(Attributes(owner) if is_tracing() else owner, name, value)


def _make_higher_order(builtin: Function) -> Function:
    def call(function: Any, *arguments: Any, **options: Any) -> Any:
        arguments = tuple(map(check_iterable, arguments))
        result = builtin(bind_user_function(function), *arguments, **options)
        return result if builtin is functools.reduce else record_allocation(result)

    return call


def _create_value(data: Any, name: str | None = None, *, label: str | None = None) -> Value:
    """`Value(x)`, where `x` would be a plain number but for `jit` or `grad`."""
    result: Value = ops.identity(data)
    result.name = label or name
    return result


_OF_VALUES: dict[Any, Function] = {
    float: lambda x: x + 0.0 if is_predicate(x) else ops.identity(x) if may_be_integer(x) else x,
    np.float64: lambda x: x,
    int: make_rounding(ops.trunc),
    bool: to_condition,
    round: _round,
    divmod: lambda a, b: (floor_divide(a, b), modulo(a, b)),
    pow: power,
    range: make_range,
    type: _get_type,
    str: lambda x: str(check_formatted(x).data),
    repr: lambda x: repr(check_formatted(x)),
    hash: lambda x: hash(x.data),
    Value: _create_value,
}
BUILTIN_REPLACEMENTS: dict[Any, Function] = {
    **{builtin: for_values(builtin, replacement) for builtin, replacement in _OF_VALUES.items()},
    **{builtin: make_extremum(builtin) for builtin in (max, min)},
    **{builtin: make_quantifier(builtin) for builtin in (any, all)},
    **{builtin: _make_higher_order(builtin) for builtin in (map, filter, functools.reduce)},
    sum: compute_sum,
    sorted: sort_items,
    bisect.bisect_left: make_bisection(bisect.bisect_left, is_right=False),
    bisect.bisect_right: make_bisection(bisect.bisect_right, is_right=True),
    abs: _get_absolute_value,
    isinstance: _isinstance,
    len: _get_length,
    getattr: _getattr,
    setattr: _setattr,
    np.isscalar: lambda x: isinstance(x, Value) or np.isscalar(x),
}
