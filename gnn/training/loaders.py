"""Loaders: the part of the graphs on which a step runs, and the model's outputs on it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from autograd.extend import (
    Array,
    Endpoint,
    Feed,
    HopIndex,
    Index,
    Table,
    call_user_function,
    is_sparse_matrix,
    map_rows,
)
from gnn.data.batching import FULL_AXES, CollatedGraphs, GraphBatch, MergedFeed, get_selection_key
from gnn.data.graph import Graph, require_same_nodes
from gnn.data.sampling import ALL_NEIGHBORS, NeighborSampler, SampledBatch
from gnn.data.storage import GRAPHS, NODES, GraphStorage, SelfLoopStorage
from gnn.data.subgraphs import UnionReadoutError, map_members, split_members
from gnn.validation import require_count
from nn.training.task import EXAMPLES, Model


class OutputTypeError(TypeError):
    """A model returned a vector where a Graph was expected, or the reverse."""


class GraphLoader:
    """One graph, all of which is in every step."""

    is_random = False
    is_sliceable = False  # whether a batch's feed is a slice of the feed of a whole epoch

    def __init__(self, graph: Graph) -> None:
        self.graph = graph.replace()  # a snapshot, which later edits do not change
        self.full_feed = self.graph.feed

    def find_items(self, axis: str, rows: Array) -> Array | None:
        """Return the item of the user's list that holds each row, or None if there is no list."""
        return None

    def load(
        self, items: Array | None, axis: str, endpoints: Array, rng: np.random.Generator
    ) -> tuple[Feed, list[Index]]:
        """Return a feed with the rows `endpoints` of `axis`, and an Index for each column."""
        storage = self.graph.storage
        row_count = storage.node_count if axis == NODES else len(storage.arcs)
        return self.full_feed, _make_indices(endpoints, axis, row_count)

    def run_model(self, model: Model, feed: Feed, axis: str) -> Sequence[Any]:
        """Return the model's output for each row of `axis`: the nodes, the arcs or the graphs."""
        graph, run = self._bind_feed(feed), partial(_run_on_graph, model, axis, object())
        is_union = len(graph.storage.member_sizes) > 1 and not self.is_random
        if graph.is_traced and (axis == GRAPHS or is_union):
            graph.get_index("graph")  # declares the axis, so each graph gets its own samples
            results = map_rows(GRAPHS, run, [graph])
            return results if axis == GRAPHS else results[0]
        if axis == GRAPHS:
            return map_rows(GRAPHS, run, _list_members(graph))
        try:
            rows: Sequence[Any] = run(graph)
        except UnionReadoutError:
            rows = map_members(run, graph, is_per_arc=axis != NODES)
        return rows

    def describe_row(self, axis: str | None, row: int) -> str | None:
        """Return a row of the full feed in the user's ids."""
        return self.graph.storage.describe_row(axis, row)

    def _bind_feed(self, feed: Feed) -> Graph:
        return self.graph.bind_feed(feed)


class NeighborLoader(GraphLoader):
    """One graph, of which each step sees a sampled neighborhood of its nodes."""

    is_random = True

    def __init__(self, graph: Graph, num_neighbors: Any) -> None:
        if not isinstance(num_neighbors, list | tuple) or not num_neighbors:
            raise TypeError(
                "num_neighbors must be a list with a count for each message-passing layer, such "
                f"as [10, 10], got {num_neighbors!r:.60}"
            )
        counts = {f"num_neighbors[{hop}]": count for hop, count in enumerate(num_neighbors)}
        require_count(ALL_NEIGHBORS, **counts)
        if 0 in num_neighbors:
            raise ValueError(f"num_neighbors must be positive, or -1 for all, got {num_neighbors}")
        if isinstance(graph.storage, SelfLoopStorage):
            raise ValueError("num_neighbors needs the graph before with_self_loops()")
        super().__init__(graph)
        self._sampler = NeighborSampler(self.graph.storage, self.full_feed, num_neighbors)
        self._batch: SampledBatch | None = None

    def load(
        self, items: Array | None, axis: str, endpoints: Array, rng: np.random.Generator
    ) -> tuple[Feed, list[Index]]:
        batch, seeds = self._sampler.sample(endpoints, rng)
        self._batch, indices = batch, _make_indices(seeds, NODES, batch.topology.node_count)
        return batch, [HopIndex(index, Endpoint.SEED, batch.select_hop) for index in indices]

    def describe_row(self, axis: str | None, row: int) -> str | None:
        return self._make_storage().describe_row(axis, row)

    def _bind_feed(self, feed: Feed) -> Graph:
        graph = self.graph.bind_feed(feed)
        graph.remaining_hops = len(self._sampler.fanouts)
        if not graph.is_traced:
            graph.storage = self._make_storage()
        return graph

    def _make_storage(self) -> GraphStorage:
        """Return the ids and arcs of the latest sample. Its features are read from the feed."""
        assert self._batch is not None
        topology, ids = self._batch.topology, self.graph.storage.ids
        sampled_ids = [ids[node] for node in self._batch.select_rows(NODES)]
        return GraphStorage(sampled_ids, topology.features, topology.arcs, topology.edge_features)


