"""The outputs and gradients of each layer's units on a sample of examples."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from autograd import Value, Vector
from autograd.extend import Array, DataError, collect_activation_stats, mean_over_rows
from nn.columns import align_to_model
from nn.diagnostics.report import LayerStatistics
from nn.training.supervised import make_supervised_task
from nn.training.task import Loss, Model

MAX_DERIVATIVES = {"sigmoid": 0.25, "tanh": 1.0}
SATURATION_THRESHOLD = 0.05  # as a fraction of the activation's maximum derivative


class Evaluation(NamedTuple):
    """One eager run of a model: on one example, or on a graph whose nodes are the examples."""

    outputs: list[Any]
    targets: list[Any]
    loss: Value  # summed over `outputs`
    node_outputs: list[Any] | None = None  # of all nodes, with a target or not


@dataclass
class LayerSamples:
    """For each example, an array with a row (output, derivative, gradient) for each unit."""

    depth: int
    name: str
    activation: str
    examples: list[Array] = field(default_factory=list)

    def stack_examples(self) -> Array:
        """Return the outputs, derivatives and gradients, each as examples × units.

        An example whose loss depends on only some of the units is left out.
        """
        unit_count = max(map(len, self.examples))
        return np.array([x for x in self.examples if len(x) == unit_count]).transpose(2, 0, 1)

    def has_identical_units(self) -> bool:
        stacked = self.stack_examples()
        return stacked.shape[2] > 1 and np.allclose(stacked, stacked[:, :, :1], rtol=1e-12, atol=0)

    @np.errstate(all="ignore")
    def summarize(self) -> LayerStatistics:
        _, derivatives, _ = self.stack_examples()
        norms = [math.hypot(*units[:, 2]) for units in self.examples]
        saturated = dead = None
        if self.activation in MAX_DERIVATIVES:
            threshold = SATURATION_THRESHOLD * MAX_DERIVATIVES[self.activation]
            saturated = float(np.mean(derivatives < threshold))
        if self.activation == "relu":
            dead = float(np.mean(~derivatives.any(axis=0)))
        gradient = math.hypot(*norms) / math.sqrt(len(norms))
        unit_count = derivatives.shape[1]
        return LayerStatistics(self.name, self.activation, unit_count, gradient, saturated, dead)


def collect_layer_samples(layers: dict[Any, LayerSamples], evaluation: Evaluation) -> bool:
    """Add the units of `evaluation` to `layers`. Return whether all are finite."""
    rows_by_layer = defaultdict(list)
    outputs = evaluation.node_outputs or evaluation.outputs[0]
    for unit in collect_activation_stats(outputs, evaluation.loss):
        key = unit.depth, unit.layer or f"layer {unit.depth + 1}", unit.activation
        example = unit.vector_id if evaluation.node_outputs else None
        rows_by_layer[key, example].append((unit.output, unit.derivative, unit.gradient))
    for (key, _), rows in rows_by_layer.items():
        layers.setdefault(key, LayerSamples(*key)).examples.append(np.array(rows))
    return all(np.isfinite(rows).all() for rows in rows_by_layer.values())


def evaluate_examples(
    model: Model, X: Any, Y: Any, loss: Loss, max_count: int
) -> Iterator[Evaluation]:
    """Run `model` on a fixed sample of `max_count` examples."""
    task = make_supervised_task(model, loss, align_to_model(model, X), Y, "float64", False)
    rng = np.random.default_rng(0)
    rows = rng.choice(task.example_count, min(max_count, task.example_count), replace=False)
    for row in np.sort(rows):
        try:
            feed = task.make_feed(np.array([row]), rng)
            ((output, target),) = task.map_examples(feed, lambda *pair: pair)
            yield Evaluation([output], [target], mean_over_rows([loss(output, target)]))
        except DataError as error:
            error.axis, error.row = "examples", int(row)
            raise


def compute_constant_loss(output: Array, targets: list[Any], loss: Loss) -> float:
    """Return the mean loss of a model that returns `output` for every input, or NaN if invalid."""

    def to_values(array: Array) -> Any:
        return list(map(to_values, array)) if array.ndim > 1 else Vector(array)

    values = to_values(output) if output.ndim else Value(output.item())
    try:
        return mean_over_rows([loss(values, target) for target in targets]).data
    except (ValueError, ArithmeticError, AssertionError):  # outside the domain of this loss
        return math.nan
