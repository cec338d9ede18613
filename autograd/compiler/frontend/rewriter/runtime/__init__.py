"""What rewritten code calls. Each name does what Python does unless an operand is a Value."""

from __future__ import annotations

import dis
import functools
import inspect
import sys
from builtins import AssertionError, BaseException, int, slice  # noqa: UP029 (users may rebind them)
from types import BuiltinFunctionType, CellType, FunctionType, MethodType
from typing import Any

from autograd.compiler.frontend.origins import Origin, get_origin
from autograd.compiler.frontend.rewriter.functions import get_entry, rewrite_function
from autograd.compiler.frontend.rewriter.runtime.attributes import (
    Attributes,
    find_user_method,
    get_attribute,
)
from autograd.compiler.frontend.rewriter.runtime.branches import (
    Branch,
    FunctionScope,
    logical_and,
    logical_or,
    negate,
    select,
    to_condition,
)
from autograd.compiler.frontend.rewriter.runtime.builtin_functions import (
    BUILTIN_REPLACEMENTS,
)
from autograd.compiler.frontend.rewriter.runtime.exceptions import Barrier, Context, EagerTry, Try
from autograd.compiler.frontend.rewriter.runtime.external_calls import resolve_external
from autograd.compiler.frontend.rewriter.runtime.iterables import LoopItems, resolve_view
from autograd.compiler.frontend.rewriter.runtime.lookups import Items, contains, get_item
from autograd.compiler.frontend.rewriter.runtime.loops import Loop
from autograd.compiler.frontend.rewriter.runtime.math_functions import MATH_REPLACEMENTS
from autograd.compiler.frontend.rewriter.runtime.mutation import (
    check_in_place,
    check_iterable,
    record_allocation,
)
from autograd.compiler.frontend.rewriter.runtime.operators import (
    bitwise_and,
    bitwise_or,
    check_divisor,
    check_formatted,
    check_match_subject,
    defer_formatted,
    floor_divide,
    is_identical,
    keep_formatted,
    modulo,
    power,
    to_repeat_count,
)
from autograd.compiler.frontend.rewriter.runtime.overloads import apply_operator, update_in_place
from autograd.compiler.frontend.rewriter.runtime.reductions import reduce_filtered, sum_products
from autograd.compiler.frontend.rewriter.runtime.session import get_session
from autograd.compiler.frontend.rewriter.runtime.user_ops import apply_user_op
from autograd.compiler.frontend.rewriter.syntax.source import iterate_code
from autograd.core.context import MODE
from autograd.core.errors import TraceError
from autograd.core.op import Op
from autograd.functional.numpy_api.dispatch import make_assignable

# fmt: off
__all__ = [
    "AssertionError", "Attributes", "Barrier", "BaseException", "Branch", "Context", "EagerTry",
    "FunctionScope", "Items", "Loop", "LoopItems", "TraceError", "Try", "allocate_filled",
    "apply_operator", "bitwise_and", "bitwise_or", "check_divisor", "check_formatted",
    "check_in_place", "check_iterable", "check_match_subject", "contains", "defer_formatted",
    "floor_divide", "get_attribute", "get_item", "int", "is_identical", "keep_formatted",
    "logical_and", "logical_or", "modulo", "negate", "power", "record_allocation",
    "reduce_filtered", "require_unconditional", "resolve", "resolve_view", "select", "slice",
    "sum_products", "to_condition", "to_repeat_count", "update_in_place",
]
# fmt: on

_RUNTIME = sys.modules[__name__]
_REPLACEMENTS = {
    id(original): replacement
    for original, replacement in (BUILTIN_REPLACEMENTS | MATH_REPLACEMENTS).items()
}
_get_class_origin = functools.lru_cache(maxsize=4096)(lambda cls: get_origin(cls.__module__))


def require_unconditional(subject: str) -> None:
    get_session().require_unconditional(subject)


def allocate_filled(array: Any) -> Any:
    """The result of `np.zeros` or the like, which the function goes on to assign to."""
    return record_allocation(make_assignable(array))


def resolve(function: Any) -> Any:
    """What to call instead of `function`, so that Values behave in it as plain numbers do."""
    if (replacement := _REPLACEMENTS.get(id(function))) is not None:
        return replacement
    kind: type = type(function)
    if kind is FunctionType:
        return _resolve_function(function)
    if kind is MethodType and type(inner := function.__func__) is FunctionType:
        if get_entry(inner).origin is Origin.EXTERNAL:
            return resolve_external(function)
        resolved = _resolve_function(inner)
        return function if resolved is inner else MethodType(resolved, function.__self__)
    if kind is BuiltinFunctionType:
        return resolve_external(function)
    if kind is Op:
        return functools.partial(apply_user_op, function)
    if kind is functools.partial:
        return functools.partial(resolve(function.func), *function.args, **function.keywords)
    if isinstance(function, type):
        return _resolve_class(function)
    if method := find_user_method(kind, "__call__"):
        return MethodType(_resolve_function(method), function)
    if _get_class_origin(kind) is not Origin.EXTERNAL or not callable(function):
        return function
    return resolve_external(function)


def _resolve_function(function: FunctionType) -> Any:
    entry = get_entry(function)
    if entry.origin is Origin.LIBRARY:
        return function
    if entry.origin is Origin.EXTERNAL:
        return _resolve_wrapper(function) or resolve_external(function)
    is_traced = MODE.get().trace is not None
    rewritten = rewrite_function(function, entry, _RUNTIME, is_traced)
    if rewritten is None:
        return resolve_external(_replace_isinstance(function))
    if is_traced and function.__code__.co_flags & inspect.CO_GENERATOR:
        return lambda *arguments, **options: record_allocation(rewritten(*arguments, **options))
    return rewritten


def _replace_isinstance(function: FunctionType) -> FunctionType:
    """Without its source, a function would silently find that a Value is not a float."""
    codes = list(iterate_code(function.__code__))
    if "isinstance" in function.__globals__ or not any("isinstance" in x.co_names for x in codes):
        return function
    if any(x.opname == "STORE_GLOBAL" for code in codes for x in dis.get_instructions(code)):
        return function  # which needs its own globals, not a copy
    namespace = function.__globals__ | {"isinstance": BUILTIN_REPLACEMENTS[isinstance]}
    copy = FunctionType(codes[0], namespace, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _resolve_wrapper(wrapper: FunctionType) -> FunctionType | None:
    """A function under a decorator such as `@no_grad()`, whose closure holds the user's."""
    wrapped, cells = getattr(wrapper, "__wrapped__", None), wrapper.__closure__ or ()
    if wrapped is None or wrapper.__globals__["__name__"] != "contextlib":
        return None
    closure = [CellType(resolve(wrapped)) if x.cell_contents is wrapped else x for x in cells]
    return FunctionType(wrapper.__code__, wrapper.__globals__, closure=tuple(closure))


def _resolve_class(cls: Any) -> Any:
    origin = _get_class_origin(cls)
    if origin is Origin.LIBRARY:
        return cls
    initialize = find_user_method(cls, "__init__")
    is_ordinary = type(cls).__call__ is type.__call__ and cls.__new__ is object.__new__
    if not (initialize and is_ordinary) or hasattr(cls, "__dataclass_fields__"):
        return resolve_external(cls)

    def construct(*arguments: Any, **options: Any) -> Any:
        instance = record_allocation(object.__new__(cls))
        _resolve_function(initialize)(instance, *arguments, **options)
        return instance

    return construct
