"""Names for leaves, such as `embedding[3][0]`, found in the user's variables."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Collection, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from autograd.core.provenance import is_library_code
from autograd.core.value import Value
from autograd.core.vector import Vector

MAX_VISITED_OBJECTS = 500_000
MAX_PATH_LENGTH = 8
NOTEBOOK_VARIABLES = {"In", "Out"}


def find_leaf_paths(
    leaves: Mapping[int, Collection[str]], filenames: Collection[str]
) -> dict[int, str]:
    """Return an expression for each leaf that the caller's variables can reach, by the leaf's id.

    `leaves` maps each id to the variables that were being assigned when the leaf was created.
    A path from one of those is preferred, and otherwise the longest, so that `weights['fc'][1][0]`
    wins over `parameters[17]`. Only code from `filenames`, and the caller, is searched.
    """
    namespaces, module_names = _collect_namespaces(filenames)
    best: dict[int, tuple[tuple[bool, int], str]] = {}
    budget = MAX_VISITED_OBJECTS
    for namespace in namespaces:
        for name, root in list(namespace.items()):
            if name.startswith(("_", ".", "@")) or name in NOTEBOOK_VARIABLES:
                continue
            queue, visited = [(root, name, 0)], set[int]()
            for item, path, length in queue:  # the queue grows during the iteration
                if isinstance(item, Value):
                    if id(item) in leaves:
                        priority = (name in leaves[id(item)], length)
                        if id(item) not in best or best[id(item)][0] < priority:
                            best[id(item)] = priority, path
                elif length < MAX_PATH_LENGTH and id(item) not in visited:
                    visited.add(id(item))
                    for suffix, member in _iterate_members(item, module_names):
                        if (budget := budget - 1) < 0:
                            break
                        queue.append((member, path + suffix, length + 1))
    return {leaf_id: path for leaf_id, (_, path) in best.items()}


def _collect_namespaces(filenames: Collection[str]) -> tuple[list[Any], set[str]]:
    """Return the variables of the relevant frames and modules, and the names of those modules."""
    local_variables, global_variables = list[Any](), dict[int, Any]()
    frame = inspect.currentframe()
    while frame is not None:
        code = frame.f_code
        if not is_library_code(code) and (not global_variables or code.co_filename in filenames):
            if frame.f_locals is not frame.f_globals:
                local_variables.append(frame.f_locals)
            global_variables[id(frame.f_globals)] = frame.f_globals
        frame = frame.f_back
    for module in list(sys.modules.values()):
        # Reading `__dict__` does not trigger the `__getattr__` of a lazily imported module.
        if inspect.ismodule(module) and vars(module).get("__file__") in filenames:
            global_variables[id(vars(module))] = vars(module)
    module_names = {namespace.get("__name__", "") for namespace in global_variables.values()}
    return [*local_variables, *global_variables.values()], module_names


def _iterate_members(item: Any, module_names: set[str]) -> Iterator[tuple[str, Any]]:
    """Yield the suffix and the object for each member of a container that may hold Values."""
    if isinstance(item, dict):
        for key, member in item.items():
            if isinstance(key, str | int | tuple) and not isinstance(member, str | int | float):
                yield f"[{key!r}]", member
    elif isinstance(item, Vector):
        yield from ((f"[{index}]", x) for index, x in _get_existing_elements(item))
    elif isinstance(item, list | tuple) or _is_object_array(item):
        if len(item) and not isinstance(item[0], str | int | float):
            yield from ((f"[{index}]", member) for index, member in enumerate(item))
    elif isinstance(item, SimpleNamespace) or type(item).__module__ in module_names:
        yield from ((f".{name}", x) for name, x in getattr(item, "__dict__", {}).items())


def _get_existing_elements(vector: Vector) -> list[tuple[int, Value]]:
    """Return the indices and Values of the elements, without creating any."""
    if vector._values is not None:
        return list(enumerate(vector._values))
    cache = vector._cache
    return [(k, cache[x]) for k, x in enumerate(vector._indices) if x in cache] if cache else []


def _is_object_array(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype == object and item.ndim > 0
