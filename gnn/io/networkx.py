"""Conversion from and to NetworkX."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from autograd.extend import Array, is_sequence
from gnn.io.arrays import GraphArrays, read_arrays


class VectorAttributes(dict[Any, Any]):
    """Attributes that store a vector as `name_0`, `name_1`, …, since GraphML has no arrays.

    Looking up `name` returns the whole vector.
    """

    def __missing__(self, name: Any) -> Array:
        if name not in self:
            raise KeyError(name)
        return np.array(_collect_components(self, name))

    def __contains__(self, name: object) -> bool:
        return name == "features" or name in self.keys() or f"{name}_0" in self.keys()  # noqa: SIM118

    def get(self, name: Any, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def read_networkx(graph: Any, features: Any, edge_features: Any) -> GraphArrays:
    if not hasattr(graph, "is_multigraph"):
        raise TypeError(f"expected a NetworkX graph, got {type(graph).__name__}")
    node_indices = {id: index for index, id in enumerate(graph.nodes)}
    edges = list(graph.edges(data=True))
    x = [_join_attributes(data, features, f"node {id!r}") for id, data in graph.nodes(data=True)]
    edge_rows = [
        _join_attributes(data, edge_features, f"edge {u!r} → {v!r}") for u, v, data in edges
    ]
    edge_index = [[node_indices[edge[endpoint]] for edge in edges] for endpoint in (0, 1)]
    return read_arrays(x, edge_index, edge_rows, graph.is_directed(), node_indices, "keep")


def write_networkx(arrays: GraphArrays, states: Array | None) -> Any:
    import networkx

    pairs = arrays.endpoints if arrays.directed else np.sort(arrays.endpoints, axis=1)
    if len(np.unique(pairs, axis=0)) < len(pairs):
        graph = networkx.MultiDiGraph() if arrays.directed else networkx.MultiGraph()
    else:
        graph = networkx.DiGraph() if arrays.directed else networkx.Graph()
    graph.node_attr_dict_factory = graph.edge_attr_dict_factory = VectorAttributes
    for index, id in enumerate(arrays.ids):
        graph.add_node(id, **_split_vector("features", arrays.features[index]))
        if states is not None:
            graph.nodes[id].update(_split_vector("state", states[index]))
    for (source, target), row in zip(arrays.endpoints.tolist(), arrays.edge_features):
        graph.add_edge(arrays.ids[source], arrays.ids[target], **_split_vector("features", row))
    return graph


def _split_vector(name: str, vector: Array) -> dict[str, float]:
    return {f"{name}_{index}": number for index, number in enumerate(vector.tolist())}


def _collect_components(attributes: Mapping[Any, Any], name: Any) -> list[Any]:
    keys = (f"{name}_{index}" for index in itertools.count())
    return [attributes[key] for key in itertools.takewhile(attributes.__contains__, keys)]


def _join_attributes(attributes: Mapping[Any, Any], names: Any, owner: str) -> list[Any]:
    """Concatenate the attributes `names`, each of which is a number or a vector."""
    numbers: list[Any] = []
    for name in ["features"] if names is None else names if is_sequence(names) else [names]:
        if name in attributes:
            numbers += (
                list(attributes[name]) if is_sequence(attributes[name]) else [attributes[name]]
            )
        elif (components := _collect_components(attributes, name)) or names is None:
            numbers += components
        else:
            raise ValueError(f"{owner} has no attribute {name!r}; it has {list(attributes)!r:.200}")
    return numbers
