"""A Hypothesis strategy for the graphs that expose faults in layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gnn.data.graph import Graph
from gnn.validation import require_count

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def graphs(
    n_features: int = 2,
    n_edge_features: int = 0,
    *,
    directed: bool | None = None,
    max_nodes: int = 6,
    max_edges: int = 10,
) -> SearchStrategy[Graph]:
    """Small graphs, directed or not, with isolated nodes, self loops, parallel edges or no edges.

    Node features lie within ±2. Edge features lie from 0.1 to 2, so they can serve as weights.

    >>> from hypothesis import find
    >>> find(graphs(), lambda graph: any(edge.is_loop for edge in graph.edges)).edges
    [Edge(0 → 0)]
    """
    from hypothesis import strategies

    require_count(0, n_features=n_features, n_edge_features=n_edge_features, max_edges=max_edges)
    require_count(1, max_nodes=max_nodes)

    @strategies.composite
    def draw_graph(draw: Callable[..., Any]) -> Graph:
        node_count = draw(strategies.integers(1, max_nodes))
        node = strategies.integers(0, node_count - 1)
        pairs = draw(strategies.lists(strategies.tuples(node, node), max_size=max_edges))
        # Hypothesis's own floats favor zeros, which hide most faults.
        rng = np.random.default_rng(draw(strategies.integers(0, 2**16)))
        return Graph.from_arrays(
            rng.uniform(-2, 2, (node_count, n_features)).round(3),
            np.transpose(pairs),
            rng.uniform(0.1, 2, (len(pairs), n_edge_features)).round(3),
            directed=draw(strategies.booleans()) if directed is None else directed,
            duplicates="keep",
        )

    return draw_graph()
