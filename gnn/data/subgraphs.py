"""Subgraphs, and eager execution on one member of a union at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from autograd.extend import Array, map_rows
from gnn.data.batching import Segments
from gnn.data.graph_state import GraphState
from gnn.data.storage import GRAPHS, IS_REVERSED, TARGET, GraphStorage

G = TypeVar("G", bound=GraphState)


class UnionReadoutError(ValueError):
    """An eager Readout of a union, which would be one vector for each member."""


def extract_subgraph(graph: G, nodes: Array, arcs: Array) -> G:
    """Return the graph of the ascending indices `nodes`, and of `arcs`, which must join them."""
    storage, local_arcs = graph.storage, graph.storage.arcs[arcs]
    local_arcs[:, :IS_REVERSED] = np.searchsorted(nodes, local_arcs[:, :IS_REVERSED])
    ids = [storage.ids[node] for node in nodes]
    features, edge_features = storage.features[nodes], storage.edge_features[arcs]
    return graph.select(GraphStorage(ids, features, local_arcs, edge_features), nodes, arcs)


def merge_members(graph: G) -> G:
    """Return a union as one graph, with a single Readout."""
    if len(graph.storage.member_sizes) == 1:
        return graph
    storage = graph.storage
    return extract_subgraph(graph, np.arange(storage.node_count), np.arange(len(storage.arcs)))


def split_members(graph: G) -> Iterator[tuple[G, Array, Array]]:
    """Yield each member of a union, with the indices of its nodes and arcs in the union."""
    sizes = graph.storage.member_sizes
    member_of_node = np.arange(len(sizes)).repeat(sizes)
    node_segments = Segments(member_of_node, len(sizes))
    arc_segments = Segments(member_of_node[graph.storage.arcs[:, TARGET]], len(sizes))
    for member in np.arange(len(sizes))[:, None]:
        nodes, arcs = node_segments.select(member)[0], arc_segments.select(member)[0]
        yield extract_subgraph(graph, nodes, arcs), nodes, arcs


def map_members(function: Callable[[G], Any], graph: G, is_per_arc: bool = False) -> list[Any]:
    """Return the rows that `function` returns for each member, in the union's order.

    `function` returns a row for each node of the member, or if `is_per_arc`, for each arc.
    """
    # The members share the union's feature Values, so that gradients reach those.
    graph = graph.replace(**{name: graph.get_rows(name) for name in ("features", "edge_features")})
    members, nodes, arcs = zip(*split_members(graph))
    rows = [row for result in map_rows(GRAPHS, function, members) for row in result]
    return [rows[index] for index in np.argsort(np.concatenate(arcs if is_per_arc else nodes))]
