"""`Task`: a set of examples with a loss, and its division into batches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd import Value
from autograd.extend import Array, DataError, Feed, call_user_function, mean_over_rows

EXAMPLES = "examples"

Model = Callable[[Any], Any]
Loss = Callable[[Any, Any], Any]


class Task(ABC):
    """Examples and their loss: rows of a table, labelled nodes, whole graphs or node pairs.

    The docstring of `train` has a complete subclass.
    """

    axis = EXAMPLES  # the axis along which `map_examples` returns its results
    example_count: int
    loss: Loss
    resamples_each_epoch = False  # whether the feed of all examples differs between epochs
    # Whether a slice of a feed's examples equals the feed of that slice. Compiled code then takes
    # many batches from one feed without returning to Python.
    is_sliceable = False
    # Likewise for examples of different sizes, such as graphs. The largest slice of a feed sets
    # the order of native sums, so each epoch gets its own feed, to keep results reproducible.
    is_sliceable_by_epoch = False

    @abstractmethod
    def make_feed(self, rows: Array | None, rng: np.random.Generator) -> Feed:
        """Return the data of the examples at the indices `rows`, or of all examples if None."""

    @abstractmethod
    def map_examples(self, feed: Feed, function: Loss) -> Sequence[Any]:
        """Return `function(output, target)` for each example of a concrete or traced feed."""

    def compute_means(self, feed: Feed, functions: Sequence[Loss]) -> list[Value]:
        """Return the mean of each `function(output, target)` over the examples of `feed`."""
        rows = self.map_examples(feed, combine_functions(functions))
        return [mean_over_rows([row[k] for row in rows]) for k in range(len(functions))]

    def compute_slice_sizes(self, rows: Array, batch_sizes: Array) -> dict[str, Array]:
        """For each sliced axis of `make_feed(rows)`, return its row count in each batch."""
        return {self.axis: batch_sizes}

    def count_targets(self, batches: BatchGroup) -> Array:
        """Return each step's weight in the epoch's mean loss: the number of terms in its mean."""
        return batches.sizes

    def annotate_error(self, error: DataError, feed: Feed) -> None:  # noqa: B027 (optional hook)
        """Make an error about a row of the feed of all examples name that row as users do."""


def combine_functions(functions: Sequence[Loss]) -> Loss:
    """Return a function of `(output, target)` that lists the results of all `functions`."""

    def call_all(output: Any, target: Any) -> list[Any]:
        return [call_user_function(function, output, target) for function in functions]

    return call_all


class BatchGroup(NamedTuple):
    """Consecutive steps that read one feed."""

    feed: Feed
    sizes: Array  # the number of examples in each step
    rows: Array | None  # the examples of all these steps in order; None if each step has them all
    slice_sizes: dict[str, Array] | None = None  # None if every step reads the whole feed


def iterate_batches(
    task: Task, batch_size: int, epochs: int, rng: np.random.Generator, allow_slicing: bool
) -> Iterator[BatchGroup]:
    """Yield the steps of `epochs` epochs. Examples are shuffled unless one batch holds them all."""
    count = task.example_count
    if batch_size >= count:
        group_count, step_count = (epochs, 1) if task.resamples_each_epoch else (1, epochs)
        for _ in range(group_count):
            yield BatchGroup(task.make_feed(None, rng), np.full(step_count, count), None)
    elif allow_slicing and task.is_sliceable:
        rows = np.concatenate([rng.permutation(count) for _ in range(epochs)])
        sizes = np.tile(np.minimum(batch_size, np.arange(count, 0, -batch_size)), epochs)
        yield BatchGroup(
            task.make_feed(rows, rng), sizes, rows, task.compute_slice_sizes(rows, sizes)
        )
    elif allow_slicing and task.is_sliceable_by_epoch:
        sizes = np.minimum(batch_size, np.arange(count, 0, -batch_size))
        for _ in range(epochs):
            rows = rng.permutation(count)
            yield BatchGroup(
                task.make_feed(rows, rng), sizes, rows, task.compute_slice_sizes(rows, sizes)
            )
    else:
        for _ in range(epochs):
            for rows in np.split(rng.permutation(count), range(batch_size, count, batch_size)):
                yield BatchGroup(task.make_feed(rows, rng), np.array([len(rows)]), rows)
