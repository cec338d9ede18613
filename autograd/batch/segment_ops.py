"""Tables of rows, and the two ops that move between them: `gather` and `segment_reduce`.

A table is a sequence of Vectors, one for each row of an axis such as "examples", "nodes" or
"edges". Eagerly it has every row. Traced, it has a single row that stands for them all. Code that
uses only `map_rows`, `gather` and `segment_reduce` therefore runs both ways, at any size.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from autograd.batch.collectives import evaluate_rows
from autograd.batch.segment_nodes import trace_gather, trace_row_reduction, trace_segment_reduction
from autograd.batch.tables import Index
from autograd.core import ops
from autograd.core.context import MODE, is_tracing, override_mode
from autograd.core.user_code import call_user_function
from autograd.core.value import Value
from autograd.core.vector import Vector, as_vector
from autograd.functional.math import mean

Rows = Sequence[Vector]
REDUCTIONS = {"sum": ops.total, "mean": ops.total, "max": ops.maximum, "min": ops.minimum}


def axis_scope(axis: str | None) -> AbstractContextManager[None]:
    """Mark the code inside as evaluated for each row of `axis`, with its own random samples.

    >>> from autograd import uniform
    >>> with axis_scope("nodes"):
    ...     noise = uniform()
    """
    mode = MODE.get()
    is_unrolled = mode.trace is not None and axis not in mode.trace.axes  # a small, concrete graph
    return override_mode(axis=mode.axis if is_unrolled else axis)


def map_rows(axis: str, function: Callable[..., Any], *tables: Sequence[Any]) -> list[Any]:
    """`function` of each row of the tables.

    >>> map_rows("nodes", lambda x: x + 5, [Vector([1]), Vector([2])])
    [Vector([6]), Vector([7])]
    """
    with axis_scope(axis):
        return evaluate_rows(axis, functools.partial(call_user_function, function), tables)


def gather(table: Rows, index: Index) -> Rows:
    """Row k of the result is row `index[k]` of the table.

    >>> gather([Vector([1]), Vector([2])], Index([1, 1, 0], "edges", "nodes", 2))
    [Vector([2]), Vector([2]), Vector([1])]
    """
    if index.traced:
        return [trace_gather(as_vector(table[0]), index)]
    return [table[row] for row in index.rows.tolist()]


def segment_reduce(table: Rows, index: Index, reduction: str, width: int) -> Rows:
    """Row k is the "sum", "mean", "max" or "min" of the rows at index k, or zeros.

    >>> segment_reduce([Vector([1]), Vector([2])], Index([1, 1], "edges", "nodes", 2), "sum", 1)
    [Vector([0]), Vector([3])]
    """
    if not index.traced:
        starts, order = index.csr_segments
        segments = np.split(order, starts[1:-1]) if index.count else []
        return [_reduce([table[row] for row in x.tolist()], reduction, width) for x in segments]
    row = as_vector(table[0])
    if reduction == "min":
        return [0.0 - trace_segment_reduction(-row, index, "max")]
    if reduction != "mean":
        return [trace_segment_reduction(row, index, reduction)]
    count = trace_segment_reduction(Vector([1.0]), index, "sum")[0]
    return [trace_segment_reduction(row, index, "sum") / ops.maximum(count, 1.0)]


def sum_over_rows(table: Rows, axis: str, width: int) -> Vector:
    """The sum of all the rows of a table on `axis`.

    >>> sum_over_rows([Vector([1, 2]), Vector([3, 4])], "nodes", 2)
    Vector([4, 6])
    """
    if (trace := MODE.get().trace) is not None and axis in trace.axes:
        return trace_row_reduction(as_vector(table[0]), axis)
    return _reduce(list(table), "sum", width)


def mean_over_rows(column: Sequence[Any]) -> Value:
    """The mean of one number from each row: a batch's loss, say.

    >>> mean_over_rows([Value(1.0), Vector([2.0])]).data
    1.5
    """
    values = list(map(as_scalar, column))
    if is_tracing() and len(values) == 1:
        return trace_row_reduction(as_vector(values[0]), None)[0]
    return mean(values)


def as_scalar(result: Any) -> Value:
    """A row's result, which is a number or a vector of one, as a Value."""
    if len(vector := as_vector(result)) != 1:
        raise ValueError(
            f"expected one number for each row, got {len(vector)}. Sum them, or pick one"
        )
    return vector[0]


def _reduce(rows: list[Vector], reduction: str, width: int) -> Vector:
    if len(rows) < 2:
        return rows[0] if rows else Vector([0.0] * width)
    result: Vector = REDUCTIONS[reduction](*rows)
    return result / float(len(rows)) if reduction == "mean" else result
