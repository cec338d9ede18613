"""The arguments of `map` and `mean` as groups of rows of one shape, and their merged results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.batch.ragged import ShapeGroup, group_rows_by_shape, stack_examples


def group_columns(columns: Sequence[Any]) -> list[ShapeGroup]:
    """Check that `columns` hold equally many rows of numbers, and group those by shape."""
    stacked = [stack_examples(x.toarray() if hasattr(x, "toarray") else x) for x in columns]
    row_counts = [len(x) if isinstance(x, list) or x.ndim else None for x in stacked]
    if len(set(row_counts)) != 1 or None in row_counts:
        raise ValueError(
            f"expected arguments with the same number of rows, got {row_counts}. Let the function "
            "find what is the same for all rows in its closure"
        )
    groups = group_rows_by_shape(*stacked)
    for group in groups:
        for array in group.arrays:
            if array.dtype.kind not in "fiubO":
                raise TypeError(f"expected rows of real numbers, got {array.dtype} data")
    return groups


def merge_group_results(groups: Sequence[ShapeGroup], results: Sequence[Any]) -> Any:
    """One nest of arrays with all rows in their original order, from a nest for each group."""
    first = results[0]
    if len(results) == 1 or all(result is None for result in results):
        return first
    if all(isinstance(result, np.ndarray) for result in results):
        order = np.argsort(np.concatenate([group.rows for group in groups]))
        if len({result.shape[1:] for result in results}) == 1:
            return np.concatenate(results)[order]
        rows = [row for result in results for row in result]
        return [rows[index] for index in order]
    if len({(type(result), *_get_keys(result)) for result in results}) > 1:
        raise ValueError(
            "rows of different shapes have results of different structures. Return vectors, or "
            "the same tuples and dicts of them for every row"
        )
    keys = _get_keys(first)
    children = [merge_group_results(groups, [result[key] for result in results]) for key in keys]
    if isinstance(first, dict):
        return dict(zip(keys, children))
    return getattr(type(first), "_make", type(first))(children)


def _get_keys(nest: Any) -> Sequence[Any]:
    return list(nest) if isinstance(nest, dict) else range(0 if nest is None else len(nest))
