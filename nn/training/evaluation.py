"""Run a model in inference mode, eagerly or compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import autograd
from autograd.extend import Array, DataError, Feed, compile_rows, flatten_with_shape, inference
from nn.training.task import Task


def make_evaluator(
    function: Callable[[Feed], Any], axis: str | None, dtype: str, compiled: bool
) -> Callable[[Feed], Array]:
    """Wrap `function` to run in inference mode and return an array.

    `function(feed)` returns a Value or a vector for each row of `axis`; if `axis` is None, one.

    >>> from autograd.extend import Table
    >>> table = Table([[1.0, 2.0]], "rows")
    >>> make_evaluator(lambda feed: feed["x"], "rows", "float64", compiled=False)({"x": table})
    array([[1., 2.]])
    """
    compiled_function = compile_rows(function, axis, dtype)

    def evaluate(feed: Feed) -> Array:
        with inference():
            if compiled:
                return compiled_function(feed)
            with autograd.no_grad():
                result = function(feed)
        return _to_array(result) if axis is None else np.array([_to_array(row) for row in result])

    return evaluate


def evaluate_task(task: Task, function: Callable[[Feed], Any], dtype: str, compiled: bool) -> Array:
    """Evaluate `function` on the feed of all examples of `task`. Return a row for each."""
    feed = task.make_feed(None, np.random.default_rng(0))
    try:
        return make_evaluator(function, task.axis, dtype, compiled)(feed)
    except DataError as error:
        task.annotate_error(error, feed)
        raise


def _to_array(result: Any) -> Array:
    values, shape = flatten_with_shape(result)
    return np.array(values.data).reshape(shape)
