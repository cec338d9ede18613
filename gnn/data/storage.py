"""An immutable snapshot of a graph as arrays, and the feed that layers read from it.

An *arc* carries one message. A directed edge or a self loop is one arc; any other edge is two
consecutive arcs, the second of which is reversed. The rows of the axis "edges" are the arcs.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from autograd import Value, Vector
from autograd.extend import Array, Index, SparseTable, Table, is_sparse_matrix
from gnn.io.arrays import GraphArrays, stack_features

NODES, EDGES, LOOPED_EDGES, GRAPHS = "nodes", "edges", "looped edges", "graphs"
SOURCE, TARGET, IS_REVERSED = range(3)  # the columns of `arcs`

NODE_ITEMS = ("features", "graph")  # which self loops do not change
EDGE_ITEMS = ("source", "target", "reverse", "edge_features", "is_loop", "in_degree", "out_degree")
SELF_LOOP_ITEMS = ("edge_mapping", "is_new", "loop_fraction", "weighted_degree")


def get_feed_key(edge_axis: str, name: str) -> str:
    """Return the key of an item in the feed, which covers the graph with and without self loops."""
    return name if name in NODE_ITEMS else f"{edge_axis}.{name}"


FEED_ITEMS = {
    get_feed_key(axis, name): (axis, name)
    for axis, names in (
        (EDGES, NODE_ITEMS + EDGE_ITEMS),
        (LOOPED_EDGES, EDGE_ITEMS + SELF_LOOP_ITEMS),
    )
    for name in names
}


class GraphStorage(Mapping[str, Any]):
    """A graph's arrays. As a feed, it creates each Table and Index on first use and caches it."""

    axis = EDGES
    # A storage never changes, so a guard need watch neither its arrays nor its caches.
    _unguarded_attributes = (
        "ids",
        "arcs",
        "vectors",
        "index_by_id",
        "_items",
        "edge_arcs",
        "looped",
    )

    def __init__(
        self,
        ids: list[Hashable],
        features: Any,
        arcs: Array,
        edge_features: Array,
        graph_sizes: Array | None = None,
    ) -> None:
        self.ids = ids  # a builder appends to this list, so it may be longer than `features`
        self.features, self.arcs, self.edge_features = features, arcs, edge_features
        self.graph_sizes = graph_sizes  # of a union, the node count of each member
        self.vectors: dict[Any, Vector] = {}  # the features that eager code has read
        self.index_by_id: dict[Hashable, int] = {}
        self._items: dict[str, Table | Index] = {}

    @staticmethod
    def from_arrays(arrays: GraphArrays) -> GraphStorage:
        endpoints = arrays.endpoints
        has_reverse = (endpoints[:, SOURCE] != endpoints[:, TARGET]) & (not arrays.directed)
        arc_counts = 1 + has_reverse
        arcs = np.zeros((arc_counts.sum(), 3), np.int32)
        arcs[:, :IS_REVERSED] = endpoints.repeat(arc_counts, axis=0)
        reversed_arcs = np.cumsum(arc_counts)[has_reverse] - 1
        arcs[reversed_arcs, :IS_REVERSED] = endpoints[has_reverse, ::-1]
        arcs[reversed_arcs, IS_REVERSED] = 1
        edge_features = arrays.edge_features.repeat(arc_counts, axis=0)
        return GraphStorage(arrays.ids, arrays.features, arcs, edge_features)

    @property
    def node_count(self) -> int:
        return int(self.features.shape[0])

    @property
    def member_sizes(self) -> Array:
        """The node count of each member of a union, or of this one graph."""
        return np.array([self.node_count]) if self.graph_sizes is None else self.graph_sizes

    @property
    def node_indices(self) -> dict[Hashable, int]:
        if len(self.index_by_id) != self.node_count:  # not yet built, or a builder has added to it
            self.index_by_id = dict(zip(self.ids, range(self.node_count)))
        return self.index_by_id

    @cached_property
    def edge_arcs(self) -> Array:
        """The first arc of each edge."""
        return np.flatnonzero(self.arcs[:, IS_REVERSED] == 0)

    @cached_property
    def looped(self) -> SelfLoopStorage:
        return SelfLoopStorage(self)

    @property
    def is_loop(self) -> Array:
        is_loop: Array = self.arcs[:, SOURCE] == self.arcs[:, TARGET]
        return is_loop

    def get_item(self, name: str) -> Any:
        """Return the Table or Index `name` for this storage's edge axis."""
        return self[get_feed_key(self.axis, name)]

    def get_edge_key(self, arc: int) -> Hashable:
        """Return a key that both arcs of an edge share."""
        return EDGES, arc - self.arcs.item(arc, IS_REVERSED)

    def get_incoming_arcs(self, node: int) -> list[int]:
        starts, order = self.get_item("target").csr_segments
        return list(order[starts[node] : starts[node + 1]].tolist())

    def get_opposite_arcs(self, arcs: Array) -> Array:
        """Return the other arc of each undirected edge, and the arc itself otherwise."""
        following = np.minimum(arcs + 1, len(self.arcs) - 1)
        is_reversed = self.arcs[:, IS_REVERSED]
        return np.where(is_reversed[arcs], arcs - 1, arcs + is_reversed[following])

    def get_reverse_arcs(self, arcs: Array) -> Array:
        """Return the arcs of `edge.reverse`, which a directed edge does not have."""
        opposite = self.get_opposite_arcs(arcs)
        is_directed = (opposite == arcs) & (self.arcs[arcs, SOURCE] != self.arcs[arcs, TARGET])
        if is_directed.any():
            edge = self.describe_row(self.axis, arcs[is_directed.argmax()])
            raise ValueError(
                f"edge.reverse needs undirected edges, but the {edge} is directed. Build the graph "
                "with directed=False"
            )
        return opposite

    def describe_row(self, axis: str | None, row: int) -> str | None:
        """Return the node or the edge of a row by its ids, or None for another axis."""
        if axis == NODES:
            return f"node {self.ids[row]!r}"
        if axis not in (EDGES, LOOPED_EDGES):
            return None
        source, target, _ = self._get_storage(axis).arcs[row]
        return f"edge {self.ids[source]!r} → {self.ids[target]!r}"

    def _get_storage(self, edge_axis: str) -> GraphStorage:
        return self if edge_axis == self.axis else self.looped

    def _create_item(self, name: str) -> Table | Index:
        arcs, node_count = self.arcs, self.node_count
        match name:
            case "features" if is_sparse_matrix(self.features):
                return SparseTable(self.features, NODES)
            case "features":
                return FeatureTable(self.features, NODES, self.vectors, lambda row: (NODES, row))
            case "edge_features":
                return FeatureTable(self.edge_features, self.axis, self.vectors, self.get_edge_key)
            case "graph":
                sizes = self.member_sizes
                return Index(np.arange(len(sizes)).repeat(sizes), NODES, GRAPHS, len(sizes))
            case "source" | "target":
                nodes = arcs[:, SOURCE if name == "source" else TARGET]
                return Index(nodes, self.axis, NODES, node_count)
            case "in_degree" | "out_degree":
                nodes = arcs[:, SOURCE if name == "out_degree" else TARGET]
                return Table(np.bincount(nodes, minlength=node_count)[:, None], NODES)
            case "reverse":
                reverse_arcs = self.get_reverse_arcs(np.arange(len(arcs)))
                return Index(reverse_arcs, self.axis, self.axis, len(arcs))
            case "is_loop":
                return Table(self.is_loop[:, None], self.axis)
        raise KeyError(name)

    def __getitem__(self, key: str) -> Any:
        if key not in self._items:
            edge_axis, name = FEED_ITEMS[key]
            self._items.setdefault(key, self._get_storage(edge_axis)._create_item(name))
        return self._items[key]

    def __contains__(self, key: object) -> bool:
        return key in FEED_ITEMS

    def __iter__(self) -> Iterator[str]:
        return iter(FEED_ITEMS)

    def __len__(self) -> int:
        return len(FEED_ITEMS)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_items": {}}

    def __repr__(self) -> str:
        return f"GraphStorage({self.node_count:,} nodes, {len(self.arcs):,} arcs)"


