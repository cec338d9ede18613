"""Calls of code that is not rewritten. In a traced branch or a native loop it must be pure."""

from __future__ import annotations

import builtins
import copy
import dataclasses
import datetime
import functools
import itertools
import operator
import os
import time
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from autograd.compiler.frontend.rewriter.runtime.lookups import get_with_default, to_plain_key
from autograd.compiler.frontend.rewriter.runtime.mutation import (
    MUTABLE_CONTAINERS,
    check_iterable,
    check_readable,
)
from autograd.compiler.frontend.rewriter.runtime.operators import check_formatted
from autograd.compiler.frontend.rewriter.runtime.ordering import find_index
from autograd.compiler.frontend.rewriter.runtime.session import Session, get_session
from autograd.core.context import is_tracing
from autograd.core.errors import TraceError
from autograd.functional.numpy_api import call_numpy

Function = Callable[..., Any]

_READS_CALLER_FRAME = {super, locals, globals, vars, dir}
_ALLOCATORS = {
    *(list, dict, set, deque, defaultdict, OrderedDict, Counter, SimpleNamespace),
    *(
        np.errstate,
        functools.partial,
        zip,
        enumerate,
        reversed,
        copy.copy,
        copy.deepcopy,
        dataclasses.replace,
    ),
    *(np.array, np.zeros, np.ones, np.empty, np.full, np.zeros_like, np.ones_like, np.copy),
    *(value for value in vars(itertools).values() if isinstance(value, type)),
}
_PURE_BUILTINS = (
    "callable chr complex format frozenset hasattr id issubclass iter next ord slice tuple"
)
_PURE_OPERATORS = "add sub mul truediv neg pow lt le gt ge eq ne itemgetter attrgetter"
_PURE_FUNCTIONS = {
    *_ALLOCATORS,
    *(getattr(builtins, name) for name in _PURE_BUILTINS.split()),
    *(getattr(operator, name) for name in _PURE_OPERATORS.split()),
}
_IMPURE_NUMPY_PREFIXES = ("put", "place", "copyto", "fill_", "save", "load", "set", "from", "apply")
_IGNORES_FUNCTIONS = ("callable", "hasattr", "id", "partial")  # these call none of their arguments
_MUTATING_METHODS = {
    *("append", "appendleft", "extend", "extendleft", "insert", "pop", "popleft", "popitem"),
    *("remove", "discard", "clear", "reverse", "sort", "rotate", "add", "update", "setdefault"),
    *("fill", "put", "partition", "resize", "move_to_end", "subtract"),
    *("difference_update", "intersection_update", "symmetric_difference_update"),
    *("__setitem__", "__delitem__", "__iadd__", "__imul__"),
}
_IMMUTABLE_RECEIVERS = (str, bytes, tuple, frozenset, range, int, float, np.generic)
_VOLATILE_FUNCTIONS = {
    *(getattr(time, name) for name in dir(time) if name.endswith(("time", "_ns", "counter"))),
    *(time.monotonic, datetime.datetime.now, datetime.datetime.today, datetime.date.today),
    *(os.urandom, input),
}
_INPUT_FUNCTION_NAMES = ("open", "getenv", "load", "loadtxt", "genfromtxt", "fromfile")


def resolve_external(function: Any) -> Function:
    """What to call for a `function` that is neither the user's nor this library's."""
    receiver: Any = getattr(function, "__self__", None)
    name = getattr(function, "__name__", "")
    if isinstance(receiver, Mapping) and name == "get":
        return lambda *arguments: get_with_default(receiver, *arguments)
    if isinstance(receiver, MUTABLE_CONTAINERS) and name in _MUTATING_METHODS:
        return lambda *arguments, **options: _mutate(function, arguments, options)
    module = getattr(function, "__module__", None) or type(receiver).__module__
    takes_arrays = _is_numpy(function) or module.startswith(("numpy.", "scipy."))
    target: Function = functools.partial(call_numpy, function) if takes_arrays else function
    if not is_tracing():
        return target
    if _is_among(function, _VOLATILE_FUNCTIONS):
        raise TraceError(
            f"the result of {name}() would be frozen into the compiled program. Call it outside "
            "and pass the result in, or run eagerly (without jit, or with compiled=False)"
        )
    if name in _INPUT_FUNCTION_NAMES or name.startswith("read"):  # as Path.read_text is
        get_session().trace.reads_input = True
    if type(receiver) in (list, tuple) and name == "index":
        check_readable(receiver)
        return functools.partial(find_index, receiver)
    if isinstance(receiver, str) and name == "format":
        return lambda *arguments, **options: function(
            *map(check_formatted, arguments), **{k: check_formatted(x) for k, x in options.items()}
        )
    session = get_session()
    if not session.is_tracking or _is_among(function, _READS_CALLER_FRAME):
        return target

    def call_pure(*arguments: Any, **options: Any) -> Any:
        result = target(*_check_pure_call(session, function, arguments, options), **options)
        is_new_iterator = function is iter and result is not arguments[0]
        if is_new_iterator or name == "copy" or _is_allocator(function):
            session.record_allocation(result)
        return result

    return call_pure


