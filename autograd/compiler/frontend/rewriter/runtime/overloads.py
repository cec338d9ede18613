"""Operators while tracing, where the user's own overloads must run in rewritten form too."""

from __future__ import annotations

import operator
from typing import Any

from autograd.compiler.frontend.rewriter.runtime.attributes import find_user_method
from autograd.compiler.frontend.rewriter.runtime.branches import negate
from autograd.compiler.frontend.rewriter.runtime.lookups import compare_keys, holds_value
from autograd.compiler.frontend.rewriter.runtime.operators import SPECIAL_OPERATORS, may_be_integer
from autograd.compiler.frontend.rewriter.runtime.paths import RUN_EAGERLY
from autograd.core.errors import TraceError
from autograd.core.user_code import call_user_function
from autograd.core.value import Value

_SCALARS = {float, int, Value}
_FUNCTIONS = {name.strip("_"): x for name, x in vars(operator).items()} | SPECIAL_OPERATORS


def apply_operator(name: str, left: Any, right: Any) -> Any:
    """The binary operator whose special method is `__name__`."""
    if type(left) in _SCALARS and type(right) in _SCALARS:
        return _FUNCTIONS[name](left, right)
    overloads = [(find_user_method(type(left), f"__{name}__"), left, right)]
    if isinstance(left, Value | float | int):
        overloads.append((find_user_method(type(right), f"__r{name}__"), right, left))
    for method, owner, other in overloads:
        if method and (result := call_user_function(method, owner, other)) is not NotImplemented:
            return result
    if name == "mul":
        _check_repetition(left, right)
        _check_repetition(right, left)
    are_sequences = type(left) is type(right) and type(left) in (list, tuple)
    if name in ("eq", "ne") and are_sequences and holds_value((*left, *right)):
        is_equal = compare_keys(tuple(left), tuple(right))
        return is_equal if name == "eq" else negate(is_equal)
    return _FUNCTIONS[name](left, right)


def _check_repetition(items: Any, count: Any) -> None:
    """A Value scales a list's items, where an int would repeat them."""
    is_product = type(items) in (list, tuple) and isinstance(count, Value)
    if is_product and (len(items) == 1 or may_be_integer(count)):
        raise TraceError(
            f"a list's length cannot be a traced number. Use a constant, {RUN_EAGERLY}"
        )


def update_in_place(name: str, target: Any, other: Any) -> Any:
    """`target += other` and the like, for a variable `target`."""
    if method := find_user_method(type(target), f"__i{name}__"):
        return call_user_function(method, target, other)
    if hasattr(target, f"__i{name}__"):
        return _FUNCTIONS[f"i{name}"](target, other)
    return apply_operator(name, target, other)
