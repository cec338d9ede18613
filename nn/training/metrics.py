"""Metrics of one example. `fit` reports their mean over each epoch."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import autograd
from autograd import Value, Vector, equal, where
from autograd.extend import as_vector
from nn import losses
from nn.training.task import Loss

# For each binary loss, the output above which the prediction is the positive class.
DECISION_THRESHOLDS: dict[Any, float] = {
    losses.binary_cross_entropy: 0.5,
    losses.binary_cross_entropy_with_logits: 0.0,
    losses.hinge: 0.0,
}


def compute_accuracy(output: Any, target: Any) -> Any:
    """Return 1 if the first largest output is at the target's class, otherwise 0.

    >>> compute_accuracy([0.1, 2.0, 2.0], 1), compute_accuracy([0.1, 2.0], [1, 0])
    (True, False)
    """
    if len(output := as_vector(output)) == 1:
        raise ValueError(
            'the metric "accuracy" has no threshold for a single output under this loss. Pass a '
            'function, as in metrics={"accuracy": lambda o, t: (o[0] > 0.5) == (t > 0.5)}'
        )
    outputs, targets = losses.validate_classes(output, target, "a function as the metric")
    return equal(_find_argmax(outputs), targets[0] if len(targets) == 1 else _find_argmax(targets))


def compute_binary_accuracy(output: Any, target: Any, threshold: float) -> Value:
    """Return the fraction of outputs that exceed `threshold` exactly if their target exceeds 0.5.

    >>> compute_binary_accuracy([2.0, 2.0], [1, 0], threshold=0.0).data
    0.5
    """
    outputs, targets = losses.pair_vectors(output, target)
    return autograd.mean(equal(outputs > threshold, targets > 0.5))


def compute_mae(output: Any, target: Any) -> Value:
    """Σ |oᵢ − tᵢ| / n.

    >>> compute_mae([1.0, 2.0], [1.0, 4.0]).data
    1.0
    """
    outputs, targets = losses.pair_vectors(output, target)
    return autograd.mean(abs(outputs - targets))


def resolve_metrics(metrics: Any, loss: Loss) -> dict[str, Loss]:
    """Convert the `metrics` argument of `fit` to functions by name."""
    threshold = DECISION_THRESHOLDS.get(loss) if isinstance(loss, Hashable) else None
    built_in: dict[str, Loss] = {"accuracy": compute_accuracy, "mae": compute_mae}
    if threshold is not None:
        built_in["accuracy"] = partial(compute_binary_accuracy, threshold=threshold)
    if metrics is None:
        return {}
    if not isinstance(metrics, Mapping | list | tuple):
        raise TypeError(
            f'metrics must be a list such as ["accuracy"], or a dict of functions, '
            f"not {metrics!r:.60}"
        )
    functions = {}
    for name, metric in metrics.items() if isinstance(metrics, Mapping) else zip(metrics, metrics):
        function = built_in.get(metric) if isinstance(metric, str) else metric
        if not (isinstance(name, str) and callable(function)):
            raise ValueError(
                f"{metric!r:.60} is not a metric. Pass a list of the names {list(built_in)}, or a "
                "dict of names and functions (output, target)"
            )
        functions[name] = function
    return functions


def _find_argmax(vector: Vector) -> Any:
    indices = Vector(range(len(vector)))
    return autograd.minimum(where(vector >= autograd.maximum(vector), indices, len(vector)))
