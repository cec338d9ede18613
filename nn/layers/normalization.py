"""Normalisation layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import autograd
from autograd import ParameterArray, Vector
from autograd.extend import (
    Buffer,
    ValueArray,
    as_vector,
    flatten_with_shape,
    reduce_over_batch,
    sum_over_rows,
)
from nn.layers.common import as_input_vector, check_range, check_sizes, get_layer_name
from nn.members import Shape
from nn.module import Module


class LayerNorm(Module):
    """weight · (x − μ) / √(σ² + eps) + bias, with the mean and the variance of x's own n numbers.

    >>> LayerNorm(2)([10.0, 30.0])
    Vector([-1, 1])
    """

    def __init__(self, n: int, eps: float = 1e-5) -> None:
        check_sizes(n=n)
        self.weight, self.bias = ParameterArray(np.ones(n)), ParameterArray(np.zeros(n))
        self.eps = eps

    def forward(self, x: Any) -> Vector:
        vector = as_input_vector(self, x, len(self.weight))
        deviations = vector - autograd.mean(vector)
        variance = autograd.mean(deviations * deviations)
        return deviations / (variance + self.eps).sqrt() * self.weight + self.bias


class RMSNorm(Module):
    """weight · x / √(mean(x²) + eps). The default `eps` is PyTorch's for float64.

    >>> RMSNorm(2)([3.0, -3.0])
    Vector([1, -1])
    """

    def __init__(self, n: int, eps: float = 2.0**-52) -> None:
        check_sizes(n=n)
        check_range(math.inf, eps=eps)
        self.weight, self.eps = ParameterArray(np.ones(n)), eps

    def forward(self, x: Any) -> Vector:
        vector = as_input_vector(self, x, len(self.weight))
        return vector / (autograd.mean(vector * vector) + self.eps).sqrt() * self.weight


class BatchNorm(Module):
    """weight · (x − μ) / √(σ² + eps) + bias, for each of the n channels on x's first axis.

    In training mode, μ and σ² are taken over the batch and over x's other axes, and the running
    statistics move towards them by `momentum`. In inference mode, the running ones are used.

    >>> BatchNorm(2).eval()([3.0, -3.0])
    Vector([3, -3])
    """

    def __init__(self, n: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        check_sizes(n=n)
        check_range(math.inf, eps=eps)
        check_range(1.0, momentum=momentum)
        self.weight, self.bias = ParameterArray(np.ones(n)), ParameterArray(np.zeros(n))
        self.running_mean, self.running_var = Buffer(np.zeros(n)), Buffer(np.ones(n))
        self.num_batches_tracked = Buffer([0.0])
        self.eps, self.momentum = eps, momentum

    def forward(self, x: Any) -> Any:
        elements, shape = flatten_with_shape(x)
        if (shape or (1,))[0] != len(self.weight):
            raise ValueError(
                f"{get_layer_name(self)} takes {len(self.weight)} channels on the first axis, but "
                f"got one example of shape {shape}"
            )
        channels = ValueArray(elements, (len(self.weight), len(elements) // len(self.weight)))
        mean, variance = as_vector(self.running_mean), as_vector(self.running_var)
        if self.training:
            name = get_layer_name(self)
            mean, variance = reduce_over_batch(name, self._compute_statistics, channels)
        scale = self.weight / (variance + self.eps).sqrt()
        output = (channels - mean[:, None]) * scale[:, None] + as_vector(self.bias)[:, None]
        return output.reshape(shape)

    def saved_as(self, key: str, shape: Shape) -> tuple[str, Shape]:
        return key, () if key == "num_batches_tracked" else shape

    def _compute_statistics(self, batch: Sequence[Any], axis: str) -> tuple[Vector, Vector]:
        n = len(self.weight)
        count = sum_over_rows([Vector([x.shape[1]]) for x in batch], axis, 1)[0]
        name = get_layer_name(self).replace("{", "{{").replace("}", "}}")
        message = (
            f"{name} cannot take a variance over a batch of {{:g}} example. Choose a batch_size "
            "that leaves at least 2 examples in every batch"
        )
        autograd.require(count > 1.0, count, message)
        mean = sum_over_rows([x.sum(axis=1) for x in batch], axis, n) / count
        deviations = [x - mean[:, None] for x in batch]
        variance = sum_over_rows([(x * x).sum(axis=1) for x in deviations], axis, n) / count
        unbiased_variance = variance * (count / (count - 1.0))
        self.running_mean.update(lambda old: old + self.momentum * (mean - old))
        self.running_var.update(lambda old: old + self.momentum * (unbiased_variance - old))
        self.num_batches_tracked.update(lambda old: old + 1.0)
        return mean, variance
