"""Conversion from and to PyTorch Geometric's `Data`, which lists an undirected edge both ways."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.extend import Array, is_sequence
from gnn.io.arrays import GraphArrays, read_arrays


def read_pyg(data: Any, features: Any, directed: bool | None) -> GraphArrays:
    if not hasattr(data, "num_nodes") or hasattr(data, "node_types"):
        raise TypeError(
            f"expected a torch_geometric.data.Data, got {type(data).__name__}. Convert a "
            "HeteroData with to_homogeneous(), and a data set one graph at a time"
        )
    if "adj_t" in data and "edge_index" not in data:
        raise ValueError("data has adj_t but no edge_index; load it without ToSparseTensor")
    if features is None:
        features = ["x"] if "x" in data else []
    names = list(features) if is_sequence(features) else [features]
    x = _join_tensors(data, names, data.num_nodes or 0)
    edge_index = _to_array(data.edge_index) if "edge_index" in data else np.zeros((2, 0), int)
    edge_names = [name for name in ("edge_weight", "edge_attr") if name in data]
    edge_features = _join_tensors(data, edge_names, edge_index.shape[1])
    arrays = read_arrays(x, edge_index, edge_features, True, None, "keep")
    if directed:
        return arrays
    if _is_symmetric(arrays):
        is_kept = arrays.endpoints[:, 0] <= arrays.endpoints[:, 1]
        endpoints, edge_features = arrays.endpoints[is_kept], arrays.edge_features[is_kept]
        return arrays._replace(endpoints=endpoints, edge_features=edge_features, directed=False)
    if directed is None:
        return arrays
    raise ValueError(
        "directed=False needs each edge in both directions with the same features. Pass "
        "directed=True, or apply torch_geometric.transforms.ToUndirected() first"
    )


def write_pyg(features: Any, edge_index: Array, edge_features: Array) -> Any:
    import torch
    from torch_geometric.data import Data

    if isinstance(features, np.ndarray):
        x = torch.tensor(features, dtype=torch.get_default_dtype())
    else:
        entries = features.tocoo()
        indices = torch.tensor(np.stack([entries.row, entries.col]))
        options: Any = {"dtype": torch.get_default_dtype(), "check_invariants": True}
        x = torch.sparse_coo_tensor(indices, entries.data, features.shape, **options)
    data = Data(x=x, edge_index=torch.tensor(edge_index))
    if edge_features.shape[1]:
        data.edge_attr = torch.tensor(edge_features, dtype=x.dtype)
    return data


def _to_array(tensor: Any) -> Any:
    """Return a tensor as a NumPy array, or as a SciPy array if it is sparse."""
    if not hasattr(tensor, "layout"):
        return np.asarray(tensor)
    tensor = tensor.detach().cpu()
    if not (tensor.is_sparse or tensor.is_sparse_csr):
        return tensor.numpy()
    import scipy.sparse

    entries = tensor.to_sparse_coo().coalesce()
    coordinates = tuple(entries.indices().numpy())
    return scipy.sparse.coo_array((entries.values().numpy(), coordinates), tuple(tensor.shape))


def _join_tensors(data: Any, names: list[str], row_count: int) -> Any:
    if missing := [name for name in names if name not in data]:
        raise ValueError(f"data has no attribute {missing[0]!r}; it has {sorted(data.keys())}")
    blocks = [_to_array(data[name]) for name in names]
    if len(blocks) == 1:
        return blocks[0][:, None] if blocks[0].ndim == 1 else blocks[0]
    return np.column_stack([np.zeros((row_count, 0), np.float32), *blocks])


def _is_symmetric(arrays: GraphArrays) -> bool:
    """Return whether reversing every edge gives the same multiset of edges and features."""

    def sort_edges(endpoints: Array) -> Array:
        rows = np.column_stack([endpoints, arrays.edge_features])
        return rows[np.lexsort(rows.T)]

    return np.array_equal(sort_edges(arrays.endpoints), sort_edges(arrays.endpoints[:, ::-1]))
