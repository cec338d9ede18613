"""Group examples of different shapes, so that each group is a rectangular array."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from autograd.batch.sparse_table import is_sparse_matrix
from autograd.core.vector import Array

MAX_SHAPE_GROUPS = 256  # each group is traced and compiled separately


class ShapeGroup(NamedTuple):
    """The rows whose examples have the same shape in every column."""

    rows: Array  # their indices in the input, ascending
    arrays: list[Any]  # for each column, the examples of these rows, stacked


def group_rows_by_shape(*columns: Any, max_groups: float = MAX_SHAPE_GROUPS) -> list[ShapeGroup]:
    """Partition the rows of equally long `columns` by shape, in order of first appearance.

    If every column is rectangular, there is one group, and arrays are not copied.

    >>> [group.rows.tolist() for group in group_rows_by_shape([[1, 2], [3], [4, 5]], [7, 8, 9])]
    [[0, 2], [1]]
    """
    stacked = [stack_examples(column) for column in columns]
    ragged = [column for column in stacked if isinstance(column, list)]
    if not ragged:
        return [ShapeGroup(np.arange(stacked[0].shape[0]), stacked)]
    rows_by_shape = defaultdict(list)
    for row, examples in enumerate(zip(*ragged, strict=True)):
        rows_by_shape[tuple([example.shape for example in examples])].append(row)
    if len(rows_by_shape) > max_groups:
        raise ValueError(
            f"the examples have {len(rows_by_shape):,} different shapes, and each is compiled "
            f"separately; the limit is {max_groups}. Truncate or split them to fewer lengths"
        )
    return [
        ShapeGroup(np.array(rows), [_select_rows(column, rows) for column in stacked])
        for rows in rows_by_shape.values()
    ]


def stack_examples(examples: Any) -> Any:
    """Return `examples` as one array, or as a list of arrays if their shapes differ.

    A SciPy sparse matrix is returned as it is.

    >>> stack_examples([[1, 2], [3, 4]]).shape, stack_examples([[1, 2], [3]])
    ((2, 2), [array([1, 2]), array([3])])
    """
    if is_sparse_matrix(examples):
        return examples
    try:
        array = np.asarray(examples)
    except ValueError:
        return [_convert_example(example, row) for row, example in enumerate(examples)]
    holds_sequences = array.dtype == object and array.ndim == 1 and len(array) and np.ndim(array[0])
    return stack_examples(list(array)) if holds_sequences else array


def _convert_example(example: Any, row: int) -> Array:
    try:
        return np.asarray(example)
    except ValueError:
        raise ValueError(
            f"row {row} holds sequences of different lengths. Examples may differ from each "
            "other in shape, but each one must be rectangular"
        ) from None


def _select_rows(column: Any, rows: list[int]) -> Any:
    return np.array([column[row] for row in rows]) if isinstance(column, list) else column[rows]
