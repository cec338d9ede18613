"""Allocations, reads and writes of containers, which the session must hear about."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from autograd.compiler.frontend.origins import Origin, get_origin
from autograd.compiler.frontend.rewriter.runtime.paths import RUN_EAGERLY
from autograd.compiler.frontend.rewriter.runtime.session import get_session
from autograd.compiler.frontend.rewriter.runtime.structures import is_number
from autograd.core.context import MODE
from autograd.core.errors import TraceError
from autograd.core.operators import OperatorMixin
from autograd.core.value import Value
from autograd.core.value_array import ValueArray
from autograd.core.vector import Vector

T = TypeVar("T")
_SCALAR_TYPES = {Value, float, int}
MUTABLE_CONTAINERS = (list, dict, set, deque, np.ndarray)


def record_allocation(owner: T) -> T:
    trace = MODE.get().trace
    if trace is not None and trace.session is not None:
        trace.session.record_allocation(owner)
    return owner


def record_update(target: T) -> T:
    """Call this before `target += ...` or a similar statement, which may change it in place."""
    if isinstance(target, MUTABLE_CONTAINERS):
        check_readable(target)
        get_session().record_write(target)
    elif not (is_number(target) or isinstance(target, int | str | tuple | OperatorMixin)):
        session = get_session()
        if any(hasattr(target, f"__i{name}__") for name in ("add", "sub", "mul", "truediv")):
            session.require_unconditional(f"an in-place operator of a {type(target).__name__}")
    return target


def check_in_place(target: Any, name: str, later_reads: tuple[str, ...]) -> None:
    """Call this before `name += ...`. NumPy changes the array, but a Vector is only replaced."""
    if type(target) in _SCALAR_TYPES:
        return
    if isinstance(target, Vector | ValueArray):
        variables = sys._getframe(1).f_locals
        aliases = [x for x in later_reads if x != name and variables.get(x) is target]
        if aliases or name not in later_reads:
            raise TraceError(
                f"an array of Values is immutable, so this statement would change `{name}` but not "
                f"{f'`{aliases[0]}`' if aliases else 'the array that it came from'}. Assign a new "
                f"array, as in `{name} = {name} + y`, and use that"
            )
    elif isinstance(target, MUTABLE_CONTAINERS) and MODE.get().trace is not None:
        record_update(target)


def check_readable(value: Any) -> None:
    """Refuse a list that a native loop appends to, whose items and length are not known."""
    trace = MODE.get().trace
    if trace is not None and trace.session is not None and id(value) in trace.session.unreadable:
        raise TraceError("a native loop can read only the last items of a list that it appends to")


def check_iterable(iterable: T) -> T:
    """Refuse to advance an iterator in only some rows, since that cannot be undone."""
    trace = MODE.get().trace
    if trace is not None and trace.session is not None and trace.session.is_tracking:
        check_readable(iterable)
        is_users = get_origin(type(iterable).__module__) is Origin.USER
        if is_users and isinstance(iterable, Iterable) and not isinstance(iterable, tuple | list):
            trace.session.require_unconditional(f"iterating over a {type(iterable).__name__}")
        if isinstance(iterable, Iterator) and not trace.session.is_local(iterable):
            raise TraceError(
                "an iterator from outside a traced branch or native loop cannot be advanced "
                f"inside it. Convert it to a list first, {RUN_EAGERLY}"
            )
    return iterable
