"""What layers do with a graph: read its tables, and derive a graph with other states.

It is all `map_rows`, `gather` and `segment_reduce`. The same code therefore runs eagerly on a
concrete graph, and traced on a symbolic one that has a single node and a single edge.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from autograd import Vector, no_grad
from autograd.extend import (
    Array,
    DataError,
    Feed,
    Index,
    Rows,
    Table,
    as_vector,
    gather,
    map_rows,
    segment_reduce,
)
from gnn.data.aggregation import Aggregation, concatenate_rows, list_reductions, reduce_rows
from gnn.data.batching import MergedFeed, read_rows
from gnn.data.builder import GraphBuilder
from gnn.data.elements import Edge, Node
from gnn.data.storage import NODES, GraphStorage, SelfLoopStorage, get_feed_key

INITIAL_STATES = {"state": "features", "edge_state": "edge_features"}
# The tables that have a row for each arc, and how parallel self loops merge in each.
EDGE_TABLES = {"edge_state": "sum", "edge_features": "sum", "gate": "mean"}


class EmptyRows(list[Vector]):
    """The edge states of a graph with no edges. `width` is None if it cannot be inferred."""

    def __init__(self, width: int | None) -> None:
        self.width = width


class GraphState:
    """The part of `Graph` that layers use."""

    _unguarded_attributes = ("_row_cache",)
    remaining_hops: float = math.inf  # in a sampled neighborhood, for further layers

    def __init__(self, storage: GraphStorage) -> None:
        self.storage = storage
        self.builder: GraphBuilder | None = None
        self.is_traced = False
        self.batch_token: object | None = None  # shared by the graphs of one training step
        self._feed: Feed = storage
        self._tables: dict[str, Rows] = {}  # set by layers
        self._row_cache: dict[tuple[str, str | None], Rows] = {}

    def map_nodes(self, function: Callable[..., Any], *tables: Rows) -> Self:
        """Return a graph in which each node's state is `function(node, *its rows of tables)`."""
        return self.replace(state=self._map_elements(Node, function, tables))

    def map_edges(self, function: Callable[..., Any], *tables: Rows) -> Self:
        """Return a graph in which each direction of each edge has the state `function(edge, …)`."""
        if len(self.storage.arcs):
            return self.replace(edge_state=self._map_elements(Edge, function, tables))
        return self.replace(edge_state=EmptyRows(None if tables else self._infer_width(function)))

    def aggregate(self, aggregation: Aggregation, width: int, at: str = "target") -> Rows:
        """For each node, reduce the states of the edges that have it as their endpoint `at`."""
        reductions = list_reductions(aggregation)
        if not len(self.storage.arcs):
            return self.map_nodes(lambda node: [0.0] * (width * len(reductions))).get_rows("state")
        if self.is_sampled and at != "target":
            raise ValueError(f"num_neighbors samples incoming edges, so at={at!r} is not available")
        states = summands = self.get_rows("edge_state")
        if self.is_sampled and "sum" in reductions:  # an unbiased estimate of the full sum
            weights = self.get_rows("sampling_weight")
            summands = map_rows(self.storage.axis, lambda row, w: row * w[0], states, weights)
        index = self.get_index(at)
        results = [
            reduce_rows(summands if r == "sum" else states, index, r, width) for r in reductions
        ]
        return concatenate_rows(NODES, results)

    def with_self_loops(self) -> Self:
        """Return the graph with exactly one loop at each node.

        A new loop's features and state are all 1. Parallel loops merge into their sum.
        """
        if isinstance(self.storage, SelfLoopStorage):
            return self.replace()
        tables = dict(self._tables)
        looped = self._derive({k: rows for k, rows in tables.items() if k not in EDGE_TABLES})
        looped.storage = self.storage.looped
        if self.storage.edge_features.dtype == object and looped.storage.merge_counts.max() > 1:
            tables["edge_features"] = self.get_rows("edge_features")  # so the sum is differentiable
        for name, reduction in EDGE_TABLES.items():
            if name in tables and (width := get_width(tables[name])) is not None:
                looped._tables[name] = looped._merge_loops(tables[name], reduction, width)
        return looped

    def with_edge_states(self, other: GraphState) -> Self:
        """Return this graph with the edge states of `other`, which may have added self loops."""
        states = other.get_rows("edge_state")
        if other.storage is self.storage:
            return self.replace(edge_state=states)
        if not (isinstance(other.storage, SelfLoopStorage) and other.storage.plain is self.storage):
            raise ValueError("edge states were set on a graph whose edges are not the input's")
        if not len(self.storage.arcs):
            return self.replace(edge_state=EmptyRows(get_width(states)))
        if other.storage.merge_counts.max() > 1:  # parallel loops divide their merged state
            fractions = other.get_rows("loop_fraction")
            states = map_rows(other.storage.axis, lambda row, f: row * f[0], states, fractions)
        return self.replace(edge_state=gather(states, other.get_index("edge_mapping")))

    def replace(self, **tables: Rows) -> Self:
        """Return a graph with these tables in place of its own, as in `replace(state=rows)`."""
        return self._derive(self._tables | tables)

    def select(self, storage: GraphStorage, nodes: Array, arcs: Array) -> Self:
        """Return a graph on `storage` with the rows `nodes` and `arcs` of this one's tables."""
        tables: dict[str, Rows] = {}
        for name, rows in self._tables.items():
            tables[name] = [rows[k] for k in (arcs if name in EDGE_TABLES else nodes).tolist()]
        graph = self._derive(tables)
        graph.set_storage(storage)
        return graph

    def set_storage(self, storage: GraphStorage) -> None:
        self.storage, self._feed, self._row_cache = storage, storage, {}

    def has_rows(self, name: str) -> bool:
        """Return whether a layer, or `replace`, has set the table `name`."""
        return name in self._tables

    def get_own_rows(self, name: str) -> Rows | None:
        """Return the table `name` if a layer has set it, without reading the feed."""
        return self._tables.get(name)

    def get_rows(self, name: str, via: str | None = None) -> Rows:
        """Return a table such as "state". With `via="source"`, each edge's source's row of it."""
        if (name, via) not in self._row_cache:  # so that a message gathers each table once
            self._row_cache[name, via] = self._read_rows(name, via)
        return self._row_cache[name, via]

    def get_index(self, name: str) -> Index:
        """Return the "source", "target" or "reverse" of each edge, or the "graph" of each node."""
        index: Index = self._feed[get_feed_key(self.storage.axis, name)]
        return index

    @property
    def is_sampled(self) -> bool:
        """Whether the feed is a sampled neighborhood, which lacks some edges of its nodes."""
        return get_feed_key(self.storage.axis, "sampling_weight") in self._feed

    @property
    def feed(self) -> Feed:
        """The graph, with its states, as the Tables and Indices on which compiled code runs."""
        tables = {
            name: _to_table(rows, self.storage.axis if name in EDGE_TABLES else NODES)
            for name in ("state", *EDGE_TABLES)
            if get_width(rows := self._tables.get(name, [])) is not None
        }
        return MergedFeed(tables, self.storage) if tables else self.storage

    def bind_feed(self, feed: Feed) -> Self:
        """Return this graph as read from `feed`: `self.feed`, a batch of it, or a traced form.

        If the feed has a table "gate", with one number for each arc, `MessagePassing` multiplies
        each message by it. The gradient by a gate of ones measures each message's influence.
        """
        graph = self._derive({})
        graph._feed, graph.is_traced = feed, not isinstance(feed["features"], Table)
        names = [name for name in ("state", *EDGE_TABLES) if name in feed]
        graph._tables = {name: read_rows(feed, name) for name in names}
        return graph

    def _read_rows(self, name: str, via: str | None) -> Rows:
        if via is not None:
            return gather(self.get_rows(name), self.get_index(via))
        if name in self._tables:
            return self._tables[name]
        if name in INITIAL_STATES:
            return self.get_rows(INITIAL_STATES[name])
        return read_rows(self._feed, get_feed_key(self.storage.axis, name))

    def _derive(self, tables: dict[str, Rows]) -> Self:
        graph = copy.copy(self)
        graph._tables = tables
        return graph

    def _merge_loops(self, plain_rows: Rows, reduction: str, width: int) -> Rows:
        axis, is_new = self.storage.axis, self.get_rows("is_new")
        if not len(plain_rows):
            return map_rows(axis, lambda new: Vector([new[0]] * width), is_new)
        merged = segment_reduce(plain_rows, self.get_index("edge_mapping"), reduction, width)
        return map_rows(axis, lambda row, new: row + new[0], merged, is_new)

    def _infer_width(self, function: Callable[..., Any]) -> int | None:
        """Return the length of `function(edge)` in a graph with no edges, by trying self loops."""
        if not self.storage.node_count:
            return 0
        try:
            with no_grad():
                return get_width(self.with_self_loops().map_edges(function).get_rows("edge_state"))
        except (ValueError, IndexError):  # such a graph need not have edge features
            return None

    def _map_elements(self, view: Any, function: Any, tables: Sequence[Rows]) -> Rows:
        storage = self.storage
        axis, count = (
            (NODES, storage.node_count) if view is Node else (storage.axis, len(storage.arcs))
        )
        if self.is_traced:  # reading the feed declares the axis, so each row gets its own samples
            count, _ = 1, self.get_rows("features") if view is Node else self.get_index("target")
        try:
            results = map_rows(
                axis, function, [view(self, index) for index in range(count)], *tables
            )
        except DataError as error:
            annotate_error_location(error, storage.describe_row)
            raise
        if any(result is None for result in results):
            name = getattr(function, "__name__", "the function")
            raise TypeError(f"{name} returned None; return a vector or a Value")
        rows = list(map(as_vector, results))
        for index, row in enumerate(rows):
            if len(row) != len(rows[0]):
                raise ValueError(
                    f"{storage.describe_row(axis, index)} returned {len(row)} numbers, but "
                    f"{storage.describe_row(axis, 0)} returned {len(rows[0])}. All need one length"
                )
        return rows

    def __getstate__(self) -> dict[str, Any]:
        # A copy must not append to the same arrays as the original.
        return {**vars(self), "builder": None, "_row_cache": {}}


def get_width(rows: Rows) -> int | None:
    """Return the length of a table's rows, or None if it has no rows to tell by."""
    return len(rows[0]) if len(rows) else getattr(rows, "width", None)


def annotate_error_location(
    error: DataError, describe_row: Callable[[str | None, int], str | None]
) -> None:
    """Replace the row index in `error` by the node, edge, graph or pair that it stands for."""
    if error.row is not None and (location := describe_row(error.axis, error.row)):
        error.args, error.axis, error.row = (f"{location}: {error.args[0]}",), None, None


def _to_table(rows: Rows, axis: str) -> Table:
    if isinstance(rows, Table):
        return rows
    array = np.empty((len(rows), get_width(rows) or 0), dtype=object if len(rows) else float)
    for index, row in enumerate(rows):
        array[index] = list(row)
    return Table(array, axis)
