"""The recorded graph: its nodes, the entry point that records them, and their order."""

from __future__ import annotations

import copyreg
from collections.abc import Iterable, Sequence
from operator import attrgetter
from sys import _getframe
from typing import Any

from autograd.core.context import DEFAULT_MODE, MODE, SCOPE, Scope, next_serial
from autograd.core.errors import TraceError
from autograd.core.op import Op
from autograd.core.pickling import PickleMemo, restore_node
from autograd.core.provenance import Call, Source, find_call

MAX_TRACED_OPS = 2_500_000
get_serial = attrgetter("_serial")
_get_mode, _get_scope = MODE.get, SCOPE.get


class Node:
    """One application of an op. It refers to its inputs and not to its users, so has no cycle."""

    __slots__ = ("__weakref__", "_call", "_offset", "_serial", "op", "scope")
    op: Op | None  # None for a leaf
    scope: Scope | None  # the layer call that created this node
    _serial: float
    _call: Call | None
    _offset: int

    @property
    def source(self) -> Source | None:
        """The `function`, `filename` and `line` of the user's code that computed this."""
        return None if self._call is None else Source(self._call, self._offset)

    @property
    def _inputs(self) -> tuple[Any, ...]:
        """The scalar inputs: Values, and floats for constants."""
        raise NotImplementedError

    @property
    def _node(self) -> Any:
        """The node that holds this one's gradient: for an element of a vector, the vector's."""
        return self

    def _get_parents(self) -> Sequence[Any]:
        """The `_node` of each input, found without creating the elements of any vector."""
        return [x._node for x in self._inputs if type(x) is not float]

    def _get_inner_parents(self) -> Sequence[Any]:
        """The same, but leaves may be omitted."""
        return self._get_parents()

    def _abstract(self) -> int:
        """Replace the data by placeholders for the trace. Return the size in scalar ops."""
        raise NotImplementedError

    def _detach(self) -> Any:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        # pickle and deepcopy recurse through inputs, which a long chain would overflow. Passing
        # them the ancestors first, oldest first, means that each input is already in their memo.
        memo = PickleMemo.get_current()
        ancestors = sort_nodes([self], memo.visited)[:-1]
        names = set(copyreg._slotnames(type(self))) - {"_call", "_offset", "_serial"}  # type: ignore[attr-defined]
        slots = {name: getattr(self, name) for name in sorted(names) if hasattr(self, name)}
        return restore_node, (type(self), memo, ancestors, slots)


def bind(node: Any, depth: int = 2) -> Any:
    """Enter a new node into the graph. Every op passes through here, eagerly or to the tracer.

    The search for the user's code starts `depth` frames up.
    """
    frame = _getframe(depth)
    if type(call := frame.f_trace) is Call:  # the usual case of `find_call`, inlined for speed
        node._call = call
        node._offset = frame.f_lasti
    else:
        node._call, node._offset = find_call(frame)
    node._serial = next_serial()
    node.scope = _get_scope()
    if (mode := _get_mode()) is DEFAULT_MODE:
        return node
    if (trace := mode.trace) is not None:
        trace.size += node._abstract()
        if trace.size > MAX_TRACED_OPS:
            raise TraceError(
                f"the trace passed its limit of {MAX_TRACED_OPS:,} scalar ops. Write the function "
                "for one example and use .map, .mean or fit for the rows; use dot or nn.Linear "
                "for long sums of products; or run eagerly (compiled=False)"
            )
    return node if mode.recording else node._detach()


def sort_nodes(
    roots: Iterable[Any], visited: set[int] | None = None, since: float = 0
) -> list[Any]:
    """The nodes behind the Values `roots`, each after its inputs. A vector op is one node.

    Nodes whose id is in `visited` are omitted. A node older than the serial `since` is listed,
    but its inputs are not.
    """
    visited = set() if visited is None else visited
    unique = {id(root._node): root._node for root in roots}
    nodes = [node for key, node in unique.items() if key not in visited]
    visited.update(unique)
    for node in nodes:  # the list grows during the loop, which replaces recursion
        if node._serial >= since:
            for parent in node._get_parents():
                if id(parent) not in visited:
                    visited.add(id(parent))
                    nodes.append(parent)
    nodes.sort(key=get_serial)
    return nodes


def topological_order(roots: Iterable[Node], since: float = 0) -> list[Any]:
    """As `sort_nodes`, but scalar by scalar, as users see the graph: each element is a Value."""
    visited = {id(root): root for root in roots}
    nodes = list(visited.values())
    for node in nodes:
        if node._serial >= since:
            for source in node._inputs:
                if type(source) is not float and id(source) not in visited:
                    visited[id(source)] = source
                    nodes.append(source)
    nodes.sort(key=get_serial)
    return nodes
