"""Checks of data that also run in compiled code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from autograd.core import ops
from autograd.core.context import MODE
from autograd.core.errors import DataError
from autograd.core.op import is_sequence
from autograd.core.value import Value, as_value

ErrorFactory = Callable[[float, str | None, int | None], BaseException]


class RuntimeCheck(NamedTuple):
    """A check in traced code. Where it fails, `make_error(value, axis, row)` is raised."""

    condition: Value
    value: Value
    make_error: ErrorFactory


def add_runtime_check(condition: Any, value: Any, make_error: ErrorFactory) -> None:
    """Make the compiled program check `condition` in the rows that take the running branch."""
    trace = MODE.get().trace
    assert trace is not None
    if trace.predicate is not None:
        condition = ops.logical_or(condition, ops.logical_not(trace.predicate))
    trace.requirements.append(RuntimeCheck(as_value(condition), as_value(value), make_error))


def require_index(index: Any, count: int, message: str) -> None:
    """Raise a DataError unless `index` is an integer from 0 to `count` − 1.

    >>> require_index(1.5, 3, "no class {:g}")
    Traceback (most recent call last):
    autograd.core.errors.DataError: no class 1.5; use an integer from 0 to 2
    """
    if is_sequence(index):
        raise ValueError(f"expected one index, got {len(index)}; take them one at a time")
    valid = (index >= 0) & (index < count) & ops.equal(ops.floor(index), index)
    require(valid, index, f"{message}; use an integer from 0 to {count - 1}")


def require(condition: Any, value: Any, message: str) -> None:
    """Raise a DataError with `message.format(value)` unless `condition` holds.

    Unlike `assert`, it works in traced code, and is checked each time the compiled code runs.

    >>> x = Value(-1.0)
    >>> require(x > 0, x, "a length must be positive, not {:g}")
    Traceback (most recent call last):
    autograd.core.errors.DataError: a length must be positive, not -1
    """

    def make_error(number: float, axis: str | None = None, row: int | None = None) -> DataError:
        return DataError(message.format(number), axis, row)

    trace = MODE.get().trace
    if trace is not None and (isinstance(condition, Value) or not condition):
        add_runtime_check(condition, value, make_error)
    elif not condition:
        raise make_error(as_value(value).data)
