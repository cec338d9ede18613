"""Containers of numbers, taken apart and rebuilt one level at a time."""

from __future__ import annotations

import copy
import enum
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from autograd.compiler.frontend.origins import Origin, get_origin
from autograd.core.op import is_sequence
from autograd.core.operators import OperatorMixin
from autograd.core.value import Value
from autograd.core.value_array import as_array

MAX_EXACT_INTEGER = 2**53
_PLAIN_NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_IMMUTABLE_TYPES = (str, bytes, range, frozenset, *_PLAIN_NUMBERS)


class StructureMismatch(Exception):
    """Two objects differ in more than their numbers."""

    def __init__(self, first: Any, second: Any) -> None:
        super().__init__(f"{describe_object(first)} and {describe_object(second)}")


def describe_object(value: Any) -> str:
    if is_number(value):
        return "a number"
    if is_sequence(value):
        return f"a {type(value).__name__} of length {len(value)}"
    if isinstance(value, dict):
        return f"a dict with the keys {list(value)!r:.60}"
    return f"{value!r:.60}"


def is_number(value: Any) -> bool:
    """Whether `value` is a Value, or a plain number that a Value can hold."""
    if isinstance(value, int):
        return abs(value) <= MAX_EXACT_INTEGER
    return isinstance(value, (Value, *_PLAIN_NUMBERS))


def is_same(first: Any, second: Any) -> bool:
    """Whether no program could tell the two apart, other than by `is`."""
    if first is second:
        return True
    is_comparable = type(first) is type(second) and isinstance(first, _IMMUTABLE_TYPES)
    return is_comparable and first == second and str(first) == str(second)  # 0.0 is not -0.0


def is_array(value: Any) -> bool:
    """Whether `value` is a sequence with elementwise arithmetic."""
    return isinstance(value, np.ndarray | OperatorMixin) and is_sequence(value)


def is_mutable(container: Any) -> bool:
    return not isinstance(container, tuple | OperatorMixin)


def get_children(value: Any) -> tuple[Any, Sequence[Any]] | None:
    """A container's signature and its children. Containers with one signature can be combined."""
    if type(value) is list or isinstance(value, tuple) or is_array(value):
        return len(value), list(value)
    if type(value) is dict:
        return (dict, *value), list(value.values())
    kind = type(value)
    is_record = kind is SimpleNamespace or get_origin(kind.__module__) is Origin.USER
    if not is_record or callable(value) or isinstance(value, enum.Enum) or not _has_only_dict(kind):
        return None
    return (kind, *vars(value)), list(vars(value).values())


def _has_only_dict(kind: type) -> bool:
    """Whether the whole state of an instance lies in its `__dict__`."""
    bases = [base for base in kind.__mro__ if base not in (object, SimpleNamespace)]
    return all(
        get_origin(base.__module__) is Origin.USER and "__slots__" not in vars(base)
        for base in bases
    )


def choose_prototype(containers: Sequence[Any]) -> Any:
    """The container whose type represents them all: an array, if there is one among lists."""
    for container in containers:
        if is_array(container):
            return container
    for container in containers:
        if type(container) is not type(containers[0]):
            raise StructureMismatch(containers[0], container)
    return containers[0]


def rebuild_container(prototype: Any, children: Sequence[Any]) -> Any:
    """A container like `prototype`, with other children."""
    if is_array(prototype):
        return as_array(children)
    if isinstance(prototype, list | tuple):
        return getattr(type(prototype), "_make", type(prototype))(children)
    if isinstance(prototype, dict):
        return dict(zip(prototype, children))
    record = copy.copy(prototype)
    vars(record).update(zip(vars(prototype), children))
    return record
