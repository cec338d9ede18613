"""The tasks of `fit`: inputs and targets with a row for each example."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

import autograd
from autograd import Value, Vector
from autograd.extend import (
    Array,
    DataError,
    Feed,
    Index,
    SparseTable,
    Table,
    as_scalar,
    call_user_function,
    gather,
    group_rows_by_shape,
    is_sparse_matrix,
    map_rows,
    reshape_vector,
    sum_over_rows,
)
from nn.training.input_validation import validate_dataset
from nn.training.task import EXAMPLES, Loss, Model, Task, combine_functions


class SupervisedTask(Task):
    """Examples of one shape, each with its target. `inputs` and `targets` may be sparse.

    The feed's keys and axes include `axis`, so that several of these tasks can share one feed.
    """

    _unguarded_attributes = ("inputs", "targets", "all_tables", "source_tables")

    def __init__(
        self, model: Model, loss: Loss, inputs: Any, targets: Any, axis: str = EXAMPLES
    ) -> None:
        self.model, self.loss, self.inputs, self.targets = model, loss, inputs, targets
        self.axis, self.example_count = axis, inputs.shape[0]
        self.is_sliceable = not (is_sparse_matrix(inputs) or is_sparse_matrix(targets))
        self.source_axis = f"all {axis}"  # the axis from which a batch is gathered
        self.all_tables = self._make_tables(inputs, targets, axis)
        self.source_tables = self._make_tables(inputs, targets, self.source_axis)

    def make_feed(self, rows: Array | None, rng: np.random.Generator) -> Feed:
        if rows is None:
            return self.all_tables
        if not self.is_sliceable:  # a gather would make sparse rows dense
            return self._make_tables(self.inputs[rows], self.targets[rows], self.axis)
        index = Index(rows, self.axis, self.source_axis, self.example_count)
        return self.source_tables | {f"batch of {self.axis}": index}

    def map_examples(self, feed: Feed, function: Loss) -> Sequence[Any]:
        tables = [feed[f"{name} of {self.axis}"] for name in ("x", "y")]
        if (index_name := f"batch of {self.axis}") in feed:
            tables = [gather(table, feed[index_name]) for table in tables]

        def call(x: Vector, y: Vector) -> Any:
            output = call_model(self.model, x, self.inputs.shape[1:])
            return function(output, reshape_vector(y, self.targets.shape[1:]))

        return map_rows(self.axis, call, *tables)

    def _make_tables(self, inputs: Any, targets: Any, axis: str) -> dict[str, Table | Index]:
        tables = {"x": make_table(inputs, axis), "y": make_table(targets, axis)}
        return {f"{name} of {self.axis}": table for name, table in tables.items()}


class RaggedTask(Task):
    """Examples of several shapes. Each shape has its own axis and its own trace of the model.

    A batch is a uniform sample of all examples, and one step runs all the shapes in it.
    """

    _unguarded_attributes = ("original_rows", "group_indices", "group_offsets")

    def __init__(self, model: Model, loss: Loss, groups: Sequence[Any]) -> None:
        self.loss, self.original_rows = loss, [rows for rows, _ in groups]
        self.groups = [
            SupervisedTask(model, loss, x, y, f"{EXAMPLES} of shapes {x.shape[1:]}, {y.shape[1:]}")
            for _, (x, y) in groups
        ]
        self.example_count = sum(group.example_count for group in self.groups)
        self.is_sliceable_by_epoch = all(group.is_sliceable for group in self.groups)
        # For each example, its group and its row in that group.
        self.group_indices, self.group_offsets = np.empty((2, self.example_count), int)
        for index, rows in enumerate(self.original_rows):
            self.group_indices[rows], self.group_offsets[rows] = index, np.arange(len(rows))

    def make_feed(self, rows: Array | None, rng: np.random.Generator) -> Feed:
        feed: dict[str, Any] = {}
        for index, group in enumerate(self.groups):
            selected = None if rows is None else rows[self.group_indices[rows] == index]
            feed |= group.make_feed(None if rows is None else self.group_offsets[selected], rng)
        return feed

    def compute_slice_sizes(self, rows: Array, batch_sizes: Array) -> dict[str, Array]:
        counts = np.zeros((len(self.groups), len(batch_sizes)), int)
        steps = np.repeat(np.arange(len(batch_sizes)), batch_sizes)
        np.add.at(counts, (self.group_indices[rows], steps), 1)
        return {group.axis: sizes for group, sizes in zip(self.groups, counts)}

    def map_examples(self, feed: Feed, function: Loss) -> Sequence[Any]:
        """Return the results group by group. In a trace they do not lie on one axis."""
        return [row for rows in self._map_groups(feed, function) for row in rows]

    def compute_means(self, feed: Feed, functions: Sequence[Loss]) -> list[Value]:
        group_sums = [
            sum_over_rows(
                [Vector([1.0, *map(as_scalar, x)]) for x in rows], group.axis, 1 + len(functions)
            )
            for group, rows in zip(
                self.groups, self._map_groups(feed, combine_functions(functions))
            )
            if rows
        ]
        count, *totals = map(autograd.sum, zip(*group_sums))
        return [total / count for total in totals]

    def annotate_error(self, error: DataError, feed: Feed) -> None:
        for group, rows in zip(self.groups, self.original_rows):
            if error.axis == group.axis and error.row is not None:
                error.axis, error.row = EXAMPLES, int(rows[error.row])

    def _map_groups(self, feed: Feed, function: Loss) -> list[Sequence[Any]]:
        def map_group(group: SupervisedTask, rows: Array) -> Sequence[Any]:
            with name_shape_in_errors(rows, group.inputs):
                return group.map_examples(feed, function)

        # One enclosing `map_rows` makes the groups one batch for layers such as BatchNorm.
        return map_rows("shapes", map_group, self.groups, self.original_rows)


def make_supervised_task(
    model: Model, loss: Loss, X: Any, Y: Any, dtype: str, compiled: bool, prefix: str = ""
) -> Task:
    """Validate X and Y, and return their task. Errors put `prefix` before those two names."""
    inputs, targets = (
        validate_dataset(X, f"{prefix}X", dtype),
        validate_dataset(Y, f"{prefix}Y", dtype),
    )
    input_count, target_count = (
        len(x) if isinstance(x, list) else x.shape[0] for x in (inputs, targets)
    )
    if input_count != target_count or not input_count:
        raise ValueError(
            f"{prefix}X has {input_count:,} rows and {prefix}Y has {target_count:,}. Pass one "
            "target for each example, and at least one example"
        )
    if not isinstance(targets, list) and targets.shape[1:] == (1,):
        targets = (targets.toarray() if is_sparse_matrix(targets) else targets)[:, 0]
    groups = group_examples(compiled, inputs, targets)
    return (
        RaggedTask(model, loss, groups)
        if groups[1:]
        else SupervisedTask(model, loss, inputs, targets)
    )


def group_examples(compiled: bool, *columns: Any) -> list[Any]:
    """Group rows by shape. Only compiled code limits the number of groups."""
    return group_rows_by_shape(*columns, **({} if compiled else {"max_groups": math.inf}))


def make_table(array: Any, axis: str) -> Table:
    """Return a Table with each example of `array` flattened into one row."""
    if is_sparse_matrix(array):
        return SparseTable(array, axis)
    return Table(array.reshape(len(array), math.prod(array.shape[1:])), axis)


def call_model(model: Model, row: Vector, shape: tuple[int, ...]) -> Any:
    """Call `model` on a table's `row`, restored to the example's `shape`."""
    try:
        return call_user_function(model, reshape_vector(row, shape))
    except ValueError as error:
        if not isinstance(error, DataError) and not shape:
            error.add_note("X is flat, so each number is an example. For one example, pass [x]")
        elif not isinstance(error, DataError) and len(shape) > 1:
            error.add_note(f"Each example of X has shape {shape}; nn.Flatten() makes it a vector")
        raise


@contextmanager
def name_shape_in_errors(rows: Array, inputs: Any) -> Iterator[None]:
    """Tell which examples were running if the model rejects their shape."""
    try:
        yield
    except (ValueError, IndexError) as error:
        if not isinstance(error, DataError):
            error.add_note(
                f"The examples differ in shape, and row {rows[0]} of X has shape {inputs.shape[1:]}"
            )
        raise
