"""Adding nodes and edges, and querying adjacency in between, in amortized constant time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np

from autograd.extend import Array, is_sequence, is_sparse_matrix
from gnn.data.storage import EDGES, NODES, GraphStorage
from gnn.validation import find_node_index, to_matrix


class GraphBuilder:
    """Append-only arrays. A GraphStorage views the rows that existed when it was created.

    Each edit validates its arguments before it writes.
    """

    def __init__(self, base: GraphStorage) -> None:
        self.base = base
        self.ids, self.node_indices = base.ids[: base.node_count], dict(base.node_indices)
        counts = {NODES: base.node_count, EDGES: len(base.arcs)}
        self.vectors = {k: v for k, v in base.vectors.items() if k[1] < counts.get(k[0], 0)}
        self.features, self.edge_features = map(_DynamicArray, (base.features, base.edge_features))
        self.arcs, self.edge_arcs = _DynamicArray(base.arcs), _DynamicArray(base.edge_arcs)
        self.added_arcs: dict[int, list[int]] = {}  # by target
        self.added_degrees = {"in_degree": Counter[int](), "out_degree": Counter[int]()}

    def add_node(self, id: Hashable, features: Any) -> GraphStorage:
        if id in self.node_indices:
            raise ValueError(f"the graph already has a node {id!r}; ids must be unique")
        if id != id:
            raise ValueError(f"{id!r} cannot be an id, as it does not equal itself")
        if is_sparse_matrix(self.features.rows):
            raise ValueError("add_node cannot extend sparse features; add the row to x instead")
        self.features.extend(self.features.validate_row(features, f"node {id!r}", "nodes"))
        self.node_indices[id] = len(self.ids)
        self.ids.append(id)
        return self._make_storage()

    def add_edge(
        self, source_id: Hashable, target_id: Hashable, features: Any, directed: bool
    ) -> GraphStorage:
        name = f"edge {source_id!r} → {target_id!r}"
        u, v = (
            find_node_index(id, self.node_indices, f"{name}: ") for id in (source_id, target_id)
        )
        row = self.edge_features.validate_row(features, name, "edges")
        arcs = [(u, v, 0)] if directed or u == v else [(u, v, 0), (v, u, 1)]
        first_arc = len(self.arcs.rows)
        for arc, (source, target, _) in enumerate(arcs, first_arc):
            self.added_arcs.setdefault(target, []).append(arc)
            self.added_degrees["in_degree"][target] += 1
            self.added_degrees["out_degree"][source] += 1
        self.edge_arcs.extend(np.array([first_arc]))
        self.edge_features.extend(row.repeat(len(arcs), axis=0))
        self.arcs.extend(np.array(arcs, np.int32))
        return self._make_storage()

    def get_degree(self, name: str, node: int) -> int:
        """Return the "in_degree" or the "out_degree" of a node."""
        base_degree = (
            self.base.get_item(name).array.item(node) if node < self.base.node_count else 0
        )
        return int(base_degree) + self.added_degrees[name][node]

    def get_incoming_arcs(self, node: int) -> list[int]:
        base_arcs = self.base.get_incoming_arcs(node) if node < self.base.node_count else []
        return base_arcs + self.added_arcs.get(node, [])

    def _make_storage(self) -> GraphStorage:
        storage = GraphStorage(
            self.ids, self.features.rows, self.arcs.rows, self.edge_features.rows
        )
        storage.index_by_id, storage.vectors = self.node_indices, self.vectors
        storage.edge_arcs = self.edge_arcs.rows
        return storage


class _DynamicArray:
    def __init__(self, rows: Array) -> None:
        self.rows = self._buffer = rows  # the buffer is full, so the first write copies it

    def validate_row(self, features: Any, name: str, elements: str) -> Array:
        """Return `features` as a matrix of one row, as wide as the existing rows."""
        vector = [] if features is None else features if is_sequence(features) else [features]
        row = to_matrix([vector], "the feature list", lambda _: name)
        if len(self.rows) and row.shape[1] != self.rows.shape[1]:
            raise ValueError(
                f"{name} has {row.shape[1]} features, but the {elements} before it have "
                f"{self.rows.shape[1]}. All need the same number"
            )
        return row

    def extend(self, rows: Array) -> None:
        start, stop = len(self.rows), len(self.rows) + len(rows)
        dtype = np.result_type(self.rows, rows)
        if stop > len(self._buffer) or dtype != self._buffer.dtype:
            self._buffer = np.zeros((2 * stop, *rows.shape[1:]), dtype)
            if start:
                self._buffer[:start] = self.rows
        self._buffer[start:stop] = rows
        self.rows = self._buffer[:stop]
