"""Matrix products, as dot products of Vectors' segments; norms; and linear systems."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from autograd.core import ops
from autograd.core.op import is_sequence
from autograd.core.parameter_array import ParameterArray
from autograd.core.value_array import (
    Shape,
    apply_broadcast,
    as_array,
    make_indices,
    reshape_vector,
    select_elements,
)
from autograd.core.vector import Vector, flatten_with_shape
from autograd.functional.checks import require
from autograd.functional.linear import MIN_MATMUL_PRODUCTS, MatmulNode, affine, multiply_transposed
from autograd.functional.math import norm
from autograd.functional.numpy_api.reductions import Segments
from autograd.functional.numpy_api.shapes import TransposedParameters


def _as_operand(operand: Any) -> Any:
    return (
        operand if isinstance(operand, ParameterArray | TransposedParameters) else as_array(operand)
    )


def _is_weight_matrix(operand: Any) -> bool:
    is_weight = isinstance(operand, ParameterArray | TransposedParameters)
    return is_weight and operand.ndim == 2 and 0 not in operand.shape


def _apply_weights(matrix: Any, array: Any) -> Any:
    """`matrix` times each vector along the last axis of `array`, as one affine node each."""
    elements, width = array.flatten(), array.shape[-1]
    rows = [elements[start : start + width] for start in range(0, len(elements), width)]
    if isinstance(matrix, TransposedParameters):
        products = [multiply_transposed(matrix.parameters, row) for row in rows]
    else:
        products = [affine(matrix, row) for row in rows]
    return reshape_vector(Vector.concatenate(products), (*array.shape[:-1], matrix.shape[0]))


def _get_product_shape(left: Shape, right: Shape) -> Shape:
    if not (left and right and left[-1] == right[max(len(right) - 2, 0)]):
        raise ValueError(
            f"cannot multiply arrays of shapes {left} and {right} with @: the last axis of the "
            "first must have the size of the second's only or second-to-last axis"
        )
    return (*np.broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *right[1:][-1:])


def multiply_matrices(a: Any, b: Any) -> Any:
    a, b = _as_operand(a), _as_operand(b)
    shape = _get_product_shape(np.shape(a), np.shape(b))
    count = math.prod(shape)
    if not (count and a.shape[-1]):
        return reshape_vector(Vector([0.0] * count), shape)
    if _is_weight_matrix(a) and b.ndim == 1:
        return _apply_weights(a, b)
    if _is_weight_matrix(a):
        return _apply_weights(a, b.swapaxes(-1, -2)).swapaxes(-1, -2)
    if _is_weight_matrix(b):
        return _apply_weights(b.parameters if isinstance(b, TransposedParameters) else b.T, a)
    if b.ndim <= 2 and count * (k := a.shape[-1]) >= MIN_MATMUL_PRODUCTS:
        sizes = math.prod(a.shape[:-1]), k, math.prod(b.shape[1:])
        return reshape_vector(MatmulNode(a.flatten(), b.flatten(), sizes).compute_outputs(), shape)
    rows = np.atleast_2d(make_indices(a.shape))
    columns = np.atleast_2d(make_indices(b.shape) if b.ndim == 1 else make_indices(b.shape).mT)
    rows, columns = np.broadcast_arrays(rows[..., :, None, :], columns[..., None, :, :])
    left, right = select_elements(a.flatten(), rows), select_elements(b.flatten(), columns)
    return reshape_vector(Vector(left)._reduce(ops.dot, right, count=count), shape)


def compute_dot(a: Any, b: Any) -> Any:
    if not (is_sequence(a) and is_sequence(b)):
        return apply_broadcast(ops.multiply, (a, b))
    b = _as_operand(b)
    return multiply_matrices(a, b) if b.ndim <= 2 else np.tensordot(a, b, (-1, -2))


def compute_outer(a: Any, b: Any) -> Any:
    return flatten_with_shape(a)[0].reshape(-1, 1) * flatten_with_shape(b)[0]


def compute_norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = as_array(x)
    is_matrix_norm = np.ndim(x) > 1 if axis is None else np.size(axis) > 1
    if ord not in ((None, "fro") if is_matrix_norm else (None, 1, 2, math.inf)):
        raise TypeError(
            f"np.linalg.norm on Values takes ord=1, 2 or inf for vectors and 'fro' for matrices, "
            f"not ord={ord!r}"
        )
    segments = Segments(x, axis, keepdims)
    if ord in (1, math.inf):
        op = ops.total if ord == 1 else ops.maximum
        return segments.reshape(segments.reduce(op, abs(segments.elements)))
    elements, size = segments.elements, segments.size
    norms = [norm(elements[k * size : (k + 1) * size]) for k in range(segments.count)]
    return segments.reshape(Vector(norms))


def _eliminate(a: Any, b: Any, name: str) -> tuple[list[Vector], Any]:
    """Gaussian elimination of [a | b] with partial pivoting, by selects.

    Return the rows from the diagonal on, and the sign of the row permutation.
    """
    a = as_array(a)
    if np.ndim(a) != 2 or not 0 < len(a) == a.shape[1]:
        raise ValueError(f"np.linalg.{name} on Values takes one square matrix, got {np.shape(a)}")
    matrix, sign, pivot_rows = np.concatenate([a, b], axis=1), 1.0, []
    while len(matrix) > 1:  # each step acts on the whole matrix, so the code is linear in its rows
        is_pivot = ops.equal(np.argmax(abs(matrix[:, 0])), Vector(range(len(matrix))))[:, None]
        pivot_rows.append(pivot_row := np.where(is_pivot, matrix, 0.0).sum(axis=0))
        rest = np.where(is_pivot[1:], matrix[0], matrix[1:])
        factors = rest[:, :1] / pivot_row[0]
        matrix = rest[:, 1:] - factors * pivot_row[1:]
        sign = ops.where(is_pivot[0, 0], sign, -sign)
    pivot_rows.append(matrix[0])
    for row in pivot_rows[: -1 if name == "det" else None]:  # it never divides by the last
        require(row[0] != 0.0, row[0], f"np.linalg.{name}: the matrix is singular")
    return pivot_rows, sign


def solve_linear_system(a: Any, b: Any, *, name: str = "solve") -> Any:
    b = as_array(b)
    if np.ndim(b) not in (1, 2) or np.shape(a)[:1] != b.shape[:1]:
        raise ValueError(f"cannot solve a system of shapes {np.shape(a)} and {np.shape(b)}")
    rows, solution = _eliminate(a, b.reshape(len(b), -1), name)[0], list[Vector]()
    right_sides = as_array([row[len(rows) - index :] for index, row in enumerate(rows)])
    for column in reversed(range(len(rows))):
        solution.insert(0, right_sides[column] / rows[column][0])
        if column:
            coefficients = Vector([row[column - index] for index, row in enumerate(rows[:column])])
            right_sides = right_sides[:column] - coefficients[:, None] * solution[0]
    return reshape_vector(Vector.concatenate(solution), b.shape)


def compute_inverse(a: Any) -> Any:
    return solve_linear_system(a, np.eye(len(a)), name="inv")


def compute_determinant(a: Any) -> Any:
    rows, sign = _eliminate(a, np.empty((len(a), 0)), "det")
    return math.prod((row[0] for row in rows), start=sign)


def evaluate_polynomial(p: Any, x: Any) -> Any:
    x = as_array(x)
    return reduce(lambda total, coefficient: total * x + coefficient, as_array(p), 0.0 * x)


UFUNCS: dict[np.ufunc, Callable[..., Any]] = {np.matmul: multiply_matrices}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.dot: compute_dot,
    np.outer: compute_outer,
    np.polyval: evaluate_polynomial,
    np.linalg.solve: solve_linear_system,
    np.linalg.inv: compute_inverse,
    np.linalg.det: compute_determinant,
    np.linalg.norm: compute_norm,
}
