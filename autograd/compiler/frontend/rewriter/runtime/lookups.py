"""`table[key]`, `table.get(key)` and `key in table`, for a key that may be a Value."""

from __future__ import annotations

import functools
import operator
from collections import defaultdict, deque
from collections.abc import Callable, KeysView, Mapping, Sequence
from typing import Any

import numpy as np

from autograd.compiler.frontend.rewriter.runtime.attributes import find_user_method
from autograd.compiler.frontend.rewriter.runtime.branches import negate
from autograd.compiler.frontend.rewriter.runtime.failures import make_number_field
from autograd.compiler.frontend.rewriter.runtime.jumps import raise_if
from autograd.compiler.frontend.rewriter.runtime.merging import Merger
from autograd.compiler.frontend.rewriter.runtime.mutation import check_readable, record_update
from autograd.compiler.frontend.rewriter.runtime.paths import RUN_EAGERLY
from autograd.compiler.frontend.rewriter.runtime.predicates import is_predicate
from autograd.compiler.frontend.rewriter.runtime.session import get_session
from autograd.compiler.frontend.rewriter.runtime.structures import (
    StructureMismatch,
    is_array,
    is_mutable,
    is_number,
    rebuild_container,
)
from autograd.core import ops
from autograd.core.array_protocol import ArrayMixin
from autograd.core.context import MODE, is_tracing, override_mode
from autograd.core.errors import TraceError
from autograd.core.op import is_sequence
from autograd.core.user_code import call_user_function
from autograd.core.value import Value
from autograd.core.value_array import as_array
from autograd.core.vector import Vector
from autograd.functional.math import take
from autograd.functional.numpy_api.indexing import convert_condition

_PLAIN_KEYS = {int, str, slice}
_PLAIN_CONTAINERS = {list, tuple, dict, Vector}
_SEQUENCES = (list, tuple, range, deque)
_MISSING: Any = object()


def get_item(container: Any, key: Any) -> Any:
    trace = MODE.get().trace
    session = trace and trace.session
    if session and id(container) in session.unreadable:
        return session.unreadable[id(container)].get_recent_item(container, key)
    if type(key) in _PLAIN_KEYS and type(container) in _PLAIN_CONTAINERS:
        item = container[key]
        if session and type(key) is slice and type(item) is list:
            session.record_allocation(item)
        return item
    if method := find_user_method(type(container), "__getitem__"):
        return call_user_function(method, container, key)
    if trace and isinstance(container, defaultdict):
        get_session().record_write(container)
    if isinstance(container, Mapping) and holds_value(key):
        return get_mapped_item(container, key)
    is_index = isinstance(key, Value) and not (is_array(container) and is_predicate(key))
    if is_index and (isinstance(container, _SEQUENCES) or is_array(container)):
        return _get_indexed_item(container, key)
    if isinstance(container, np.ndarray):
        parts = [*(key if type(key) is tuple else [key])]
        indices = [x for part in parts for x in (part if type(part) is list else [part])]
        if any(isinstance(x, Value | ArrayMixin) for x in indices):
            return as_array(container)[key]
        key = _convert_conditions(key)
    return container[key]


def _convert_conditions(key: Any) -> Any:
    return tuple(map(convert_condition, key)) if type(key) is tuple else convert_condition(key)


def holds_value(key: Any) -> bool:
    return isinstance(key, Value) or (isinstance(key, tuple) and any(map(holds_value, key)))


def _check_index(index: Value, count: int) -> Any:
    """Raise as a list does for a bad `index`. Return whether it is valid."""
    field = make_number_field()
    is_whole = ops.equal(ops.floor(index), index)
    raise_if(negate(is_whole), TypeError(f"an index must be an integer, not {field}"), index)
    is_in_range = (index >= -count) & (index < count)
    raise_if(
        negate(is_in_range), IndexError(f"index {field} is out of range for {count} items"), index
    )
    return is_whole & is_in_range


