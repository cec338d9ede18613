"""Functions that only move elements. NumPy runs each on an array of offsets into one Vector."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from autograd.core.parameter_array import ParameterArray
from autograd.core.value_array import (
    ValueArray,
    is_mask,
    make_indices,
    reshape_vector,
    select_elements,
)
from autograd.core.vector import MaskVector, Vector, flatten_with_shape

Function = Callable[..., Any]
COPYING_PAD_MODES = ("edge", "reflect", "symmetric", "wrap")


class TransposedParameters(ValueArray):
    """`weight.T`. It keeps the ParameterArray, so that a product with it is one affine node."""

    def __init__(self, parameters: ParameterArray) -> None:
        self.parameters, self._shape = parameters, parameters.shape[::-1]

    @cached_property
    def _elements(self) -> Vector:  # type: ignore[override]
        return select_elements(self.parameters.flatten(), make_indices(self.parameters.shape).T)


def gather_elements(elements: Vector, indices: Any) -> Any:
    """The elements at `indices`, in its shape. A list or a tuple of index arrays gives one each."""
    if isinstance(indices, list | tuple):
        return type(indices)(gather_elements(elements, part) for part in indices)
    return reshape_vector(select_elements(elements, indices), np.shape(indices))


def _concatenate(vectors: list[Vector]) -> Vector:
    elements = Vector.concatenate([vector for vector in vectors if len(vector)] or vectors[:1])
    return MaskVector(elements) if all(map(is_mask, vectors)) else Vector(elements)


def _move_elements(function: Function) -> Function:
    def apply(array: Any, *arguments: Any, **options: Any) -> Any:
        elements, shape = flatten_with_shape(array)
        return gather_elements(elements, function(make_indices(shape), *arguments, **options))

    return apply


def _join_arrays(function: Function) -> Function:
    def apply(arrays: Any, *arguments: Any, **options: Any) -> Any:
        vectors, indices, start = [], [], 0
        for elements, shape in map(flatten_with_shape, arrays):
            vectors.append(elements)
            indices.append(start + make_indices(shape))
            start += len(elements)
        return gather_elements(_concatenate(vectors), function(indices, *arguments, **options))

    return apply


def _move_and_fill(function: Function, fill_value: Any = 0.0) -> Function:
    """For a `function` that also inserts zeros. Offset 0 then stands for `fill_value`."""

    def apply(array: Any, *arguments: Any, **options: Any) -> Any:
        elements, shape = flatten_with_shape(array)
        indices = function(1 + make_indices(shape), *arguments, **options)
        return gather_elements(_concatenate([Vector([fill_value]), elements]), indices)

    return apply


def transpose(a: Any, axes: Any = None) -> Any:
    if isinstance(a, ParameterArray) and a.ndim == 2 and axes is None:
        return TransposedParameters(a)
    return _move_elements(np.transpose)(a, axes)


def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0.0) -> Any:
    if mode in COPYING_PAD_MODES:
        return _move_elements(np.pad)(array, pad_width, mode)
    if mode != "constant" or np.ndim(constant_values):
        raise TypeError(
            f"np.pad on Values takes a scalar constant_values, or a mode in {COPYING_PAD_MODES}"
        )
    return _move_and_fill(np.pad, constant_values)(array, pad_width)


def broadcast_arrays(*arrays: Any) -> tuple[Any, ...]:
    vectors, shapes = zip(*map(flatten_with_shape, arrays))
    return tuple(map(gather_elements, vectors, np.broadcast_arrays(*map(make_indices, shapes))))


def _query_shape(function: Function) -> Function:
    def apply(array: Any, *arguments: Any, **options: Any) -> Any:
        shape = getattr(array, "shape", None) or flatten_with_shape(array)[1]
        return function(np.broadcast_to(0, shape), *arguments, **options)

    return apply


# fmt: off
VIEW_FUNCTIONS: set[Any] = {
    np.array_split, np.broadcast_to, np.delete, np.diagonal, np.expand_dims, np.flip,
    np.fliplr, np.flipud, np.hsplit, np.moveaxis, np.ravel, np.repeat, np.reshape, np.roll,
    np.rot90, np.split, np.squeeze, np.swapaxes, np.tile, np.transpose, np.vsplit,
    sliding_window_view,
}
JOINING_FUNCTIONS: set[Any] = {
    np.column_stack, np.concatenate, np.dstack, np.hstack, np.stack, np.vstack,
}
FUNCTIONS: dict[Any, Function] = {
    **{function: _move_elements(function) for function in VIEW_FUNCTIONS},
    **{function: _join_arrays(function) for function in JOINING_FUNCTIONS},
    **{function: _move_and_fill(function) for function in (np.diag, np.tril, np.triu)},
    **{function: _query_shape(function) for function in (np.ndim, np.shape, np.size)},
    np.atleast_1d: lambda array: _move_elements(np.atleast_1d)(array),
    np.atleast_2d: lambda array: _move_elements(np.atleast_2d)(array),
    np.broadcast_arrays: broadcast_arrays, np.pad: pad, np.transpose: transpose,
}
# fmt: on
