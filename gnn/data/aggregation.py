"""The aggregations of messages and readouts, as segment reductions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograd import Vector, where
from autograd.extend import Index, Rows, gather, map_rows, segment_reduce
from gnn.validation import require_choice

Aggregation = str | Sequence[str]
REDUCTIONS = ("sum", "mean", "max", "min", "std")


def list_reductions(aggregation: Any) -> list[str]:
    """Validate one reduction's name or a list of them, and return them as a list."""
    is_list = isinstance(aggregation, list | tuple) and len(aggregation) > 0
    reductions = list(aggregation) if is_list else [aggregation]
    for reduction in reductions:
        require_choice("aggregate", reduction, *REDUCTIONS)
    return reductions


def reduce_rows(rows: Rows, index: Index, reduction: str, width: int) -> Rows:
    """Reduce the rows that share an entry of `index`. An empty segment gives zeros."""
    if reduction != "std":
        return segment_reduce(rows, index, reduction, width)
    # Two passes, since mean(x²) − mean(x)² cancels when the mean is large.
    means = gather(segment_reduce(rows, index, "mean", width), index)
    squares = map_rows(index.axis, lambda row, mean: (row - mean) ** 2, rows, means)
    return map_rows(index.into, _compute_deviation, segment_reduce(squares, index, "mean", width))


def concatenate_rows(axis: str, tables: Sequence[Rows]) -> Rows:
    if len(tables) == 1:
        return tables[0]
    return map_rows(axis, lambda *rows: Vector.concatenate(rows), *tables)


def _compute_deviation(variance: Vector) -> Any:
    """√variance, with the gradient 0 at 0, which every segment of one row reaches."""
    is_zero = variance <= 0.0
    return where(is_zero, 0.0, where(is_zero, 1.0, variance).sqrt())
