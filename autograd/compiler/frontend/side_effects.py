"""Decide whether one trace can stand for every call of a function that changes outside state.

A function that changed something is traced a second time, from the state that it left. Storing an
activation or filling a cache is harmless: the second trace equals the first and leaves the same
state. A running total or a step counter does not, and raises an error.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from autograd.compiler.frontend.dependencies import Dependencies, Dependency
from autograd.compiler.frontend.locations import DictContents
from autograd.compiler.frontend.rewriter.runtime.structures import get_children
from autograd.compiler.frontend.rewriter.syntax.source import load_source
from autograd.core.errors import TraceError
from autograd.core.graph import sort_nodes, topological_order
from autograd.core.value import Value

_UPDATING_METHODS = ("append", "extend", "add", "update")
MAX_COMPARED_DEPTH = 8


class Change(NamedTuple):
    dependency: Dependency
    before: Any
    after: Any

    @property
    def name(self) -> str:
        location, reference = self.dependency
        if reference.name or not isinstance(location, DictContents):
            return reference.name
        changed = [key for key, x in self.after.items() if self.before.get(key) is not x]
        unsettled = [
            key for key in changed if not _is_equivalent(self.before.get(key), self.after[key])
        ]
        return str([*unsettled, *changed, ""][0])


class StateSnapshot:
    """The user's part of the state that `function` can reach."""

    def __init__(self, function: Any) -> None:
        self.dependencies = Dependencies(function)
        watched = [x for x in self.dependencies.locations if not x.reference.is_library_state]
        self.contents = [(dependency, dependency.location.read()) for dependency in watched]

    def find_changes(self) -> list[Change]:
        changes = [Change(x, before, x.location.read()) for x, before in self.contents]
        return [x for x in changes if not x.dependency.location.is_same(x.before, x.after)]

    def restore(self) -> None:
        for dependency, before, _ in self.find_changes():
            dependency.location.write(before)


def check_changes(
    changes: Sequence[Change], functions: Sequence[FunctionType], first: range
) -> None:
    """Raise unless the `changes` of a second trace repeat those of the one with serials `first`."""
    for change in changes:
        is_repeated = _is_equivalent(change.before, change.after)
        if is_repeated and not uses_earlier_trace(list(_iterate_values(change.after)), first):
            continue
        # A variable that is only ever updated, such as a log, cannot affect the result.
        name, is_attribute = change.name, change.dependency.reference.is_attribute
        if is_repeated or is_attribute or any(_reads_variable(x, name) for x in functions):
            raise make_state_error([change])


def make_state_error(changes: Sequence[Change]) -> TraceError:
    names = ", ".join(dict.fromkeys(f"`{change.name}`" for change in changes))
    return TraceError(
        f"each call changes {names} and so differs from the one before, but compiled code runs the "
        "Python only once. Pass that state in as an argument and return its new value, or run "
        "eagerly (without jit, or with compiled=False)"
    )


def uses_earlier_trace(values: Sequence[Value], serials: range) -> bool:
    nodes = sort_nodes(values, since=serials.stop)
    return any(serials.start <= x._serial < serials.stop and x.op is not None for x in nodes)


def summarize_trace(roots: Sequence[Value], start: int) -> list[Any]:
    """A list that two traces have in common if they compute the same."""
    nodes = topological_order(roots, since=start)
    inner = [x for x in nodes if x._serial >= start and x.op is not None]
    positions = {id(node): position for position, node in enumerate(inner)}

    def identify(node: Any) -> Any:
        if type(node) is float or node.op is None:
            return repr(node if type(node) is float else getattr(node, "_data", None))
        return positions.get(id(node), -id(node))

    summary = [(x.op.name, getattr(x, "_index", 0), *map(identify, x._inputs)) for x in inner]
    return [*summary, *map(identify, roots)]


def _is_equivalent(first: Any, second: Any, depth: int = MAX_COMPARED_DEPTH) -> bool:
    """Whether two objects are equal, if traced numbers count as equal to each other."""
    if first is second or not depth:
        return True
    if type(first) is not type(second):
        return isinstance(first, Value) and isinstance(second, Value)
    if isinstance(first, Value):
        return repr(first._data) == repr(second._data)
    if isinstance(first, np.ndarray) and not first.dtype.hasobject:
        return bool(first.tobytes() == second.tobytes())
    if isinstance(first, str | bytes | int | float | np.generic | frozenset):
        return bool(first == second or (first != first and second != second))
    a, b = get_children(first), get_children(second)
    if a is None or b is None:
        return a is b
    return a[0] == b[0] and all(_is_equivalent(x, y, depth - 1) for x, y in zip(a[1], b[1]))


def _iterate_values(item: Any, depth: int = MAX_COMPARED_DEPTH) -> Iterator[Value]:
    if isinstance(item, Value):
        yield item
    elif depth and not (isinstance(item, np.ndarray) and not item.dtype.hasobject):
        for child in (get_children(item) or (None, ()))[1]:
            yield from _iterate_values(child, depth - 1)


def _reads_variable(function: FunctionType, name: str) -> bool:
    """Whether `function` uses `name` other than as in `name += 1` or `name.append(x)`."""
    source = load_source(function.__code__, function.__globals__)
    definition = source and source.find_definition(function.__code__)
    nodes = list(ast.walk(definition.node)) if definition else []
    updated = set()
    for node in nodes:
        is_update = isinstance(node, ast.Attribute) and node.attr in _UPDATING_METHODS
        if is_update or isinstance(getattr(node, "ctx", None), ast.Store):
            while isinstance(node, ast.Attribute | ast.Subscript):
                node = node.value
            updated.add(node)
    return any(isinstance(x, ast.Name) and x.id == name and x not in updated for x in nodes)
