"""What there is to learn on graphs: targets of whole graphs, of nodes, of edges and of pairs."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd import Vector
from autograd.extend import (
    Array,
    DataError,
    Feed,
    Index,
    Table,
    call_user_function,
    gather,
    map_rows,
)
from gnn.data.batching import GraphBatch, MergedFeed, Segments, get_selection_key, read_rows
from gnn.data.graph import Graph
from gnn.data.graph_state import annotate_error_location
from gnn.data.storage import GRAPHS, NODES
from gnn.data.subgraphs import merge_members
from gnn.training.loaders import GraphListLoader, GraphLoader
from gnn.validation import to_matrix
from nn.training.task import EXAMPLES, BatchGroup, Loss, Model, Task

TARGETS = "targets"  # the key of the table of targets, and the axis of its rows
ENDPOINT_KEYS = ("first", "second")


class GraphTask(Task):
    """A model, the graphs on which it runs, and the examples that are read from its result."""

    _unguarded_attributes = ("loader", "_full_feed")

    def __init__(self, model: Model, loader: GraphLoader, loss: Loss) -> None:
        if not callable(loss):
            raise TypeError(f"loss must be a function such as nn.mse, got {loss!r:.60}")
        self.model, self.loader, self.loss = model, loader, loss
        self.is_sliceable_by_epoch = loader.is_sliceable

    @abstractmethod
    def compute_outputs(self, feed: Feed) -> Sequence[Any]:
        """Return the model's output for each example."""

    def map_examples(self, feed: Feed, function: Loss) -> Sequence[Any]:
        def apply(output: Any, target: Vector) -> Any:
            return call_user_function(function, output, target[0] if len(target) == 1 else target)

        return map_rows(self.axis, apply, self.compute_outputs(feed), read_rows(feed, TARGETS))

    def annotate_error(self, error: DataError, feed: Feed) -> None:
        annotate_error_location(error, self.loader.describe_row)


class GraphLevelTask(GraphTask):
    """Graphs of any sizes, each with one target. A union in the list counts as one graph."""

    axis = GRAPHS
    loader: GraphListLoader

    def __init__(
        self, model: Model, graphs: list[Graph], targets: Any, loss: Loss, dtype: str
    ) -> None:
        super().__init__(model, GraphListLoader(list(map(merge_members, graphs))), loss)
        self.example_count = len(graphs)
        matrix = to_matrix(targets, "targets", "graph {}".format, dtype)
        self.loader.set_graph_tables({TARGETS: Table(matrix, GRAPHS)})

    def make_feed(self, rows: Array | None, rng: np.random.Generator) -> Feed:
        return self.loader.full_feed if rows is None else GraphBatch(self.loader.collated, rows)

    def compute_slice_sizes(self, rows: Array, batch_sizes: Array) -> dict[str, Array]:
        return self.loader.compute_slice_sizes(rows, batch_sizes)

    def compute_outputs(self, feed: Feed) -> Sequence[Any]:
        return self.loader.run_model(self.model, feed, GRAPHS)


class ElementTask(GraphTask):
    """Examples that each read one or two rows of the model's node or edge states.

    `endpoints` has those rows for each example. In one graph a batch is a set of examples; in a
    list it is a set of items, with all their examples.
    """

    state_axis = NODES

    def __init__(
        self, model: Model, loader: GraphLoader, endpoints: Array, targets: Array, loss: Loss
    ) -> None:
        super().__init__(model, loader, loss)
        self.endpoints, self._targets = endpoints, Table(targets, TARGETS)
        self.example_count, self.resamples_each_epoch = len(endpoints), loader.is_random
        self._full_feed: Feed | None = None
        self._segments: Segments | None = None
        if (items := loader.find_items(self.state_axis, endpoints[:, 0])) is not None:
            self._items, owners = np.unique(items, return_inverse=True)  # those with examples
            self._segments = Segments(owners, len(self._items))
            self.example_count = len(self._items)

    def make_feed(self, rows: Array | None, rng: np.random.Generator) -> Feed:
        if rows is not None and self._segments is not None:
            return self._load(self._items[rows], self._segments.select(rows)[0], rng)
        if rows is not None:
            return self._load(None, rows, rng)
        if self._full_feed is None or self.resamples_each_epoch:
            self._full_feed = self._load(None, np.arange(len(self.endpoints)), rng)
        return self._full_feed

    def compute_slice_sizes(self, rows: Array, batch_sizes: Array) -> dict[str, Array]:
        assert isinstance(self.loader, GraphListLoader) and self._segments is not None
        sizes = self.loader.compute_slice_sizes(self._items[rows], batch_sizes)
        return sizes | {EXAMPLES: self._segments.count_batch_rows(rows, batch_sizes)}

    def count_targets(self, batches: BatchGroup) -> Array:
        if self._segments is None or batches.rows is None:
            return batches.sizes
        return self._segments.count_batch_rows(batches.rows, batches.sizes)

    def select_examples(self, examples: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the endpoints of a batch's examples, and their rows in the table of targets."""
        return self.endpoints.take(examples, axis=0), examples

    def combine_states(self, *states: Vector) -> Any:
        """Return an example's output, given the state of each of its endpoints."""
        return states[0]

    def describe_example(self, endpoints: Array) -> str | None:
        return self.loader.describe_row(self.state_axis, endpoints[0])

    def compute_outputs(self, feed: Feed) -> Sequence[Any]:
        states = self.loader.run_model(self.model, feed, self.state_axis)
        keys = ENDPOINT_KEYS[: self.endpoints.shape[1]]
        return map_rows(EXAMPLES, self.combine_states, *(gather(states, feed[k]) for k in keys))

    def annotate_error(self, error: DataError, feed: Feed) -> None:
        if error.axis != EXAMPLES:
            return super().annotate_error(error, feed)
        keys = ENDPOINT_KEYS[: self.endpoints.shape[1]]
        return annotate_error_location(
            error, lambda _, row: self.describe_example(np.array([feed[k].rows[row] for k in keys]))
        )

    def _load(self, items: Array | None, examples: Array, rng: np.random.Generator) -> Feed:
        endpoints, target_rows = self.select_examples(examples, rng)
        feed, indices = self.loader.load(items, self.state_axis, endpoints, rng)
        example_feed: dict[str, Any] = dict(zip(ENDPOINT_KEYS, indices))
        selection = Index(target_rows, EXAMPLES, TARGETS, len(self._targets))
        example_feed |= {TARGETS: self._targets, get_selection_key(TARGETS): selection}
        return MergedFeed(example_feed, feed)


class NodeLevelTask(ElementTask):
    """Nodes with their targets. The other nodes only pass messages."""

    def __init__(
        self, model: Model, loader: GraphLoader, nodes: Array, targets: Array, loss: Loss
    ) -> None:
        super().__init__(model, loader, nodes[:, None], targets, loss)


class EdgeLevelTask(ElementTask):
    """Edges with their targets. An undirected edge's output is the mean of its two states."""

    def __init__(
        self, model: Model, loader: GraphLoader, edges: Array, targets: Array, loss: Loss
    ) -> None:
        storage = loader.graph.storage
        arcs, self.state_axis = storage.edge_arcs[edges], storage.axis
        opposite = storage.get_opposite_arcs(arcs)
        endpoints = np.column_stack([arcs] if np.array_equal(arcs, opposite) else [arcs, opposite])
        super().__init__(model, loader, endpoints, targets, loss)

    def combine_states(self, *states: Vector) -> Any:
        return states[0] if len(states) == 1 else 0.5 * (states[0] + states[1])
