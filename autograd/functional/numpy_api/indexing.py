"""NumPy's indexing, with constant indices or with indices that are Values."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autograd.core import ops
from autograd.core.array_protocol import NumpyDispatchMixin
from autograd.core.conditions import Condition
from autograd.core.context import is_tracing
from autograd.core.errors import TraceError
from autograd.core.value import Value
from autograd.core.value_array import (
    ValueArray,
    as_array,
    is_mask,
    make_indices,
    reshape_vector,
    select_elements,
)
from autograd.core.vector import Array, MaskVector, Vector, flatten_with_shape
from autograd.functional.checks import require
from autograd.functional.math import take, take_traced_rows
from autograd.functional.numpy_api.reductions import compute_max
from autograd.functional.numpy_api.shapes import gather_elements


def is_value_index(index: Any) -> bool:
    if isinstance(index, list):
        return any(map(is_value_index, index))
    return isinstance(index, NumpyDispatchMixin) or getattr(index, "dtype", None) == np.object_


def convert_condition(operand: Any) -> Any:
    """An eager comparison as a bool. NumPy would take it for an integer."""
    if isinstance(operand, list):
        return list(map(convert_condition, operand))
    return bool(operand) if type(operand) is Condition else operand


def get_item(array: Any, key: Any, may_be_mask: bool = True) -> Any:
    """`array[key]`"""
    key = convert_condition(list(key) if isinstance(key, tuple) else [key])
    positions = [position for position, index in enumerate(key) if is_value_index(index)]
    for position in positions:
        elements, shape = flatten_with_shape(key[position])
        is_selection = is_mask(
            np.asarray(key[position]) if type(key[position]) is list else key[position]
        )
        key[position] = reshape_vector(MaskVector(elements) if is_selection else elements, shape)
        if may_be_mask and not is_mask(key[position]):
            _reject_numeric_mask(key[position], array.shape[_find_axis(array, key, position) :])
    if positions and is_tracing():
        return _get_traced_item(array, key, positions)
    for position in positions:
        key[position] = _read_index(key[position])
    return gather_elements(array.flatten(), make_indices(array.shape)[tuple(key)])


def _find_axis(array: Any, key: list[Any], position: int) -> int:
    """The axis of `array` that `key[position]` indexes."""

    def count_axes(indices: list[Any]) -> int:
        return sum(np.ndim(x) if is_mask(x) else x is not None for x in indices)

    if any(index is Ellipsis for index in key[:position]):
        return int(array.ndim - count_axes(key[position:]))
    return count_axes(key[:position])


def _reject_numeric_mask(index: Any, shape: tuple[int, ...]) -> None:
    """A bool argument of a compiled function arrives as 0 and 1, which are valid indices too."""
    if not isinstance(index, Value) and index.size and index.shape == shape[: index.ndim]:
        largest = compute_max(abs(index * (index - 1.0)))
        message = (
            "an index array of only 0 and 1 with the array's own shape may be a mask. Write "
            "np.where(mask, x, 0) for a mask, or np.take(x, indices, axis) for indices"
        )
        require(ops.logical_not(ops.equal(largest, 0.0)), largest, message)


def _read_index(index: Any) -> Any:
    if is_mask(index):
        return np.array(index.data, dtype=bool)
    elements, shape = flatten_with_shape(index)
    return np.array(list(map(operator.index, elements)), dtype=int).reshape(shape)[()]


def _wrap_negative(index: Any, count: int) -> Any:
    """A negative index counts from the end."""
    return ops.where((index < 0.0) & (index >= -count), index + count, index)


def _get_traced_item(array: Any, key: list[Any], positions: list[int]) -> Any:
    position, index = positions[0], key[positions[0]]
    if is_mask(index):
        raise TraceError(
            "the shape of x[mask] depends on the data, so it cannot be compiled. Write "
            "np.where(mask, x, 0), as in np.where(x > 0, x, 0).sum()"
        )
    indices, index_shape = flatten_with_shape(index)
    if len(key) == 1 and array.ndim <= 2:  # as in embedding[tokens]
        entries, _ = take_traced_rows(array, _wrap_negative(indices, len(array)))
        return reshape_vector(entries, index_shape + array.shape[1:])
    if len(positions) > 1:
        if position or not all(isinstance(x, Value | int | slice) for x in key):
            raise TraceError(
                "compiled code takes one index array of Values at a time; split the key"
            )
        return array[index][tuple(key[1:])]

    def substitute(indexed: Array, replacement: Array) -> Array:
        return np.asarray(indexed[(*key[:position], replacement, *key[position + 1 :])])

    # For each element of the result: the offsets it may come from, and the index that chooses.
    axis, offsets = _find_axis(array, key, position), make_indices(array.shape)
    candidates = np.stack(
        [substitute(offsets, np.full(index_shape, k)) for k in range(array.shape[axis])]
    )
    chooser_shape = (*array.shape[:axis], len(indices), *array.shape[axis + 1 :])
    coordinates = np.indices(chooser_shape, sparse=True)[axis]
    choosers = substitute(np.broadcast_to(coordinates, chooser_shape), make_indices(index_shape))
    parts = []
    for number, chooser in enumerate(indices):
        table = candidates[:, choosers == number]
        rows = ValueArray(select_elements(array.flatten(), table), table.shape)
        parts.append(take(rows, _wrap_negative(chooser, len(rows))))
    order = np.argsort(np.argsort(choosers, axis=None, kind="stable"))
    return reshape_vector(select_elements(Vector.concatenate(parts), order), choosers.shape)


def take_elements(a: Any, indices: Any, axis: int | None = None) -> Any:
    array: Any = (
        a if isinstance(a, NumpyDispatchMixin) and not isinstance(a, np.ndarray) else as_array(a)
    )
    if axis is None:
        array, axis = flatten_with_shape(array)[0], 0
    key = (*[slice(None)] * normalize_axis_index(axis, array.ndim), indices)
    return get_item(array, key, may_be_mask=False)


FUNCTIONS: dict[Any, Callable[..., Any]] = {np.take: take_elements}
