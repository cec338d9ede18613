"""Support for pickling and copying a graph of any depth."""

from __future__ import annotations

import threading
import weakref
from typing import Any

from autograd.core.context import next_serial


class PickleMemo:
    """The ids of the nodes that one pickle or deepcopy has seen. Only its memo keeps this alive."""

    _thread = threading.local()

    def __init__(self) -> None:
        self.visited: set[int] = set()

    @classmethod
    def get_current(cls) -> PickleMemo:
        reference = getattr(cls._thread, "reference", None)
        memo: PickleMemo = (reference and reference()) or cls()
        cls._thread.reference = weakref.ref(memo)
        return memo

    def __reduce__(self) -> tuple[Any, ...]:
        return object, ()


def restore_node(node_type: type, memo: Any, ancestors: Any, slots: dict[str, Any]) -> Any:
    """`memo` and `ancestors` are arguments only so that they are unpickled before `slots`."""
    return fill_node(object.__new__(node_type), slots)


def fill_node(node: Any, slots: dict[str, Any]) -> Any:
    for name, content in slots.items():
        setattr(node, name, content)
    node._serial, node._call, node._offset = next_serial(), None, 0
    return node