def _get_indexed_item(entries: Any, index: Value) -> Any:
    count = len(entries)
    if not is_tracing():
        _check_index(index, count)
        return entries[operator.index(index)]
    if not count:
        raise IndexError("an empty sequence has no valid index")
    native_loops = get_session().native_loops
    if native_loops and (item := native_loops[-1].read_item(entries, index)) is not NotImplemented:
        return item
    is_valid = _check_index(index, count)
    return select_entry(entries, ops.where(is_valid, ops.where(index < 0, index + count, index), 0))


@override_mode(recording=True)
def select_entry(entries: Any, index: Value) -> Any:
    """`entries[index]` for a traced index that is known to be valid."""
    session, first = get_session(), entries[0]
    is_matrix = is_sequence(first) and len(first) and is_number(first[0])
    if is_array(entries) and (is_number(first) or is_matrix):
        session.freeze([entries] if is_matrix and is_mutable(entries) else [])
        item = take(entries, index)
        return session.mark_integer(item) if isinstance(first, np.integer) else item
    if is_matrix and _is_table_of_values(entries):  # one lookup, instead of one for each column
        item = take(entries, index)
        if isinstance(first, list):
            session.freeze([*entries, item := list(item)])
        return item

    def select_number(candidates: Sequence[Any]) -> Any:
        item = take(candidates, index)
        return session.mark_integer(item) if type(candidates[0]) is int else item

    merger = Merger(select_number)
    try:
        item = merger.merge(list(entries))
    except StructureMismatch as mismatch:
        raise TraceError(
            f"a traced index or key chooses between {mismatch}. Compiled code can choose only "
            f"between numbers, or containers of one shape. Use `if`, {RUN_EAGERLY}"
        ) from None
    session.freeze(merger.find_aliases(lambda *_: False))
    return item


def _is_table_of_values(rows: Any) -> bool:
    kind, width = type(rows[0]), len(rows[0])
    if kind not in (list, Vector) or not all(type(x) is kind and len(x) == width for x in rows):
        return False
    return kind is Vector or all(isinstance(x, Value | float) for row in rows for x in row)


def compare_keys(key: Any, other: Any) -> Any:
    """`key == other` as a bool or a predicate, also for tuples that hold Values."""
    if isinstance(key, tuple) and isinstance(other, tuple):
        if len(key) != len(other):
            return False
        return _combine(ops.logical_and, list(map(compare_keys, key, other)), True)
    if isinstance(key, Value) or isinstance(other, Value):
        is_numeric = all(isinstance(x, int) or is_number(x) for x in (key, other))
        return ops.equal(key, other) if is_numeric else False
    return bool(key == other)


def _combine(op: Callable[[Any, Any], Any], conditions: Sequence[Any], identity: bool) -> Any:
    traced = [x for x in conditions if isinstance(x, Value)]
    if any(bool(x) is not identity for x in conditions if not isinstance(x, Value)):
        return not identity
    return functools.reduce(op, traced) if traced else identity


def to_plain_key(key: Any) -> Any:
    """The key under which plain numbers would store an item. A weight is a key by identity."""
    if isinstance(key, tuple) and holds_value(key):
        return rebuild_container(key, list(map(to_plain_key, key)))
    if not isinstance(key, Value) or (key.op is None and not key.is_detached):
        return key
    if is_tracing() or not key.data.is_integer():
        raise TraceError(
            "a Value cannot become a key of a dict or an item of a set. Use it to index a list"
        )
    return operator.index(key)


def _is_key_by_identity(mapping: Any, key: Any) -> bool:
    return isinstance(key, Value) and key in mapping