class GraphListLoader(GraphLoader):
    """A list whose items are graphs or unions. A step runs only the items of its batch."""

    def __init__(self, items: list[Graph]) -> None:
        super().__init__(Graph.concatenate(items))
        self.items = [item.replace() for item in items]
        self.node_counts = np.array([item.storage.node_count for item in items])
        if not self.node_counts.all():
            raise ValueError(f"graph {self.node_counts.argmin()} has no nodes; drop it")
        member_counts = [len(item.storage.member_sizes) for item in items]
        self._item_of_graph = np.arange(len(items)).repeat(member_counts)
        self._members: list[Graph] = []
        self.is_sliceable = not is_sparse_matrix(self.graph.storage.features)
        self.set_graph_tables({})

    def set_graph_tables(self, tables: dict[str, Table]) -> None:
        """Add tables that have a row for each graph, from which each batch selects its own."""
        self.full_feed = MergedFeed(tables, self.full_feed)
        self.collated = CollatedGraphs(self.full_feed, self._item_of_graph)

    def compute_slice_sizes(self, items: Array, batch_sizes: Array) -> dict[str, Array]:
        """Return each axis's row count in each batch, if the batches take `items` in order."""
        return {
            axis: self.collated.get_segments(axis).count_batch_rows(items, batch_sizes)
            for axis in FULL_AXES
        }

    def find_items(self, axis: str, rows: Array) -> Array | None:
        items: Array = self.collated.get_segments(axis).owners[rows]
        return items

    def load(
        self, items: Array | None, axis: str, endpoints: Array, rng: np.random.Generator
    ) -> tuple[Feed, list[Index]]:
        if items is None:
            return super().load(items, axis, endpoints, rng)
        batch = GraphBatch(self.collated, items)
        rows = batch.renumber_rows(axis, endpoints)
        return batch, _make_indices(rows, axis, len(batch.select_rows(axis)))

    def run_model(self, model: Model, feed: Feed, axis: str) -> Sequence[Any]:
        if not isinstance(feed["features"], Table):
            return super().run_model(model, feed, axis)
        # Eagerly the model gets one graph at a time, with the ids that the user gave it.
        self._members = self._members or [g for item in self.items for g in _list_members(item)]
        selection = feed.get(get_selection_key(FULL_AXES[GRAPHS]))
        graphs = self._members if selection is None else [self._members[k] for k in selection.rows]
        results = map_rows(GRAPHS, partial(_run_on_graph, model, axis, object()), graphs)
        return results if axis == GRAPHS else [row for rows in results for row in rows]

    def describe_row(self, axis: str | None, row: int) -> str | None:
        if axis not in FULL_AXES:
            return None
        segments = self.collated.get_segments(axis)
        item = segments.owners[row]
        location = self.items[item].storage.describe_row(axis, segments.ranks[row])
        return f"graph {item}: {location}" if location else f"graph {item}"


def make_loader(graph: Graph | list[Graph], num_neighbors: Any = None) -> GraphLoader:
    if isinstance(graph, Graph):
        return GraphLoader(graph) if num_neighbors is None else NeighborLoader(graph, num_neighbors)
    if num_neighbors is not None:
        raise ValueError(
            "num_neighbors samples from one graph. For a list, use batch_size alone, or pass "
            "Graph.union(graphs)"
        )
    return GraphListLoader(graph)


def _make_indices(endpoints: Array, axis: str, row_count: int) -> list[Index]:
    return [Index(rows, EXAMPLES, axis, row_count) for rows in endpoints.T]


def _list_members(item: Graph) -> list[Graph]:
    if len(item.storage.member_sizes) == 1:
        return [item]
    return [member for member, *_ in split_members(item)]


def _run_on_graph(model: Model, axis: str, batch_token: object, graph: Graph) -> Any:
    """Return the model's vector if `axis` is GRAPHS, and otherwise its node or edge states."""
    graph = graph.replace()
    graph.batch_token = batch_token
    result = call_user_function(model, graph)
    if axis == GRAPHS:
        if isinstance(result, Graph):
            raise OutputTypeError(
                "the model returned a Graph, so each target needs a row for each node of its "
                "graph. For one target for each graph, end the model with a Readout"
            )
        return result
    if not isinstance(result, Graph):
        raise OutputTypeError(
            f"the model must return a Graph here, but returned a {type(result).__name__}. To learn "
            "one target for each graph, pass a list of graphs and a list of targets to fit"
        )
    require_same_nodes(graph, result, "the model's result")
    if axis == NODES:
        return result.get_rows("state")
    if not result.has_rows("edge_state"):
        raise ValueError(
            "the model set no edge states. Define update_edge in a layer, or call graph.map_edges"
        )
    return graph.with_edge_states(result).get_rows("edge_state")
