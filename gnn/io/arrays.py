"""The validated arrays into which every input format is converted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from autograd.extend import Array, is_sequence, is_sparse_matrix
from gnn.validation import require_choice, to_matrix
from nn.training.input_validation import validate_sparse_matrix


class GraphArrays(NamedTuple):
    ids: list[Hashable]
    features: Any  # a row for each node: a NumPy array, or a SciPy CSR array
    endpoints: Array  # a row (source index, target index) for each edge
    edge_features: Array
    directed: bool


def read_arrays(
    x: Any,
    edge_index: Any,
    edge_features: Any,
    directed: bool,
    ids: Iterable[Hashable] | None,
    duplicates: str | None,
) -> GraphArrays:
    """Validate the arguments of `Graph.from_arrays`."""
    if not (is_sparse_matrix(x) or is_sequence(x)):
        raise TypeError(f"x must have a row of features for each node, got {x!r:.60}")
    node_count = x.shape[0] if is_sparse_matrix(x) else len(x)
    node_ids = _validate_ids(ids, node_count)
    convert = _to_csr if is_sparse_matrix(x) else to_matrix
    features = convert(x, "x", lambda row: f"node {node_ids[row]!r}", _get_dtype(x))

    if is_sparse_matrix(edge_index):
        if edge_features is not None:
            raise ValueError(
                "edge_features must be None with an adjacency matrix, which holds the features"
            )
        edge_index, edge_features = _read_adjacency(edge_index, node_count)
        duplicates = duplicates or "merge"
    endpoints = _validate_edge_index(edge_index, node_count)

    def describe_edge(row: int) -> str:
        return f"edge {node_ids[endpoints[row, 0]]!r} → {node_ids[endpoints[row, 1]]!r}"

    if edge_features is None:
        edge_features = np.zeros((len(endpoints), 0), _get_dtype(x))
    row_count = edge_features.shape[0] if is_sparse_matrix(edge_features) else len(edge_features)
    if row_count != len(endpoints):
        raise ValueError(
            f"edge_features has {row_count:,} rows, but there are {len(endpoints):,} edges. "
            "Pass one row for each column of edge_index"
        )
    edge_matrix = to_matrix(
        edge_features, "edge_features", describe_edge, _get_dtype(edge_features)
    )
    arrays = GraphArrays(node_ids, features, endpoints, edge_matrix, directed)

    duplicates = duplicates or ("keep" if directed else "error")
    require_choice("duplicates", duplicates, "error", "merge", "keep")
    return arrays if duplicates == "keep" else _merge_duplicates(arrays, duplicates, describe_edge)


def stack_features(matrices: list[Any], element: str) -> Any:
    """Concatenate the feature matrices of several graphs. If one is sparse, so is the result."""
    nonempty = {index: matrix for index, matrix in enumerate(matrices) if matrix.shape[0]}
    first = next(iter(nonempty), 0)
    for index, matrix in nonempty.items():
        if matrix.shape[1] != matrices[first].shape[1]:
            raise ValueError(
                f"graph {index} has {matrix.shape[1]} features for each {element}, but graph "
                f"{first} has {matrices[first].shape[1]}. All graphs need the same number"
            )
    blocks = list(nonempty.values()) or matrices[:1]
    if not any(map(is_sparse_matrix, blocks)):
        return np.concatenate(blocks)
    import scipy.sparse

    return scipy.sparse.vstack(list(map(scipy.sparse.csr_array, blocks)), format="csr")


def _get_dtype(array: Any) -> str:
    return "float32" if str(getattr(array, "dtype", "")).endswith("float32") else "float64"


def _to_csr(matrix: Any, name: str, describe_row: Callable[[int], str], dtype: str) -> Any:
    """Return a validated CSR copy, which later edits of the user's matrix do not change."""
    return validate_sparse_matrix(matrix, name, dtype, describe_row).copy()


def _validate_ids(ids: Any, node_count: int) -> list[Hashable]:
    if ids is None:
        return list(range(node_count))
    node_ids = list(ids.tolist() if hasattr(ids, "tolist") else ids)
    if len(set(node_ids)) < len(node_ids):
        id, count = Counter(node_ids).most_common(1)[0]
        raise ValueError(f"{count} nodes have the id {id!r}; ids must be unique")
    if invalid := [id for id in node_ids if id != id]:
        raise ValueError(f"{invalid[0]!r} cannot be an id, as it does not equal itself")
    if len(node_ids) != node_count:
        raise ValueError(
            f"x has {node_count:,} rows, but there are {len(node_ids):,} ids; pass one for each row"
        )
    return node_ids


def _read_adjacency(adjacency: Any, node_count: int) -> tuple[Array, Array]:
    """Return the edge_index and the weights of the non-zero entries."""
    if adjacency.shape != (node_count, node_count):
        raise ValueError(
            f"the adjacency matrix has shape {adjacency.shape}, expected "
            f"{(node_count, node_count)}: a row and a column for each row of x"
        )
    entries = adjacency.tocoo(copy=True)
    entries.sum_duplicates()
    entries.eliminate_zeros()
    return np.stack([entries.row, entries.col]), entries.data


def _validate_edge_index(edge_index: Any, node_count: int) -> Array:
    """Return a row (source, target) for each edge."""
    index = np.asarray(edge_index)
    if index.size == 0:
        return np.zeros((0, 2), np.int32)
    if index.ndim != 2 or len(index) != 2:
        raise ValueError(
            f"edge_index must be 2 × E, a row of sources and a row of targets, got shape "
            f"{index.shape}. For a list of pairs, pass np.transpose(pairs); for an adjacency "
            "matrix, scipy.sparse.csr_array(matrix)"
        )
    if index.dtype.kind not in "iuf":
        raise TypeError(
            f"edge_index must hold row indices of x, got {index.dtype}. For edges between other "
            "ids, use Graph.from_tables"
        )
    is_valid = (index >= 0) & (index < node_count) & (np.floor(index) == index)
    if not is_valid.all():
        edge = int(is_valid.all(axis=0).argmin())
        raise ValueError(
            f"edge {edge} runs from {index[0, edge]} to {index[1, edge]}, but x has "
            f"{node_count:,} rows, so node indices are the integers from 0 to {node_count - 1}"
        )
    return index.T.astype(np.int32, order="C")


def _merge_duplicates(
    arrays: GraphArrays, duplicates: str, describe_edge: Callable[[int], str]
) -> GraphArrays:
    """Keep the first of the edges with the same endpoints, or raise if `duplicates` is "error"."""
    endpoints = arrays.endpoints if arrays.directed else np.sort(arrays.endpoints, axis=1)
    keys = endpoints[:, 0].astype(np.int64) * len(arrays.ids) + endpoints[:, 1]
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    first, features = first_indices[inverse], arrays.edge_features
    is_duplicate = first != np.arange(len(keys))
    if duplicates == "error" and is_duplicate.any():
        raise ValueError(
            f"the {describe_edge(int(is_duplicate.argmax()))} is listed twice (duplicates in all: "
            f'{is_duplicate.sum():,}). Pass duplicates="merge" for one edge or "keep" for parallel '
            "edges. If the order of the endpoints matters, pass directed=True"
        )
    if (has_conflict := is_duplicate & (features != features[first]).any(axis=1)).any():
        raise ValueError(
            f"the {describe_edge(int(has_conflict.argmax()))} is listed twice with different "
            'features, so merging would lose one. Combine them first, or pass duplicates="keep"'
            + ("" if arrays.directed else " or directed=True")
        )
    return arrays._replace(
        endpoints=arrays.endpoints[~is_duplicate], edge_features=features[~is_duplicate]
    )
