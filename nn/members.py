"""Find the submodules, weights and arrays among a module's attributes, and name them."""

from __future__ import annotations

import dataclasses
import functools
from collections import deque
from collections.abc import Iterator, Mapping
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from autograd import ParameterArray, Value, Vector, jit
from autograd.extend import as_vector

Shape = tuple[int, ...]
MemberPath = tuple[Any, ...]  # attribute names, list indices and dict keys


class ModuleBase:
    """The part of `Module` that the traversal of its members depends on."""

    _name = ""  # the path from the outermost module, such as "encoder.layers.0"
    _saved_scalars: tuple[str, ...] = ()  # float attributes that the state dict includes

    def saved_as(self, key: str, shape: Shape) -> tuple[str, Shape]:
        """Override this to store the entry `key` under another key or shape."""
        return key, shape


class _GeneratedName(str):
    """A name that a module assigned to a Value and may replace, unlike a name from the user."""


def format_path(*components: Any) -> str:
    return ".".join(str(component) for component in components if component != "")


def is_weight(candidate: Any) -> bool:
    """Whether `candidate` is a Value that was constructed, not computed."""
    return isinstance(candidate, Value) and candidate.op is None and not candidate.is_detached


def is_numeric_array(candidate: Any) -> bool:
    return isinstance(candidate, np.ndarray) and candidate.dtype.kind in "fiub"


def unwrap_callable(function: Any) -> Any:
    """Return the module or function behind `jit(module)` or `module.forward`."""
    while isinstance(function, jit):
        function = function.__wrapped__
    if isinstance(function, MethodType) and function.__name__ in ("forward", "__call__"):
        return function.__self__
    return function


def get_attributes(container: Any) -> Mapping[Any, Any]:
    """Return the children of an object that groups attributes; for any other object, none."""
    if dataclasses.is_dataclass(container) and not isinstance(container, type):
        fields = {x.name: getattr(container, x.name, None) for x in dataclasses.fields(container)}
        return fields | getattr(container, "__dict__", {})
    if isinstance(container, functools.partial):
        return {"func": container.func, **dict(enumerate(container.args)), **container.keywords}
    if isinstance(container, deque):
        return dict(enumerate(container))
    if isinstance(container, Mapping):
        return container
    # A callable instance is a layer that does not subclass Module, as in micrograd.
    is_layer = isinstance(type(container).__call__, FunctionType) and not isinstance(
        container, type
    )
    is_namespace = is_layer or isinstance(container, SimpleNamespace)
    return getattr(container, "__dict__", {}) if is_namespace else {}


def iterate_members(
    container: Any, path: MemberPath, ancestors: tuple[int, ...], unwrap: bool = True
) -> Iterator[tuple[MemberPath, Any]]:
    """Yield the modules, weights and numeric arrays in `container`, without entering modules.

    `ancestors` holds the ids of the enclosing containers, which ends cycles. If `unwrap` is false,
    only dicts, sequences and object arrays are entered.
    """
    if type(container) in (float, int, str):  # the bulk of a list of data
        return
    container = unwrap_callable(container) if unwrap else container
    if id(container) in ancestors:
        return
    is_member = isinstance(container, ModuleBase | ParameterArray) or is_weight(container)
    if is_member or is_numeric_array(container):
        yield path, container
        return
    children: Mapping[Any, Any] = {}
    if isinstance(container, list | tuple | Vector) or _is_object_array(container):
        if len(container) and all(map(is_weight, container)):
            yield path, Vector(container)
            return
        children = dict(enumerate(container))
    elif unwrap or isinstance(container, dict):
        children = get_attributes(container)
    for name, child in children.items():
        yield from iterate_members(child, (*path, name), (*ancestors, id(container)), unwrap)


def iterate_descendants(
    root: Any, path: MemberPath = (), ancestors: tuple[int, ...] = ()
) -> Iterator[tuple[MemberPath, Any]]:
    """Yield the members of `root` at every depth, each module before its own members."""
    for member_path, member in iterate_members(root, path, ancestors):
        yield member_path, member
        if isinstance(member, ModuleBase):
            yield from iterate_descendants(vars(member), member_path, (*ancestors, id(member)))


def assign_names(root: Any, prefix: str) -> None:
    """Name each member of `root` by the first path that leads to it."""
    for path, member in reversed(list(iterate_descendants(root))):
        name = format_path(prefix, *path)
        if isinstance(member, ModuleBase):
            if member._name != name:  # an equal but new string would invalidate traces
                member._name = name
        elif isinstance(member, ParameterArray):
            member.name = name
        elif not isinstance(member, np.ndarray):
            for index, value in enumerate(as_vector(member)):
                if value.name is None or isinstance(value.name, _GeneratedName):
                    value.name = _GeneratedName(name if value is member else f"{name}[{index}]")


def _is_object_array(candidate: Any) -> bool:
    return isinstance(candidate, np.ndarray) and candidate.dtype == object and candidate.ndim > 0
