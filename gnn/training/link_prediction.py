"""Learning from pairs of nodes: from their targets, or from links alone by negative sampling."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

import nn
from autograd import Vector, dot
from autograd.extend import Array, call_user_function, is_sequence
from gnn.data.graph import Graph, require_graph
from gnn.data.storage import IS_REVERSED, NODES
from gnn.training.fit import train_on_graphs
from gnn.training.graph_lists import list_graphs, list_per_graph, split_by_graph
from gnn.training.loaders import make_loader
from gnn.training.prediction import evaluate_on_graphs
from gnn.training.targets import NodeIndexer, concatenate_targets, read_pair
from gnn.training.tasks import ElementTask
from gnn.validation import to_matrix
from nn.training.input_validation import resolve_dtype
from nn.training.task import Loss, Model

Score = Callable[[Vector, Vector], Any]


def fit_pairs(
    model: Model,
    graph: Any,
    pairs: Any,
    targets: Any = None,
    *,
    score: Score = dot,
    loss: Loss = nn.binary_cross_entropy_with_logits,
    validation: Any = None,
    num_neighbors: list[int] | None = None,
    dtype: str = "float64",
    compiled: bool = True,
    **options: Any,
) -> nn.History:
    """Train `score(h(u), h(v))` towards each pair's target. The other options are those of `fit`.

    `graph` is one graph; or a tuple of two, with u in the first and v in the second; or a list of
    either, in which case `pairs` and `targets` have an entry for each item of the list.

    Without targets the pairs are links, with target 1. Each epoch then samples as many non-links,
    with target 0: pairs of two nodes that are neither listed nor adjacent.
    `validation` is a list of links, (pairs, targets), or (graph, pairs, targets) on other graphs.

    >>> from gnn import GCN
    >>> graph = Graph.from_arrays(np.eye(4), [[0, 2], [1, 3]], directed=False)
    >>> nn.manual_seed(0)
    >>> model = GCN(4, 2)
    >>> optimizer = nn.Adam(model.parameters(), lr=0.1)
    >>> _ = fit_pairs(model, graph, graph.edges, optimizer=optimizer, epochs=50)
    >>> predict_pairs(model, graph, [(0, 1), (0, 2)]) > 0
    array([ True, False])
    """
    space = PairSpace(graph)
    task = LinkPredictionTask(model, space, pairs, targets, score, loss, num_neighbors)
    validation_task = None
    if validation is not None:
        validation = validation if isinstance(validation, tuple) else (validation, None)
        has_graphs = len(validation) in (2, 3) and _holds_graphs(validation[0])
        if not has_graphs and len(validation) != 2:
            raise TypeError(
                "validation must be a list of links, (pairs, targets) or (graph, pairs, targets), "
                f"got {validation!r:.60}"
            )
        is_other_space = has_graphs and validation[0] is not graph
        other_space = PairSpace(validation[0]) if is_other_space else space
        other_pairs, other_targets = [*validation[has_graphs:], None][:2]
        validation_task = LinkPredictionTask(
            model, other_space, other_pairs, other_targets, score, loss
        )
        validation_task.hold_out_from(task)
    dtype = resolve_dtype(dtype, compiled)
    return train_on_graphs(task, validation_task, dtype=dtype, compiled=compiled, **options)


def predict_pairs(
    model: Model,
    graph: Any,
    pairs: Any,
    *,
    score: Score = dot,
    dtype: str = "float64",
    compiled: bool = True,
) -> Any:
    """Return `score(h(u), h(v))` for each pair, or for a list of graphs, a list of such arrays.

    After `fit_pairs` on links, the score is a link's logit.

    >>> graph = Graph.from_arrays([[2.0], [3.0]], [], directed=False)
    >>> predict_pairs(lambda graph: graph, graph, [(0, 1), (1, 1)])
    array([6., 9.])
    """
    space, scores = PairSpace(graph), np.zeros(0)
    item_pairs = [
        _list_pairs(entry) for entry in list_per_graph(space.graphs, pairs, "lists of pairs")
    ]
    is_list = isinstance(space.graphs, list)
    if any(item_pairs):
        item_targets = [np.zeros((len(entry), 0)) for entry in item_pairs]
        pairs, targets = (item_pairs, item_targets) if is_list else (item_pairs[0], item_targets[0])
        task = LinkPredictionTask(model, space, pairs, targets, score, nn.mse)
        scores = evaluate_on_graphs(task, dtype, compiled)
    return split_by_graph(scores, list(map(len, item_pairs))) if is_list else scores


class PairSpace:
    """All pairs that the graphs allow, numbered item by item, row by row, by an integer key."""

    def __init__(self, graph: Any) -> None:
        is_list = not (isinstance(graph, Graph) or _is_graph_pair(graph))
        items = list_graphs(graph) if is_list else [graph]
        self.sides = [item if _is_graph_pair(item) else (item,) for item in items]
        for index, sides in enumerate(self.sides):
            require_graph(sides[0], f"graph {index}")
        graphs = [
            sides[0] if len(sides) == 1 else Graph.concatenate([*sides]) for sides in self.sides
        ]
        self.graphs: Graph | list[Graph] = graphs if is_list else graphs[0]

        node_counts = np.array([graph.storage.node_count for graph in graphs], np.int64)
        self.first_starts = node_counts.cumsum() - node_counts
        first_sizes = np.array([sides[0].storage.node_count for sides in self.sides], np.int64)
        self.second_sizes = np.array(
            [sides[-1].storage.node_count for sides in self.sides], np.int64
        )
        self.second_starts = self.first_starts + node_counts - self.second_sizes
        self.key_bounds = np.concatenate([[0], (first_sizes * self.second_sizes).cumsum()])
        self.is_symmetric = np.array([len(s) == 1 and not s[0].directed for s in self.sides])

    def find_endpoints(self, item: int, pairs: Any) -> Array:
        """Return an item's pairs of ids as indices into the nodes of all items."""
        sides, prefix = self.sides[item], f"graph {item}: " if isinstance(self.graphs, list) else ""
        first, second = NodeIndexer(sides[0], prefix), NodeIndexer(sides[-1], prefix)
        ids = [read_pair(pair, f"{prefix}pair {k}") for k, pair in enumerate(_list_pairs(pairs))]
        indices = np.array([(first.find_index(u), second.find_index(v)) for u, v in ids], int)
        starts = [self.first_starts[item], self.second_starts[item]]
        endpoints: Array = indices.reshape(-1, 2) + starts
        return endpoints

    def find_items(self, endpoints: Array) -> Array:
        return np.searchsorted(self.first_starts, endpoints[:, 0], side="right") - 1

    def encode(self, endpoints: Array) -> Array:
        """Return the keys of those `endpoints` that are pairs of this space."""
        items = self.find_items(endpoints)
        row = endpoints[:, 0] - self.first_starts[items]
        column = endpoints[:, 1] - self.second_starts[items]
        keys: Array = self.key_bounds[items] + row * self.second_sizes[items] + column
        return keys.compress((column >= 0) & (keys < self.key_bounds[items + 1]))

    def encode_links(self, endpoints: Array) -> Array:
        """Return the keys of `endpoints`, and in undirected graphs, those of their reverses."""
        reverses = endpoints[self.is_symmetric[self.find_items(endpoints)], ::-1]
        return self.encode(np.concatenate([endpoints, reverses]))

    def decode(self, keys: Array, items: Array) -> Array:
        row, column = np.divmod(keys - self.key_bounds[items], self.second_sizes[items])
        return np.stack(
            [self.first_starts[items] + row, self.second_starts[items] + column], axis=1
        )


