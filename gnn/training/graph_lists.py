"""Arguments that are given once for one graph, and once for each graph of a list."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from autograd.extend import Array, is_sequence
from gnn.data.graph import Graph, require_graph

Graphs = Graph | Iterable[Graph]


def list_graphs(graphs: Any) -> list[Any]:
    """Return an iterable of graphs as a list."""
    if hasattr(graphs, "edges") or hasattr(graphs, "edge_index") or not hasattr(graphs, "__iter__"):
        require_graph(graphs, "graph")  # one graph of another library
    return list(graphs)


def normalize_graphs(graph: Any) -> Graph | list[Graph]:
    if isinstance(graph, Graph):
        return graph
    graphs = list_graphs(graph)
    for index, item in enumerate(graphs):
        require_graph(item, f"graph {index}")
    return graphs


def require_length(values: Any, name: str, graph_count: int) -> None:
    """Raise unless `values` has an entry for each graph of a list."""
    if not is_sequence(values) or (hasattr(values, "keys") and not hasattr(values, "shape")):
        raise TypeError(f"{name} must be a list with an entry for each graph, got {values!r:.60}")
    if len(values) != graph_count:
        raise ValueError(
            f"there are {graph_count:,} graphs and {len(values):,} {name}; pass one for each graph"
        )


def list_per_graph(graphs: Any, values: Any, name: str) -> list[Any]:
    """Return `values` as a list with an entry for each graph, given one graph or a list."""
    if not isinstance(graphs, list):
        return [values]
    require_length(values, name, len(graphs))
    return list_entries(values)


def list_entries(values: Any) -> list[Any]:
    return list(values.to_numpy() if hasattr(values, "to_numpy") else values)


def split_by_graph(rows: Array, counts: list[int]) -> list[Array]:
    return np.split(rows, np.cumsum(counts)[:-1])
