"""The one call through which the library runs a user's function.

Operator overloading cannot see `if`, `table[i]` or `math.exp`. The source rewriter can, and it
registers itself here, so that code below the compiler uses it without importing it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def _resolve(function: Function) -> Function:
    return function


def _trace_if_pure(function: Function) -> Any:
    return function()


def register_rewriter(resolve: Callable[[Function], Function], trace_if_pure: Function) -> None:
    """Install the implementations of `resolve_user_function` and `trace_without_side_effects`."""
    global _resolve, _trace_if_pure
    _resolve, _trace_if_pure = resolve, trace_if_pure  # type: ignore[assignment]


def resolve_user_function(function: Function) -> Function:
    """The function that `call_user_function` would call now."""
    return _resolve(function)


def trace_without_side_effects(function: Function) -> Any:
    """While tracing, return `function()`; or None, with no effect, if it raises or has effects."""
    return _trace_if_pure(function)


def call_user_function(function: Function, /, *arguments: Any, **options: Any) -> Any:
    """Call `function` so that Values behave in it as plain numbers do, eagerly or traced.

    >>> call_user_function(max, 1.0, 2.0)
    2.0
    """
    return _resolve(function)(*arguments, **options)