class SelfLoopStorage(GraphStorage):
    """The arcs of `plain` that are not loops, then exactly one loop for each node.

    A node's own loops merge into one, whose features are their sum. A new loop's are all 1.
    """

    axis = LOOPED_EDGES

    def __init__(self, plain: GraphStorage) -> None:
        nodes, is_loop = np.arange(plain.node_count, dtype=np.int32), plain.is_loop
        other_arcs, loops = np.flatnonzero(~is_loop), np.flatnonzero(is_loop)
        own_loops = np.full(len(nodes), -1)
        np.maximum.at(own_loops, plain.arcs[loops, SOURCE], loops)
        self.plain, self.ids, self.features = plain, plain.ids, plain.features
        self.origin = np.concatenate([other_arcs, own_loops], dtype=np.int32)  # −1 for a new loop
        self.arcs = np.concatenate([plain.arcs[other_arcs], np.stack([nodes, nodes, 0 * nodes], 1)])
        self.graph_sizes, self.vectors, self.index_by_id = plain.graph_sizes, plain.vectors, {}

    @cached_property
    def looped(self) -> SelfLoopStorage:
        return self

    @cached_property
    def edge_mapping(self) -> Array:
        """For each arc of the plain graph, the arc that it has become."""
        is_loop = self.plain.is_loop
        loops = np.count_nonzero(~is_loop) + self.plain.arcs[:, SOURCE]
        return np.where(is_loop, loops, np.cumsum(~is_loop) - 1)

    @cached_property
    def merge_counts(self) -> Array:
        """For each arc, how many arcs of the plain graph have become it."""
        return np.bincount(self.edge_mapping, minlength=len(self.arcs))

    @cached_property
    def edge_features(self) -> Array:  # type: ignore[override]
        plain = self.plain.edge_features
        features: Array = np.concatenate([plain, np.ones((1, plain.shape[1]), plain.dtype)])
        features = features[self.origin]
        parallel = np.flatnonzero(self.origin[self.edge_mapping] != np.arange(len(plain)))
        np.add.at(features, self.edge_mapping[parallel], plain[parallel])
        return features

    def get_edge_key(self, arc: int) -> Hashable:
        if self.merge_counts.item(arc) == 1:
            return self.plain.get_edge_key(self.origin.item(arc))
        node, width = self.arcs.item(arc, SOURCE), self.plain.edge_features.shape[1]
        return LOOPED_EDGES, node, self.origin.item(arc), width

    def _get_storage(self, edge_axis: str) -> GraphStorage:
        return self if edge_axis == self.axis else self.plain

    def _create_item(self, name: str) -> Table | Index:
        match name:
            case "edge_mapping":
                return Index(self.edge_mapping, EDGES, self.axis, len(self.arcs))
            case "is_new":
                return Table((self.origin < 0)[:, None], self.axis)
            case "loop_fraction":
                return Table(1 / np.maximum(self.merge_counts, 1)[:, None], self.axis)
            case "weighted_degree":
                return Table(self._sum_incoming_weights()[:, None], NODES)
        return super()._create_item(name)

    def _sum_incoming_weights(self) -> Array:
        if self.edge_features.dtype == object:
            raise ValueError("edge weights that are Values cannot be combined with num_neighbors")
        weights = self.edge_features[:, 0] if self.edge_features.shape[1] else None
        return np.bincount(self.arcs[:, TARGET], weights, self.node_count)

    def __getitem__(self, key: str) -> Any:
        return self.plain[key]


