"""Wx + b, AB and a row lookup: the ops on a whole matrix, with no node for each entry."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.core import ops
from autograd.core.context import MODE
from autograd.core.multi_output import MultiOutputNode
from autograd.core.parameter_array import ParameterArray
from autograd.core.value import Value
from autograd.core.vector import Array, Vector, as_vector

MIN_MATMUL_PRODUCTS = 1024  # a smaller product is plain dots, which fuse with the code around them


def affine(weight: ParameterArray, x: Any, bias: ParameterArray | None = None) -> Vector:
    """Wx + b: one `dot` node for each row of W.

    >>> affine(ParameterArray([[1, 2], [3, 4]]), [1, 1], ParameterArray([10, 20]))
    Vector([13, 27])
    """
    x = as_vector(x)
    rows, columns = weight.shape
    if len(x) != columns:
        raise ValueError(
            f"{weight.name} ({rows} × {columns}) takes {columns} inputs, but got {len(x)}. Pass "
            f"one example of {columns} numbers, or build the layer with n_in={len(x)}"
        )
    if bias is not None and bias.shape != (rows,):
        raise ValueError(f"{weight.name} has {rows} rows, but its bias has shape {bias.shape}")
    return AffineNode(weight, x, bias).compute_outputs()


def multiply_transposed(weight: ParameterArray, x: Vector) -> Vector:
    """Wᵀx, for an x with one element for each row of W."""
    return AffineNode(weight, x, is_transposed=True).compute_outputs()


class AffineNode(MultiOutputNode):
    """Wx + b or Wᵀx. If `is_zero_safe`, each product is a `multiply_no_nan`, as in a gradient."""

    __slots__ = ("bias", "is_transposed", "is_zero_safe", "matrix", "x")
    matrix: Array  # these three are the numbers at the time
    x: Array
    bias: Array | None

    def __init__(
        self,
        weight: ParameterArray,
        x: Vector,
        bias: ParameterArray | None = None,
        is_transposed: bool = False,
        is_zero_safe: bool = False,
    ) -> None:
        arrays = (weight,) if bias is None else (weight, bias)
        super().__init__([x], weight.shape[is_transposed], arrays)
        self.is_transposed, self.is_zero_safe = is_transposed, is_zero_safe

    @np.errstate(all="ignore")
    def compute_outputs(self) -> Vector:
        if MODE.get().trace is not None:
            return Vector.from_node(self, ops.dot)
        matrix = self.arrays[0].take_snapshot()
        self.matrix = matrix.T if self.is_transposed else matrix
        self.x = np.array(self.arguments[0]._read_data())
        self.bias = self.arrays[1].take_snapshot() if len(self.arrays) > 1 else None
        data = (_matmul_no_nan if self.is_zero_safe else np.dot)(self.matrix, self.x)
        if self.bias is not None:
            data += self.bias
        return Vector.from_node(self, ops.dot, data.tolist())

    @np.errstate(all="ignore")
    def compute_vjp(self, gradients: list[float], accumulate: bool) -> Sequence[Any]:
        gradient = np.array(gradients)
        if accumulate:
            left, right = (self.x, gradient) if self.is_transposed else (gradient, self.x)
            self.arrays[0]._grad += _matmul_no_nan(left[:, None], right[None, :])
            if self.bias is not None:
                self.arrays[1]._grad += gradient
        return [_matmul_no_nan(self.matrix.T, gradient).tolist()]

    def record_vjp(self, gradients: Vector) -> Sequence[Any]:
        node = AffineNode(self.arrays[0], gradients, None, not self.is_transposed, True)
        return [node.compute_outputs()]

    def expand_output(self, index: int) -> tuple[Sequence[Any], Sequence[float], Sequence[float]]:
        weight = self.arrays[0]
        row = weight.flatten()[index :: self.width] if self.is_transposed else weight[index]
        inputs = [*row, *self._inputs]
        operands = [*self.matrix[index].tolist(), *self.x.tolist()]
        if self.bias is not None:
            inputs.append(self.arrays[1][index])
            operands.append(self.bias.item(index))
        return inputs, operands, ops.dot.slopes(*operands)


class MatmulNode(MultiOutputNode):
    """AB of row-major matrices of Values, m × k and k × n. `is_zero_safe` is as above."""

    __slots__ = ("is_zero_safe", "matrices", "sizes")
    matrices: list[Array]  # the data of A and B at the time

    def __init__(
        self, a: Vector, b: Vector, sizes: tuple[int, int, int], is_zero_safe: bool = False
    ) -> None:
        super().__init__([a, b], sizes[0] * sizes[2])
        self.sizes, self.is_zero_safe = sizes, is_zero_safe

    @np.errstate(all="ignore")
    def compute_outputs(self) -> Vector:
        if MODE.get().trace is not None:
            return Vector.from_node(self, ops.dot)
        a, b = self.matrices = [
            np.reshape(x._read_data(), (count, -1)) for x, count in zip(self.arguments, self.sizes)
        ]
        product = _matmul_no_nan(a, b) if self.is_zero_safe else a @ b
        return Vector.from_node(self, ops.dot, product.ravel().tolist())

    @np.errstate(all="ignore")
    def compute_vjp(self, gradients: list[float], accumulate: bool) -> Sequence[Any]:
        (a, b), gradient = self.matrices, np.reshape(gradients, (self.sizes[0], -1))
        return [_matmul_no_nan(*x).ravel().tolist() for x in ((gradient, b.T), (a.T, gradient))]

    def record_vjp(self, gradients: Vector) -> Sequence[Any]:
        (a, b), (m, k, n) = self.arguments, self.sizes
        return [
            MatmulNode(gradients, transpose(b, k), (m, n, k), True).compute_outputs(),
            MatmulNode(transpose(a, m), gradients, (k, m, n), True).compute_outputs(),
        ]

    def expand_output(self, index: int) -> tuple[Sequence[Any], Sequence[float], Sequence[float]]:
        (a, b), (_, k, n) = self.arguments, self.sizes
        row, column = divmod(index, n)
        operands = [*self.matrices[0][row].tolist(), *self.matrices[1][:, column].tolist()]
        return [*a[row * k : (row + 1) * k], *b[column::n]], operands, ops.dot.slopes(*operands)


def transpose(matrix: Vector, row_count: int) -> Vector:
    """The elements of a row-major matrix, column by column."""
    if row_count in (1, len(matrix)):
        return matrix
    return matrix._select(np.arange(len(matrix)).reshape(row_count, -1).T.ravel().tolist())


def _matmul_no_nan(left: Array, right: Array) -> Array:
    """The matrix product in which each term is `multiply_no_nan(a, b)`."""
    product: Array = left.dot(right)
    if (check := product.sum()) == check:  # only 0 × inf or 0 × NaN can differ, and they give NaN
        return product
    columns, rows = right.reshape(len(right), -1), product.reshape(len(left), -1)
    for index in np.flatnonzero(np.isnan(rows).any(axis=1)):
        factors = left[index, :, None]
        rows[index] = np.where((factors == 0) | (columns == 0), 0.0, factors * columns).sum(axis=0)
    return product


class EmbeddingLookupNode(MultiOutputNode):
    """The row that a traced index selects from a flat table of weights or constants.

    Eager code indexes the table directly. No traced Value is in the table, so `grad` has nothing
    to pass back to; the compiler differentiates by the weights.
    """

    __slots__ = ()

    def __init__(self, table: Vector, index: Value, width: int) -> None:
        super().__init__([table, index], width)
