"""The mutable state of a Python program, as locations that can be saved and restored."""

from __future__ import annotations

import operator
from collections import deque
from types import CellType
from typing import Any

import numpy as np

from autograd.core.errors import TraceError

UNBOUND: Any = type("Unbound", (), {"__repr__": lambda _: "no value"})()


class Location:
    """`read` returns a snapshot that later writes do not change, and `write` restores one."""

    def __init__(self, owner: Any, name: str = "") -> None:
        self.owner, self.name = owner, name
        self.key = id(owner), name
        self.segment = 0  # the bit of the path segment that allocated `owner`, if it is known
        self.original: Any = None  # the snapshot from before the first tracked write

    def read(self) -> Any:
        raise NotImplementedError

    def write(self, snapshot: Any) -> None:
        raise NotImplementedError

    def restore(self, snapshot: Any) -> None:
        if not self.is_same(self.read(), snapshot):
            self.write(snapshot)

    def is_same(self, first: Any, second: Any) -> bool:
        """Whether two snapshots hold the same objects."""
        return first is second

    def __str__(self) -> str:
        return f"`{self.name}`"


class Variable(Location):
    """A local or nonlocal variable. The rewriter makes each one a closure cell."""

    owner: CellType

    def read(self) -> Any:
        try:
            return self.owner.cell_contents
        except ValueError:
            return UNBOUND

    def write(self, snapshot: Any) -> None:
        self.owner.cell_contents = snapshot
        if snapshot is UNBOUND:
            del self.owner.cell_contents


class NamespaceEntry(Location):
    """A global variable, or an entry of the `__dict__` of `holder`."""

    def __init__(self, namespace: Any, name: str, holder: Any = None) -> None:
        super().__init__(namespace, name)
        self.holder = holder

    def read(self) -> Any:
        return self.owner.get(self.name, UNBOUND)

    def write(self, snapshot: Any) -> None:
        if isinstance(self.holder, type):  # whose namespace is read-only
            Attribute(self.holder, self.name).write(snapshot)
        elif snapshot is UNBOUND:
            self.owner.pop(self.name, None)
        else:
            self.owner[self.name] = snapshot


class Attribute(Location):
    def read(self) -> Any:
        return getattr(self.owner, self.name, UNBOUND)

    def write(self, snapshot: Any) -> None:
        if snapshot is UNBOUND:
            delattr(self.owner, self.name)
        else:
            setattr(self.owner, self.name, snapshot)

    def __str__(self) -> str:
        return f"the attribute `{self.name}`"


class Contents(Location):
    """The items of a list or a deque."""

    def read(self) -> Any:
        return list(self.owner)

    def write(self, snapshot: Any) -> None:
        self.owner.clear()
        self.owner.extend(snapshot)

    def is_same(self, first: Any, second: Any) -> bool:
        return len(first) == len(second) and all(map(operator.is_, first, second))

    def __str__(self) -> str:
        return f"a {type(self.owner).__name__}"


class DictContents(Contents):
    def read(self) -> Any:
        return dict(self.owner)

    def write(self, snapshot: Any) -> None:
        self.owner.clear()
        self.owner.update(snapshot)

    def is_same(self, first: Any, second: Any) -> bool:
        return super().is_same(first, second) and super().is_same(first.values(), second.values())


class SetContents(DictContents):
    def read(self) -> Any:
        return frozenset(self.owner)

    def is_same(self, first: Any, second: Any) -> bool:
        return bool(first == second)


class ArrayContents(Contents):
    def read(self) -> Any:
        return np.array(self.owner).ravel()

    def is_same(self, first: Any, second: Any) -> bool:
        return bool(first.tobytes() == second.tobytes())  # of an object array, the addresses

    def write(self, snapshot: Any) -> None:
        if not self.owner.dtype.hasobject and not isinstance(snapshot, np.ndarray):
            raise TraceError(
                f"an array of {self.owner.dtype} cannot hold a number that depends on a traced "
                "condition or loop. Create it with dtype=object, or use a list"
            )
        self.owner.flat[:] = snapshot if isinstance(snapshot, np.ndarray) else list(snapshot)


def get_storage(container: Any) -> Any:
    """The object that owns the items of `container`: for a NumPy view, its base."""
    is_view = isinstance(container, np.ndarray) and isinstance(container.base, np.ndarray)
    return container.base if is_view else container


def locate_contents(container: Any) -> Location | None:
    """The location of the items of `container`, or None if they cannot be saved."""
    kinds = (list | deque, Contents), (dict, DictContents), (set, SetContents)
    for container_type, location_type in (*kinds, (np.ndarray, ArrayContents)):
        if isinstance(container, container_type):
            return location_type(container)
    return None