def get_mapped_item(mapping: Mapping[Any, Any], key: Any, default: Any = _MISSING) -> Any:
    """`mapping[key]`, or with a `default`, `mapping.get(key, default)`."""
    if _is_key_by_identity(mapping, key):
        return mapping[key]
    if default is _MISSING and hasattr(mapping, "__missing__"):
        return mapping[to_plain_key(key)]
    matches = [(compare_keys(key, other), item) for other, item in mapping.items()]
    matches = [(match, item) for match, item in matches if isinstance(match, Value) or match]
    is_found = _combine(ops.logical_or, [match for match, _ in matches], False)
    if default is _MISSING:
        number = key if isinstance(key, Value) else 0.0
        message = f"no key {make_number_field()}" if number is key else "no such key"
        raise_if(negate(is_found), KeyError(message), number)
    if not isinstance(is_found, Value):
        return matches[0][1] if matches else default
    entries = [item for _, item in matches] + ([] if default is _MISSING else [default])
    hits = Vector([match for match, _ in matches])
    index = ops.where(is_found, ops.dot(*hits, *range(len(hits))), len(entries) - 1)
    return select_entry(entries, index)


def get_with_default(mapping: Mapping[Any, Any], key: Any, default: Any = None) -> Any:
    return get_mapped_item(mapping, key, default) if holds_value(key) else mapping.get(key, default)


def contains(item: Any, container: Any) -> Any:
    """`item in container`."""
    check_readable(container)
    if method := find_user_method(type(container), "__contains__"):
        return call_user_function(method, container, item)
    if isinstance(container, range) and isinstance(item, Value):
        position = (item - container.start) / container.step
        return (ops.floor(position) == position) & (position >= 0) & (position < len(container))
    if isinstance(container, Mapping | KeysView | set | frozenset):
        if not holds_value(item) or _is_key_by_identity(container, item):
            return item in container
    elif isinstance(container, np.ndarray) and holds_value(item):
        container = container.ravel().tolist()
    elif not (
        isinstance(container, list | tuple | deque | Vector) and _is_numeric_key(item)
    ) or not (holds_value(item) or any(map(holds_value, container))):
        return item in container
    return _combine(ops.logical_or, [compare_keys(item, other) for other in container], False)


def _is_numeric_key(item: Any) -> bool:
    return is_number(item) or isinstance(item, tuple)


class Items:
    """The target of `container[key] = ...`, `container[key] += ...` and `del container[key]`."""

    __slots__ = ("container",)

    def __init__(self, container: Any) -> None:
        self.container = container

    def __getitem__(self, key: Any) -> Any:
        item = get_item(self.container, key)
        return record_update(item) if is_tracing() else item

    def __setitem__(self, key: Any, item: Any) -> None:
        container = self.container
        if method := find_user_method(type(container), "__setitem__"):
            call_user_function(method, container, key, item)
        elif is_tracing() and isinstance(key, Value) and type(container) is list:
            self._store_at_traced_index(key, item)
        else:
            container[self._prepare_write(key)] = item

    def __delitem__(self, key: Any) -> None:
        del self.container[self._prepare_write(key)]

    def _prepare_write(self, key: Any) -> Any:
        if is_tracing():
            check_readable(self.container)
            get_session().record_write(self.container)
        if isinstance(self.container, Mapping) and not _is_key_by_identity(self.container, key):
            return to_plain_key(key)
        return _convert_conditions(key) if isinstance(self.container, np.ndarray) else key

    @override_mode(recording=True)
    def _store_at_traced_index(self, index: Value, item: Any) -> None:
        entries, session = self.container, get_session()
        if session.native_loops:
            session.native_loops[-1].check_stored_index(index)
        if not (is_number(item) and all(map(is_number, entries))):
            raise TraceError(
                f"only a number can be stored at a traced index. Use `if`, {RUN_EAGERLY}"
            )
        _check_index(index, len(entries))
        self._prepare_write(index)
        index = ops.where(index < 0, index + len(entries), index)
        entries[:] = [ops.where(ops.equal(index, k), item, old) for k, old in enumerate(entries)]
