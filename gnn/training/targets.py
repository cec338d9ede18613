"""The nodes or edges that have targets, from the dicts, arrays and masks that users pass."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from autograd.extend import Array, is_sequence
from gnn.data.elements import Edge
from gnn.data.graph import Graph
from gnn.data.storage import IS_REVERSED, NODES
from gnn.validation import find_node_index, to_matrix


class ElementIndexer(ABC):
    """Converts between the keys of one graph's nodes or edges and their indices."""

    element: str

    def __init__(self, graph: Graph, prefix: str) -> None:
        self.graph, self.storage = graph, graph.storage
        self.prefix = prefix  # of error messages: the graph's index in a list

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def find_index(self, key: Any) -> int: ...

    @abstractmethod
    def describe(self, index: int) -> str: ...

    def select(self, selection: Any, name: str) -> Array:
        """Return the indices that a boolean mask or a collection of keys selects."""
        if isinstance(selection, str) or not hasattr(selection, "__iter__"):
            raise TypeError(
                f"{name} must be a boolean mask or a list of ids, got {selection!r:.60}"
            )
        keys = selection.tolist() if hasattr(selection, "tolist") else list(selection)
        if (
            hasattr(selection, "items")
            and keys
            and _is_mask(list(dict(selection.items()).values()))
        ):
            keys = [key for key, is_selected in selection.items() if is_selected]
        elif keys and _is_mask(keys):
            if len(keys) != len(self):
                raise ValueError(
                    f"{self.prefix}the mask {name} has {len(keys):,} entries, but the graph has "
                    f"{len(self):,} {self.element}s"
                )
            return np.flatnonzero(keys)
        return self._find_distinct(keys, name, ". For a mask, pass booleans instead of 0 and 1")

    def read_targets(
        self, targets: Any, selected: Array | None, excluded: Array, dtype: str
    ) -> tuple[Array, Array]:
        """Return the indices of the examples and a row of targets for each.

        The examples are `selected`, or if that is None, all that have a target except `excluded`.
        """
        indices, rows = self._list_targets(targets)
        if selected is None:
            offsets = np.flatnonzero(~np.isin(indices, excluded))
        else:
            offset_by_index = np.full(len(self), -1)
            offset_by_index[indices] = np.arange(len(indices))
            if ((offsets := offset_by_index[selected]) < 0).any():
                missing = self.describe(selected[offsets.argmin()])
                raise ValueError(f"{missing} is selected, but has no target")
        indices = indices[offsets]
        rows = (
            rows[offsets] if isinstance(rows, np.ndarray) else [rows[k] for k in offsets.tolist()]
        )
        return indices, to_matrix(rows, "targets", lambda row: self.describe(indices[row]), dtype)

    def _list_targets(self, targets: Any) -> tuple[Array, Any]:
        if hasattr(targets, "columns"):  # a DataFrame, whose index holds the keys
            return self._find_distinct(targets.index.tolist(), "targets"), targets.to_numpy()
        if hasattr(targets, "items"):
            items = list(targets.items())
            return self._find_distinct([key for key, _ in items], "targets"), [y for _, y in items]
        if not is_sequence(targets) or len(targets) != len(self):
            actual = f"{len(targets):,} rows" if is_sequence(targets) else f"{targets!r:.60}"
            raise ValueError(
                f"{self.prefix}targets must be a dict by {self.element}, or have a row for each of "
                f"the graph's {len(self):,} {self.element}s, got {actual}"
            )
        return np.arange(len(self)), np.asanyarray(targets) if hasattr(
            targets, "dtype"
        ) else targets

    def _find_distinct(self, keys: list[Any], name: str, fix: str = "") -> Array:
        indices = np.array(list(map(self.find_index, keys)), int)
        if (counts := np.bincount(indices, minlength=1)).max() > 1:
            raise ValueError(f"{self.describe(int(counts.argmax()))} is in {name} twice{fix}")
        return indices


class NodeIndexer(ElementIndexer):
    """A node's key is its id, or the Node."""

    element = "node"

    def __len__(self) -> int:
        return self.storage.node_count

    def find_index(self, key: Any) -> int:
        indices = self.storage.node_indices
        id = key if key in indices else getattr(key, "id", key)
        return find_node_index(id, indices, self.prefix)

    def describe(self, index: int) -> str:
        return f"{self.prefix}{self.storage.describe_row(NODES, index)}"


class EdgeIndexer(ElementIndexer):
    """An edge's key is the Edge, or the ids of its endpoints."""

    element = "edge"

    def __len__(self) -> int:
        return len(self.storage.edge_arcs)

    def find_index(self, key: Any) -> int:
        if isinstance(key, Edge) and key.graph.storage is self.storage:
            arcs = [key.index]
        else:
            source, target = read_pair(key, "an edge")
            nodes = NodeIndexer(self.graph, self.prefix)
            arcs = self._arcs_by_endpoints.get(
                (nodes.find_index(source), nodes.find_index(target)), []
            )
            if len(arcs) != 1:
                raise ValueError(
                    f"{self.prefix}the graph has {len(arcs)} edges {source!r} → {target!r}, "
                    "expected one. Name parallel edges by their Edge; use fit_pairs for other pairs"
                )
        return int(np.searchsorted(self.storage.edge_arcs, arcs[0], side="right")) - 1

    def describe(self, index: int) -> str:
        arc = self.storage.edge_arcs[index]
        return f"{self.prefix}{self.storage.describe_row(self.storage.axis, arc)}"

    @cached_property
    def _arcs_by_endpoints(self) -> dict[tuple[int, int], list[int]]:
        arcs: dict[tuple[int, int], list[int]] = {}
        for arc, (source, target) in enumerate(self.storage.arcs[:, :IS_REVERSED].tolist()):
            arcs.setdefault((source, target), []).append(arc)
        return arcs


def read_pair(pair: Any, name: str) -> tuple[Any, Any]:
    """Return the two ids of an Edge, a pair, or a row of `DataFrame.itertuples`."""
    if isinstance(pair, Edge):
        return pair.source.id, pair.target.id
    fields = getattr(pair, "_fields", ())
    if {"source", "target"} <= set(fields):
        return pair.source, pair.target
    if fields[:1] == ("Index",):
        pair = pair[1:]
    if not (is_sequence(pair) and len(pair) == 2):
        raise ValueError(
            f"{name} is {pair!r:.60}, expected two node ids. Pass a list of (u, v); transpose an "
            "edge_index"
        )
    first, second = pair
    return first, second


def concatenate_targets(matrices: list[Array]) -> Array:
    """Concatenate each graph's rows of targets."""
    nonempty = {index: matrix for index, matrix in enumerate(matrices) if len(matrix)}
    first = next(iter(nonempty))
    for index, matrix in nonempty.items():
        if matrix.shape[1] != nonempty[first].shape[1]:
            raise ValueError(
                f"the targets of graph {index} have {matrix.shape[1]} numbers each, but those of "
                f"graph {first} have {nonempty[first].shape[1]}"
            )
    return np.concatenate(list(nonempty.values()))


def _is_mask(entries: list[Any]) -> bool:
    return all(isinstance(entry, bool | np.bool_) for entry in entries)
