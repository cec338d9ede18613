"""Sorting and interpolation without branches, so that they compile."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autograd.core import ops
from autograd.core.value_array import as_array, make_indices, select_elements
from autograd.core.vector import Array, Vector
from autograd.functional.numpy_api.reductions import Segments


def _iterate_comparators(size: int) -> Iterator[tuple[Array, Array]]:
    """The rounds of Batcher's odd–even mergesort, as disjoint (lower, upper) index pairs."""
    for level in range((size - 1).bit_length() if size else 0):
        for distance in [2**exponent for exponent in range(level, -1, -1)]:
            lower = np.arange(max(size - distance, 0))
            is_same_merge = lower >> level + 1 == (lower + distance) >> level + 1
            is_lower = (lower // distance) % 2 == (distance < 2**level)
            if len(lower := lower[is_same_merge & is_lower]):
                yield lower, lower + distance


def _sort_segments(segments: Segments) -> Vector:
    """Each segment in ascending order, with NaN last."""
    elements, offsets = segments.elements, make_indices((segments.count, segments.size))
    for lower, upper in _iterate_comparators(segments.size):
        a, b = (select_elements(elements, offsets[:, side]) for side in (lower, upper))
        is_swapped = ops.logical_or(b < a, ops.isnan(a))
        parts = [elements, ops.where(is_swapped, b, a), ops.where(is_swapped, a, b)]
        sources, positions = offsets.copy(), make_indices((segments.count, len(lower)))
        sources[:, lower] = len(elements) + positions
        sources[:, upper] = len(elements) + len(a) + positions
        elements = select_elements(Vector.concatenate(parts), sources)
    return elements


def sort(a: Any, axis: int | None = -1) -> Any:
    array = as_array(a)
    elements = _sort_segments(Segments(array, axis, keepdims=False))
    if axis is None:
        return elements
    shape = np.moveaxis(make_indices(array.shape), axis, -1).shape
    return np.moveaxis(elements.reshape(shape), -1, axis)


def compute_median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    segments = Segments(a, axis, keepdims)
    if not (size := segments.size):
        raise ValueError("the median of an empty array is undefined")
    elements = _sort_segments(segments)
    middle = elements[size // 2 :: size]
    if size % 2 == 0:
        middle = (elements[size // 2 - 1 :: size] + middle) / 2.0
    return segments.reshape(ops.where(ops.isnan(elements[size - 1 :: size]), math.nan, middle))


def interpolate(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = map(as_array, (x, xp, fp))
    if np.ndim(xp) != 1 or np.shape(xp) != np.shape(fp) or not len(xp):
        raise ValueError(
            f"xp and fp must be vectors of one non-zero size, got {np.shape(xp)} and {np.shape(fp)}"
        )
    slopes, result = (fp[1:] - fp[:-1]) / (xp[1:] - xp[:-1]), fp[0] if left is None else left
    for start, value, slope in zip(xp, fp, slopes):
        result = ops.where(x >= start, value + slope * (x - start), result)
    result = ops.where(x >= xp[-1], fp[-1], result)
    result = result if right is None else ops.where(x > xp[-1], right, result)
    return ops.where(ops.isnan(x), x, result)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.sort: sort,
    np.median: compute_median,
    np.interp: interpolate,
}