def build_disjoint_union(storages: Sequence[GraphStorage]) -> GraphStorage:
    """Concatenate graphs. Node `id` of graph k gets the id (k, id)."""
    node_counts = np.array([storage.node_count for storage in storages])
    arcs = np.concatenate([storage.arcs for storage in storages])
    offsets = np.cumsum(node_counts) - node_counts
    arcs[:, :IS_REVERSED] += offsets.repeat([len(storage.arcs) for storage in storages])[:, None]
    return GraphStorage(
        [(k, id) for k, storage in enumerate(storages) for id in storage.ids[: node_counts[k]]],
        stack_features([storage.features for storage in storages], "node"),
        arcs,
        stack_features([storage.edge_features for storage in storages], "edge"),
        np.concatenate([storage.member_sizes for storage in storages]),
    )


class FeatureTable(Table):
    """A table whose rows stay the same Values as the graph grows, so that gradients can be read."""

    def __init__(
        self, array: Array, axis: str, vectors: dict[Any, Vector], get_key: Callable[[int], Any]
    ) -> None:
        super().__init__(array, axis)
        self._vectors, self._get_key = vectors, get_key

    def __getitem__(self, row: Any) -> Any:
        key = self._get_key(range(len(self))[row])
        if key not in self._vectors:
            cells = self.array[row].tolist()
            vector = Vector([x if isinstance(x, Value) else ReadOnlyValue(x) for x in cells])
            self._vectors.setdefault(key, vector)
        return self._vectors[key]


class ReadOnlyValue(Value):
    """A feature that was passed as a number. Compiled code reads the array, so it cannot change."""

    __slots__ = ()
    is_detached = True  # data, not a weight

    @property
    def data(self) -> float:
        return super().data

    @data.setter
    def data(self, number: float) -> None:
        raise AttributeError(
            "a feature that was passed as a number is read-only. To change or learn it, pass a "
            'Value, as in add_node("ann", [Value(1.0)])'
        )