def _is_numpy(function: Any) -> bool:
    module = getattr(function, "__module__", None)
    is_function = module in ("numpy", "numpy.linalg") and not isinstance(function, type)
    return is_function or isinstance(function, np.ufunc)


def _is_allocator(function: Any) -> bool:
    return _is_among(function, _ALLOCATORS) or _is_record_type(function)


def _is_among(function: Any, functions: set[Any]) -> bool:
    return type(function).__hash__ is not None and function in functions


def _mutate(method: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    receiver = method.__self__
    if method.__name__ in ("add", "discard", "pop", "setdefault") and arguments:
        if isinstance(receiver, dict | set):
            arguments = (to_plain_key(arguments[0]), *arguments[1:])
    elif isinstance(receiver, set) and method.__name__ != "clear":
        arguments = tuple([_to_plain_keys(x) for x in arguments])
    if is_tracing():
        if method.__name__ not in ("append", "extend"):
            check_readable(receiver)
        if method.__name__ == "sort" and "key" in options:
            get_session().require_unconditional("the `key` of `sort`")
        for argument in arguments:
            check_iterable(argument)
        if method.__name__.startswith("extend"):  # a generator may fork the path
            arguments = tuple(map(list, arguments))
        get_session().record_write(receiver)
    return method(*arguments, **options)


def _to_plain_keys(items: Any) -> Any:
    is_collection = isinstance(items, Iterator) or hasattr(items, "__len__")
    is_keyed = isinstance(items, Mapping | str)
    if is_collection and not is_keyed:
        return list(map(to_plain_key, check_iterable(items)))
    return to_plain_key(items)


def _check_pure_call(
    session: Session, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]
) -> tuple[Any, ...]:
    """Raise if the call may have a side effect. Return the arguments to pass."""
    receiver, name = getattr(function, "__self__", None), getattr(function, "__name__", "this call")
    if "out" in options or not _is_pure(function, receiver, len(arguments)):
        session.require_unconditional(f"{name}()")
    check_readable(receiver)
    for argument in (*arguments, *options.values()):
        check_iterable(argument)
        if callable(argument) and not isinstance(argument, type) and name not in _IGNORES_FUNCTIONS:
            session.require_unconditional(f"a function passed to {name}()")
    is_keyed = function in (set, frozenset, Counter)
    return tuple(map(_to_plain_keys, arguments)) if is_keyed else arguments


def _is_pure(function: Any, receiver: Any, argument_count: int) -> bool:
    if _is_among(function, _PURE_FUNCTIONS) or _is_record_type(function):
        return True
    if isinstance(receiver, (*MUTABLE_CONTAINERS, *_IMMUTABLE_RECEIVERS)):
        return True
    if isinstance(function, np.ufunc):
        return argument_count <= function.nin
    if isinstance(function, type) and issubclass(function, BaseException | np.generic):
        return True
    if _is_numpy(function):
        return not function.__name__.startswith(_IMPURE_NUMPY_PREFIXES)
    return getattr(function, "__module__", None) == "math"


def _is_record_type(function: Any) -> bool:
    """Whether `function` is a named tuple or a dataclass, whose constructor only stores."""
    if not isinstance(function, type):
        return False
    is_dataclass = dataclasses.is_dataclass(function) and not hasattr(function, "__post_init__")
    return is_dataclass or (issubclass(function, tuple) and hasattr(function, "_fields"))
