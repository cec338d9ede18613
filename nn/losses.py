"""Losses of one example. Each takes `(output, target)` and returns a Value."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import autograd
from autograd import Value, Vector, equal, logical_not, require, where
from autograd.extend import as_vector, flatten_with_shape, require_index
from nn.activations import log_softmax, subtract_max

MIN_LOG = -100.0  # where PyTorch clamps the logarithms of binary cross-entropy
MIN_DIVISOR = 1e-37  # below this, the derivative 1/p of ln p would overflow in float32
SUM_TOLERANCE = 0.02  # how far from 1 a distribution may sum, since people write 0.33 for a third


def mse(output: Any, target: Any) -> Value:
    """Σ (oᵢ − tᵢ)² / n.

    >>> mse([1.0, 2.0], [1.0, 4.0]).data
    2.0
    """
    outputs, targets = pair_vectors(output, target)
    errors = outputs - targets
    return autograd.mean(errors * errors)


def half_mse(output: Any, target: Any) -> Value:
    """Σ (oᵢ − tᵢ)² / 2n, whose gradient is the plain error over n.

    >>> half_mse([1.0, 2.0], [1.0, 4.0]).data
    1.0
    """
    return mse(output, target) * 0.5


def cross_entropy(
    output: Any, target: Any, weight: Any = None, ignore_index: int | None = None
) -> Value:
    """−Σ weightᵢ tᵢ ln softmax(o)ᵢ of logits, against a class index or a distribution.

    `weight` has a number for each class. The loss is 0 if the target is `ignore_index`.

    >>> round(cross_entropy([0.0, 0.0], 1).data, 4)
    0.6931
    >>> round(cross_entropy([0.0, 0.0], 1, weight=[1, 10]).data, 4)
    6.9315
    """
    if ignore_index is not None:
        if not isinstance(ignore_index, Integral) or len(targets := as_vector(target)) != 1:
            raise ValueError(
                f"ignore_index must be an integer, and the target a class index, but they are "
                f"{ignore_index!r:.40} and {target!r:.60}"
            )
        is_ignored = equal(targets[0], float(ignore_index))
        loss = cross_entropy(output, where(is_ignored, 0.0, targets[0]), weight)
        masked_loss: Value = where(is_ignored, 0.0, loss)
        return masked_loss
    logits, targets = validate_classes(output, target, "binary_cross_entropy_with_logits")
    weights = None if weight is None else _validate_class_weights(weight, len(logits))
    if len(targets) > 1:
        coefficients = targets if weights is None else targets * weights
        return autograd.sum(_multiply_masked(coefficients, -log_softmax(logits)))
    shifted = subtract_max(logits)
    selected: Value = autograd.take(shifted, targets[0])
    loss = autograd.sum(shifted.exp()).log() - selected
    return loss if weights is None else loss * autograd.take(weights, targets[0])


def categorical_cross_entropy(output: Any, target: Any) -> Value:
    """−Σ tᵢ ln oᵢ of probabilities, against a class index or a distribution.

    >>> round(categorical_cross_entropy([0.5, 0.5, 0.0], [1, 0, 0]).data, 4)
    0.6931
    """
    probabilities, targets = validate_classes(output, target, "binary_cross_entropy")
    _require_probabilities(probabilities, "the output", "for logits use cross_entropy")
    if len(targets) > 1:
        return autograd.sum(_multiply_masked(targets, -probabilities.log()))
    selected: Value = autograd.take(probabilities, targets[0])
    return 0.0 - selected.log()


def binary_cross_entropy(output: Any, target: Any) -> Value:
    """The mean of −t ln o − (1 − t) ln(1 − o) of probabilities. Each logarithm is clamped at −100.

    >>> binary_cross_entropy(0.0, 1).data
    100.0
    """
    outputs, targets = _pair_binary(output, target)
    _require_probabilities(outputs, "the output", "for logits use binary_cross_entropy_with_logits")
    log_positive = autograd.maximum(outputs.log(), MIN_LOG)
    log_positive = where(outputs < MIN_DIVISOR, log_positive.detach(), log_positive)
    log_negative = autograd.maximum((-outputs).log1p(), MIN_LOG)
    return autograd.mean((targets - 1.0) * log_negative - targets * log_positive)


def binary_cross_entropy_with_logits(output: Any, target: Any) -> Value:
    """The mean of t·softplus(−o) + (1 − t)·softplus(o): the above of sigmoid(o), but exact.

    >>> binary_cross_entropy_with_logits(-1000.0, 1).data
    1000.0
    """
    logits, targets = _pair_binary(output, target)
    return autograd.mean(
        _multiply_masked(targets, (-logits).softplus())
        + _multiply_masked(1.0 - targets, logits.softplus())
    )


def hinge(output: Any, target: Any) -> Value:
    """The mean of max(0, 1 − t·o), for labels t of −1 and +1.

    >>> hinge(0.25, -1).data
    1.25
    """
    outputs, labels = pair_vectors(output, target)
    for label in labels:
        message = "a hinge label is −1 or +1, not {:g}; turn labels 0 and 1 into 2 * y - 1"
        require(equal(abs(label), 1.0), label, message)
    return autograd.mean((1.0 - labels * outputs).relu())


def pair_vectors(output: Any, target: Any) -> tuple[Vector, Vector]:
    """Flatten both, and raise ValueError unless their shapes differ only by axes of size 1."""
    (outputs, output_shape), (targets, target_shape) = map(flatten_with_shape, (output, target))
    shapes = [[size for size in shape if size != 1] for shape in (output_shape, target_shape)]
    if shapes[0] != shapes[1] and max(map(len, shapes)) > 1:
        raise ValueError(
            f"the output has shape {output_shape}, but the target has {target_shape}. Reshape one"
        )
    if len(outputs) != len(targets):
        raise ValueError(
            f"the output has {len(outputs)} numbers, but the target has {len(targets)}. Make the "
            "last layer as wide as the target, or for a class index use cross_entropy"
        )
    return outputs, targets


def _pair_binary(output: Any, target: Any) -> tuple[Vector, Vector]:
    outputs, targets = pair_vectors(output, target)
    _require_probabilities(targets, "the target", "use the labels 0 and 1")
    return outputs, targets


def validate_classes(output: Any, target: Any, binary_loss: str) -> tuple[Vector, Vector]:
    """Return an output for each class, and either one valid class index or a distribution."""
    outputs, targets = as_vector(output), as_vector(target)
    count = len(outputs)
    if count < 2:
        raise ValueError(
            f"this loss needs an output for each class, but got {count}. Widen the last layer, "
            f"or for one binary output use {binary_loss}"
        )
    if len(targets) == 1:
        require_index(targets[0], count, f"class {{:g}} is not one of the {count} classes")
    elif len(targets) == count:
        advice = "pass a class index, or probabilities that sum to 1"
        _require_probabilities(targets, "the target", advice)
        total = autograd.sum(targets)
        require(abs(total - 1.0) < SUM_TOLERANCE, total, f"the target sums to {{:g}}; {advice}")
    else:
        raise ValueError(
            f"the output has {count} classes, but the target has {len(targets)} numbers. Pass one "
            f"class index, or {count} probabilities"
        )
    return outputs, targets


def _validate_class_weights(weight: Any, class_count: int) -> Vector:
    if isinstance(weight, Mapping) or len(weights := as_vector(weight)) != class_count:
        raise ValueError(
            f"weight must be a list with a number for each of the {class_count} classes, not "
            f"{weight!r:.60}"
        )
    smallest = autograd.minimum(weights)
    require(smallest >= 0.0, smallest, "weight must hold numbers >= 0, but holds {:g}")
    return weights


def _require_probabilities(vector: Vector, subject: str, advice: str) -> None:
    message = f"{subject} holds {{:g}}, which is not between 0 and 1; {advice}"
    for number in vector:  # a NaN passes, so that training can name the op that produced it
        require(logical_not((number < 0.0) | (number > 1.0)), number, message)


def _multiply_masked(weights: Vector, costs: Vector) -> Vector:
    """weights × costs, where 0 × ∞ is 0: a class of probability 0 adds no cost."""
    is_zero_times_inf = equal(weights, 0.0) & equal(costs, math.inf)
    masked_costs: Vector = where(is_zero_times_inf, 0.0, costs)
    return weights * masked_costs
