"""Reductions along axes. Each moves its axes last and reduces equal segments of one Vector."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from operator import mul
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autograd.core import ops
from autograd.core.context import is_tracing
from autograd.core.op import Op
from autograd.core.value_array import (
    apply_broadcast,
    as_array,
    make_indices,
    reshape_vector,
    select_elements,
)
from autograd.core.vector import Vector, flatten_with_shape


class Segments:
    """The elements of `array`, as `count` consecutive segments of `size`, one per result."""

    def __init__(self, array: Any, axis: Any, keepdims: bool) -> None:
        elements, shape = flatten_with_shape(array)
        all_axes = tuple(range(len(shape)))
        axes = all_axes if axis is None else normalize_axis_tuple(axis, len(shape))
        order = [k for k in all_axes if k not in axes] + list(axes)
        self.elements = select_elements(Vector(elements), make_indices(shape).transpose(order))
        self.result_shape = tuple(
            1 if k in axes else shape[k] for k in all_axes if keepdims or k not in axes
        )
        self.count, self.size = math.prod(self.result_shape), math.prod(shape[k] for k in axes)

    def reduce(self, op: Op, elements: Vector | None = None) -> Vector:
        """`op` of each segment of `elements`, by default the array's own."""
        elements = self.elements if elements is None else elements
        if self.size == 0 and op is not ops.total:
            raise ValueError(f"the {op.name} of an empty array is undefined")
        if not len(elements):
            return Vector([0.0] * self.count)
        return elements if self.size == 1 else elements._reduce(op, count=self.count)

    def repeat(self, results: Vector) -> Any:
        """Each result, once for each element of its segment."""
        if self.count == 1:
            return results[0]
        return select_elements(results, np.arange(self.count).repeat(self.size))

    def reshape(self, results: Vector) -> Any:
        return reshape_vector(results, self.result_shape)


def _make_reduction(op: Op) -> Callable[..., Any]:
    def compute_reduction(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        segments = Segments(a, axis, keepdims)
        return segments.reshape(segments.reduce(op))

    return compute_reduction


compute_sum, compute_max, compute_min = map(_make_reduction, (ops.total, ops.maximum, ops.minimum))


def compute_mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    segments = Segments(a, axis, keepdims)
    return segments.reshape(segments.reduce(ops.total) / float(segments.size))


def compute_var(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    segments = Segments(a, axis, keepdims)
    means = segments.reduce(ops.total) / float(segments.size)
    deviations = segments.elements - segments.repeat(means)
    sums = segments.reduce(ops.total, deviations * deviations)
    return segments.reshape(sums / float(max(segments.size - ddof, 0)))


def compute_std(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return compute_var(a, axis, ddof=ddof, keepdims=keepdims).sqrt()


def compute_prod(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    segments = Segments(a, axis, keepdims)
    factors = [segments.elements[k :: segments.size] for k in range(segments.size)]
    return segments.reshape(reduce(mul, factors) if factors else Vector([1.0] * segments.count))


def compute_any(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    is_nonzero = apply_broadcast(ops.logical_or, (a, 0.0))
    return apply_broadcast(ops.less, (0.0, compute_sum(is_nonzero, axis, keepdims=keepdims)))


def compute_all(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    is_zero = apply_broadcast(ops.logical_not, (a,))
    return apply_broadcast(ops.equal, (0.0, compute_sum(is_zero, axis, keepdims=keepdims)))


def _make_arg_reduction(function: Any, op: Op) -> Callable[..., Any]:
    def find_extremum(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
        """The first index of the extremum, or of a NaN: integers eagerly, Values when traced."""
        if not is_tracing():
            return function(np.array(as_array(a).data), axis, keepdims=keepdims)
        segments = Segments(a, axis, keepdims)
        elements, extrema = segments.elements, segments.repeat(segments.reduce(op))
        is_extremum = ops.logical_or(ops.equal(elements, extrema), ops.isnan(elements))
        indices = np.tile(np.arange(segments.size), segments.count)
        candidates = ops.where(is_extremum, indices, math.inf)
        return segments.reshape(segments.reduce(ops.minimum, candidates))

    return find_extremum


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.sum: compute_sum,
    np.mean: compute_mean,
    np.var: compute_var,
    np.std: compute_std,
    np.prod: compute_prod,
    np.max: compute_max,
    np.amax: compute_max,
    np.min: compute_min,
    np.amin: compute_min,
    np.any: compute_any,
    np.all: compute_all,
    np.argmax: _make_arg_reduction(np.argmax, ops.maximum),
    np.argmin: _make_arg_reduction(np.argmin, ops.minimum),
}