class LinkPredictionTask(ElementTask):
    """Pairs with their targets. Without targets, links (1), each with a sampled non-link (0)."""

    def __init__(
        self,
        model: Model,
        space: PairSpace,
        pairs: Any,
        targets: Any,
        score: Score,
        loss: Loss,
        num_neighbors: Any = None,
    ) -> None:
        self.loader, self.space, self.score = make_loader(space.graphs, num_neighbors), space, score
        item_pairs = list_per_graph(space.graphs, pairs, "lists of pairs")
        endpoints = [space.find_endpoints(item, entry) for item, entry in enumerate(item_pairs)]
        if not any(map(len, endpoints)):
            raise ValueError("expected at least one pair, got none")
        self.samples_negatives, matrix = targets is None, np.array([[1.0], [0.0]])
        if targets is not None:
            item_targets = list_per_graph(space.graphs, targets, "targets")
            matrix = concatenate_targets(list(map(self._read_targets, endpoints, item_targets)))
        super().__init__(model, self.loader, np.concatenate(endpoints), matrix, loss)
        self.resamples_each_epoch |= self.samples_negatives
        self.is_sliceable_by_epoch &= not self.samples_negatives
        self._known_links = [self.endpoints]

    def select_examples(self, examples: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        endpoints = self.endpoints[examples]
        if not self.samples_negatives:
            return endpoints, examples
        negatives = self._sample_negative_edges(self.space.find_items(endpoints), rng)
        return np.concatenate([endpoints, negatives]), np.repeat([0, 1], len(examples))

    def combine_states(self, *states: Vector) -> Any:
        return call_user_function(self.score, *states)

    def describe_example(self, endpoints: Array) -> str:
        if self.loader.is_random:
            return " with ".join(str(self.loader.describe_row(NODES, node)) for node in endpoints)
        return self._describe_pair(endpoints)

    def hold_out_from(self, training: LinkPredictionTask) -> None:
        """Raise if the model or the training loss would see these validation links."""
        links = self._get_links(training)
        sources = {"edges of the graph": self.loader.graph.storage.arcs[:, :IS_REVERSED]}
        if training.space is self.space and training.samples_negatives:
            self._known_links.append(training.endpoints)
            sources["training links"] = training.endpoints
        for name, endpoints in sources.items():
            if (
                is_seen := np.isin(self.space.encode(links), self.space.encode_links(endpoints))
            ).any():
                raise ValueError(
                    f"{is_seen.sum():,} of the validation links are {name}, such as "
                    f"{self._describe_pair(links[is_seen.argmax()])}, which leaks their targets. "
                    "Leave them out of the graph and of the training links. To learn a property of "
                    "existing edges, use fit_edges"
                )

    def _get_links(self, training: LinkPredictionTask) -> Array:
        """Return the pairs whose target says that they are links."""
        if self.samples_negatives:
            return self.endpoints
        if not all(task._predicts_adjacency() for task in (self, training)):
            return self.endpoints[:0]
        links: Array = self.endpoints[self._targets.array[:, 0] > 0]
        return links

    def _predicts_adjacency(self) -> bool:
        """Return whether the targets are binary, and positive for every pair that is an edge."""
        if self.samples_negatives:
            return True
        targets, arcs = self._targets.array, self.loader.graph.storage.arcs[:, :IS_REVERSED]
        if targets.shape[1] != 1 or not np.isin(targets, (-1, 0, 1)).all():
            return False
        negatives = self.space.encode(self.endpoints[targets[:, 0] <= 0])
        return not np.isin(negatives, self.space.encode(arcs)).any()

    def _describe_pair(self, endpoints: Array) -> str:
        space, (item,) = self.space, self.space.find_items(endpoints[None])
        first = space.sides[item][0].storage.ids[endpoints[0] - space.first_starts[item]]
        second = space.sides[item][-1].storage.ids[endpoints[1] - space.second_starts[item]]
        prefix = f"graph {item}: " if isinstance(space.graphs, list) else ""
        return f"{prefix}pair ({first!r}, {second!r})"

    def _read_targets(self, endpoints: Array, targets: Any) -> Array:
        if not is_sequence(targets) or len(targets) != len(endpoints):
            actual = f"{len(targets):,}" if is_sequence(targets) else f"{targets!r:.60} as"
            raise ValueError(
                f"there are {len(endpoints):,} pairs and {actual} targets; pass one for each"
            )
        return to_matrix(targets, "targets", lambda row: self._describe_pair(endpoints[row]))

    @cached_property
    def _excluded_keys(self) -> tuple[Array, Array]:
        """The number of sampleable keys below each excluded key, and below each item's first."""
        storage, space = self.loader.graph.storage, self.space
        loops = np.arange(storage.node_count)[:, None].repeat(2, axis=1)
        links = np.concatenate([*self._known_links, storage.arcs[:, :IS_REVERSED], loops])
        keys = np.sort(space.encode_links(links))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        return keys - np.arange(len(keys)), space.key_bounds - np.searchsorted(
            keys, space.key_bounds
        )

    def _sample_negative_edges(self, items: Array, rng: np.random.Generator) -> Array:
        """Sample a non-link in each of `items` uniformly, without rejection: the k-th free key."""
        free_below, bounds = self._excluded_keys
        if (bounds[1:] == bounds[:-1])[items].any():
            raise ValueError("every pair of nodes is linked, so there is no non-link to learn from")
        items = np.sort(items)
        ranks = np.sort(rng.integers(bounds[items], bounds[items + 1]))
        return self.space.decode(ranks + np.searchsorted(free_below, ranks, side="right"), items)


def _is_graph_pair(graph: Any) -> bool:
    return isinstance(graph, tuple) and len(graph) == 2 and all(isinstance(x, Graph) for x in graph)


def _holds_graphs(value: Any) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(first, Graph) or _is_graph_pair(first)


def _list_pairs(pairs: Any) -> list[Any]:
    if hasattr(pairs, "itertuples"):
        return list(pairs.itertuples(index=False))
    return list(pairs.tolist() if hasattr(pairs, "tolist") else pairs)
