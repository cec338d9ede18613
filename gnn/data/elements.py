"""`Node` and `Edge`: views of one row of a graph, created on demand."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from autograd import TraceError, Vector
from autograd.extend import Rows, Table
from gnn.data.builder import GraphBuilder
from gnn.data.storage import SOURCE, TARGET, GraphStorage

T = TypeVar("T")


class GraphLike(Protocol):
    """What a view reads from its graph."""

    storage: GraphStorage
    builder: GraphBuilder | None
    is_traced: bool

    def get_rows(self, name: str, via: str | None = None) -> Rows: ...


class _ElementView:
    __slots__ = ("_via", "graph", "index")

    def __init__(self, graph: GraphLike, index: int, via: str | None = None) -> None:
        self.graph, self.index = graph, index
        self._via = via  # while tracing: the Index by which an edge reached this element

    def get_vector(self, name: str) -> Vector:
        """Return this element's row of the graph's table `name`."""
        return self.graph.get_rows(name, self._via)[self.index]

    def _get_scalar(self, name: str) -> Any:
        """Return a plain int or bool if the table is concrete, and a Value otherwise."""
        rows = self.graph.get_rows(name, self._via)
        return rows.array.item(self.index) if isinstance(rows, Table) else rows[self.index][0]

    def _get_key(self) -> Hashable:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, _ElementView) and type(other) is type(self)):
            return NotImplemented
        is_same_key = self._get_key() == other._get_key()
        return is_same_key and self.graph.storage.ids is other.graph.storage.ids

    def __hash__(self) -> int:
        return hash(self._get_key())


class Node(_ElementView):
    """One node. In compiled code it stands for every node, so it has numbers but no identity.

    >>> from gnn import Graph
    >>> graph = Graph.from_arrays([[1.0], [2.0]], [[0], [1]], directed=True)
    >>> node = graph.node(1)
    >>> node.state, node.in_degree, node.out_degree, node.neighbors
    (Vector([2]), 1, 0, [Node(0)])
    """

    __slots__ = ()

    @property
    def id(self) -> Any:
        require_concrete_graph(
            self.graph, "node.id", "Put what distinguishes nodes in the features"
        )
        return self.graph.storage.ids[self.index]

    @property
    def features(self) -> Vector:
        """The input features, which no layer changes."""
        return self.get_vector("features")

    @property
    def state(self) -> Vector:
        """The hidden state, which starts as the features."""
        return self.get_vector("state")

    @property
    def in_degree(self) -> Any:
        """The number of incoming messages."""
        return self._get_degree("in_degree")

    @property
    def out_degree(self) -> Any:
        """The number of outgoing messages."""
        return self._get_degree("out_degree")

    @property
    def edges(self) -> list[Edge]:
        """The incoming edges, each with this node as its target."""
        require_concrete_graph(self.graph, "node.edges", "Read each edge in message(edge)")
        adjacency = self.graph.storage if self.graph.builder is None else self.graph.builder
        return [Edge(self.graph, arc) for arc in adjacency.get_incoming_arcs(self.index)]

    @property
    def neighbors(self) -> list[Node]:
        """The distinct sources of the incoming edges."""
        require_concrete_graph(self.graph, "node.neighbors", "Read edge.source in message(edge)")
        return list(dict.fromkeys(edge.source for edge in self.edges))

    def _get_degree(self, name: str) -> Any:
        builder = self.graph.builder
        return self._get_scalar(name) if builder is None else builder.get_degree(name, self.index)

    def _get_key(self) -> Hashable:
        require_concrete_graph(self.graph, "comparing nodes", "Test edge.is_loop")
        return self.index

    def __repr__(self) -> str:
        return "Node(traced)" if self.graph.is_traced else f"Node({self.id!r:.60})"


class Edge(_ElementView):
    """One edge, in the direction of one message. An undirected edge equals its reverse.

    >>> from gnn import Graph
    >>> graph = Graph.from_arrays([[1.0], [2.0]], [[0], [1]], [[7.0]], directed=False)
    >>> edge = graph.edges[0]
    >>> edge, edge.features, edge.is_loop, edge.reverse
    (Edge(0 → 1), Vector([7]), False, Edge(1 → 0))
    """

    __slots__ = ()

    @property
    def source(self) -> Node:
        return self._get_endpoint(SOURCE)

    @property
    def target(self) -> Node:
        return self._get_endpoint(TARGET)

    @property
    def reverse(self) -> Edge:
        """The same undirected edge in the other direction, with that direction's state."""
        if self.graph.is_traced:
            return Edge(self.graph, 0, via=None if self._via else "reverse")
        return Edge(self.graph, self.graph.storage.get_reverse_arcs(np.array([self.index])).item())

    @property
    def features(self) -> Vector:
        """The input features. Both directions share these Values."""
        return self.get_vector("edge_features")

    @property
    def state(self) -> Vector:
        """The hidden state of this direction, which starts as the features."""
        return self.get_vector("edge_state")

    @property
    def is_loop(self) -> Any:
        if self.graph.is_traced:
            return self._get_scalar("is_loop")
        return self.source.index == self.target.index

    def _get_endpoint(self, column: int) -> Node:
        if not self.graph.is_traced:
            return Node(self.graph, self.graph.storage.arcs.item(self.index, column))
        is_source = (column == SOURCE) != bool(self._via)
        return Node(self.graph, 0, via="source" if is_source else "target")

    def _get_key(self) -> Hashable:
        require_concrete_graph(self.graph, "comparing edges", "Compare their features")
        return self.graph.storage.get_edge_key(self.index)

    def __repr__(self) -> str:
        if self.graph.is_traced:
            return "Edge(traced)"
        return f"Edge({self.source.id!r:.40} → {self.target.id!r:.40})"


class ElementSequence(Sequence[T]):
    """A sequence of Nodes or Edges that creates each on access."""

    def __init__(self, make_view: Callable[[int], T], indices: Any) -> None:
        self._make_view, self._indices = make_view, indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return [self._make_view(int(index)) for index in self._indices[key]]
        return self._make_view(int(self._indices[key]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        suffix = f", … {len(self):,} in all" if len(self) > 6 else ""
        return f"[{', '.join(map(repr, self[:6]))}{suffix}]"


def require_concrete_graph(graph: GraphLike, operation: str, fix: str) -> None:
    if graph.is_traced:
        raise TraceError(
            f"{operation} is not available in traced code, where one node and one edge stand for "
            f"all. {fix}, or run eagerly (compiled=False)"
        )
