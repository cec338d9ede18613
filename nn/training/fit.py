"""`fit` and `predict`, for data with a row for each example."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

import autograd
from autograd.extend import (
    Array,
    DataError,
    Feed,
    collect_buffer_updates,
    fork_rng,
    is_sparse_matrix,
    map_rows,
)
from nn.columns import (
    align_columns,
    align_to_model,
    get_column_names,
    get_columns,
    record_training_columns,
)
from nn.layers.normalization import BatchNorm
from nn.members import iterate_descendants
from nn.optimizers import Optimizer
from nn.training.evaluation import make_evaluator
from nn.training.history import History
from nn.training.input_validation import resolve_dtype, validate_dataset
from nn.training.loop import train
from nn.training.supervised import (
    call_model,
    group_examples,
    make_supervised_task,
    make_table,
    name_shape_in_errors,
)
from nn.training.task import EXAMPLES, Loss, Model, Task
from nn.training.trace_cache import get_trace_cache

SPARSE_CHUNK_SIZE = 2**24  # rows × columns that `predict` takes from a sparse matrix at a time


def fit(
    model: Model,
    X: Any,
    Y: Any,
    *,
    loss: Loss,
    optimizer: Optimizer,
    epochs: int,
    batch_size: int | None = None,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    metrics: Sequence[str] | Mapping[str, Any] | None = None,
    max_grad_norm: float | None = None,
    lr_schedule: Callable[[int], float] | None = None,
    penalty: Callable[[], Any] | None = None,
    callback: Callable[[History], Any] | None = None,
    dtype: str = "float64",
    compiled: bool = True,
    progress: bool = True,
) -> History:
    """Minimise the mean of `loss(model(x), y)` over the rows of X and Y.

    model          any function of one example; the optimiser determines which Values learn
    batch_size     take a step for each shuffled batch of this size, not one for all the rows
    validation     (X, Y) to evaluate after each epoch, in inference mode
    patience       stop after this many epochs without improvement, and restore the best weights
    metrics        a list of "accuracy" and "mae", or a dict of functions `(output, target)`
    max_grad_norm  scale each step's gradient down to at most this norm
    lr_schedule    `lr_schedule(step)` multiplies every learning rate; `step` counts from 0
    penalty        `penalty()` is added to the loss of each step
    callback       `callback(history)` runs after each epoch
    dtype          "float64" or "float32": the type in which compiled code computes
    compiled       False runs the same code eagerly, where it can print and be debugged

    >>> import nn
    >>> line = nn.Linear(1, 1)
    >>> optimizer = nn.SGD(line.parameters(), lr=0.2)
    >>> history = fit(line, [0, 1, 2], [1, 3, 5], loss=nn.mse, optimizer=optimizer, epochs=200)
    >>> line([10.0])
    Vector([21])
    """
    dtype, recorded_columns = resolve_dtype(dtype, compiled), get_column_names(model).get("X", [])
    if sorted(get_columns(X)) == sorted(recorded_columns):  # training continues on the same table
        X = align_columns(X, recorded_columns, "X")
    task, validation_task = make_supervised_task(model, loss, X, Y, dtype, compiled), None
    if validation is not None:
        if not (isinstance(validation, tuple | list) and len(validation) == 2):
            raise TypeError(f"validation must be a pair (X, Y), not {validation!r:.60}")
        validation_x = align_columns(validation[0], get_columns(X), "the validation X")
        validation_y = align_columns(validation[1], get_columns(Y), "the validation Y")
        validation_task = make_supervised_task(
            model, loss, validation_x, validation_y, dtype, compiled, "the validation "
        )
    _check_single_example_batch(model, task, batch_size)
    record_training_columns(model, X)
    return train(
        task,
        optimizer=optimizer,
        epochs=epochs,
        batch_size=batch_size,
        validation=validation_task,
        patience=patience,
        metrics=metrics,
        max_grad_norm=max_grad_norm,
        lr_schedule=lr_schedule,
        penalty=penalty,
        callback=callback,
        dtype=dtype,
        compiled=compiled,
        progress=progress,
    )


def predict(model: Model, X: Any, *, dtype: str = "float64", compiled: bool = True) -> Any:
    """Return `model(x)` for each row of X, in inference mode, as one array.

    If the outputs differ in shape, the result is a list of arrays.

    >>> predict(lambda x: x[0] * x[1], [[1, 2], [3, 4]])
    array([ 2., 12.])
    >>> predict(lambda x: 2 * x, [[1, 2], [3]])
    [array([2., 4.]), array([6.])]
    """
    dtype = resolve_dtype(dtype, compiled)
    X = align_to_model(model, X)
    groups = group_examples(compiled, validate_dataset(X, "X", dtype))
    if len(groups) == 1:
        return _predict_group(model, groups[0].rows, groups[0].arrays[0], dtype, compiled)
    outputs: dict[int, Array] = {}
    for rows, (inputs,) in groups:
        with name_shape_in_errors(rows, inputs):
            outputs.update(zip(rows.tolist(), _predict_group(model, rows, inputs, dtype, compiled)))
    ordered = [outputs[row] for row in range(len(outputs))]
    return np.array(ordered) if len({output.shape for output in ordered}) == 1 else ordered


def _predict_group(model: Model, rows: Array, inputs: Any, dtype: str, compiled: bool) -> Array:
    """Predict for `inputs` of one shape. `rows` are their indices in X, for error messages."""
    # A cached closure must not keep `inputs` alive.
    shape, is_sparse = inputs.shape[1:], is_sparse_matrix(inputs)

    def compute_outputs(feed: Feed) -> list[Any]:
        return map_rows(EXAMPLES, lambda x: call_model(model, x, shape), feed["x"])

    cache, key = get_trace_cache(model) if compiled else None, (shape, dtype, is_sparse)
    cached_evaluate = cache and cache.get_function(key)
    evaluate = cached_evaluate or make_evaluator(compute_outputs, EXAMPLES, dtype, compiled)
    chunk_rows = SPARSE_CHUNK_SIZE // inputs.shape[1] if is_sparse else len(rows)
    outputs, chunk_rows = [], max(1, chunk_rows)
    for start in range(0, max(1, len(rows)), chunk_rows):
        try:
            outputs.append(
                evaluate({"x": make_table(inputs[start : start + chunk_rows], EXAMPLES)})
            )
        except DataError as error:
            if error.axis == EXAMPLES and error.row is not None:
                error.row = int(rows[start + error.row])
            raise
    if cache and not cached_evaluate:
        cache.store_function(key, evaluate)
    return outputs[0] if len(outputs) == 1 else np.concatenate(outputs)


def _check_single_example_batch(model: Model, task: Task, batch_size: Any) -> None:
    """If an epoch ends with one example, and BatchNorm cannot take that, raise before training."""
    if not (isinstance(batch_size, Integral) and 0 < int(batch_size) < task.example_count):
        return
    has_batch_norm = any(isinstance(x, BatchNorm) for _, x in iterate_descendants(model))
    if has_batch_norm and task.example_count % int(batch_size) == 1:
        feed = task.make_feed(np.zeros(1, int), np.random.default_rng(0))
        with autograd.no_grad(), fork_rng(0), collect_buffer_updates():
            task.map_examples(feed, lambda output, target: None)
