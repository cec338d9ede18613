"""`ValueArray`: a Vector with a shape. It has no derivative rules; it only computes indices."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autograd.core import ops
from autograd.core.array_protocol import HANDLERS, ArrayMixin
from autograd.core.conditions import Condition
from autograd.core.context import is_tracing
from autograd.core.op import Op, is_sequence
from autograd.core.operators import OperatorMixin
from autograd.core.value import Value
from autograd.core.vector import Array, MaskVector, Vector, flatten_with_shape

Shape = tuple[int, ...]


class ValueArray(ArrayMixin, OperatorMixin, Sequence[Any]):
    """An immutable array of Values with two or more axes. It behaves as an ndarray does.

    >>> matrix = ValueArray(Vector([1, 2, 3, 4]), (2, 2))
    >>> (2 * matrix + [10, 20])[:, 1], matrix @ [1, 1]
    (Vector([24, 28]), Vector([3, 7]))
    """

    _rank = 2

    def __init__(self, elements: Vector, shape: Sequence[int]) -> None:
        self._elements, self._shape = elements, tuple(shape)
        if len(elements) != math.prod(shape):
            raise ValueError(f"{len(elements)} elements do not fill the shape {self._shape}")

    @property
    def shape(self) -> Shape:
        return self._shape

    def flatten(self) -> Vector:
        return self._elements

    @property
    def data(self) -> Array:
        """A read-only copy of the numbers."""
        return self.flatten().data.reshape(self.shape)

    @property
    def grad(self) -> Array:
        """A read-only copy of the gradients."""
        return self.flatten().grad.reshape(self.shape)

    def detach(self) -> ValueArray:
        """The same numbers, through which no gradient flows."""
        return ValueArray(self.flatten().detach(), self.shape)

    @staticmethod
    def _apply(op: Op, operands: Sequence[Any]) -> Any:
        return apply_broadcast(op, operands)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if type(index) is not int or not 0 <= index < len(self):
            return HANDLERS["getitem"](self, index)
        row_size = math.prod(self.shape[1:])
        row = self.flatten()[index * row_size : (index + 1) * row_size]
        return reshape_vector(row, self.shape[1:])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        elements = np.fromiter(self.flatten(), object, self.size).reshape(self.shape)
        return elements if dtype is None else elements.astype(dtype)

    def __eq__(self, other: Any) -> Any:
        return NotImplemented if other is None else ops.equal(self, other)

    def __ne__(self, other: Any) -> Any:
        return NotImplemented if other is None else ~ops.equal(self, other)

    def __invert__(self) -> Any:
        if not is_mask(self):
            raise TypeError("~ negates a comparison. For any other array p, write logical_not(p)")
        return ops.logical_not(self)

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError("an array of Values is neither true nor false; use .any() or .all()")
        return bool(self.flatten()[0])

    def __repr__(self) -> str:
        if is_tracing():
            return f"ValueArray(traced, shape={self.shape})"
        numbers = np.array2string(self.data, precision=4, separator=", ", prefix="ValueArray(")
        return f"ValueArray({numbers})"


def reshape_vector(elements: Vector, shape: Shape) -> Any:
    """`elements` as a Value, a Vector or a ValueArray, according to the number of axes."""
    if len(shape) > 1:
        return ValueArray(elements, shape)
    return elements if shape else elements[0]


def as_array(items: Any) -> Any:
    """Any rectangular nest of numbers and Values as a Value, a Vector or a ValueArray.

    >>> as_array([[1, 2], [3, 4]]).shape, as_array([1, 2])
    ((2, 2), Vector([1, 2]))
    """
    return reshape_vector(*flatten_with_shape(items))


def is_mask(array: Any) -> bool:
    """Whether `array` holds the results of comparisons, which NumPy would store as bools."""
    if isinstance(array, ArrayMixin):
        return isinstance(array.flatten(), MaskVector)
    if isinstance(array, Value):
        return array.op is not None and array.op.is_predicate
    if isinstance(array, np.ndarray) and array.dtype == object:
        return array.size > 0 and all(map(is_mask, array.flat))
    return isinstance(array, bool | Condition) or getattr(array, "dtype", None) == np.bool_


def make_indices(shape: Shape) -> Array:
    """The row-major offset of each element of an array of this shape."""
    return np.arange(math.prod(shape)).reshape(shape)


def select_elements(elements: Vector, indices: Array) -> Vector:
    """A view of `elements` at the offsets `indices`, flattened."""
    offsets = np.ravel(indices)
    if len(offsets) and (np.diff(offsets) == 1).all():
        return elements[int(offsets[0]) : int(offsets[-1]) + 1]
    return elements._select(offsets.tolist())


def _make_shape_error(op: Op, shapes: Sequence[Shape]) -> ValueError:
    if all(len(shape) == 1 for shape in shapes):
        return ValueError(
            f"cannot {op.name} vectors of sizes {' and '.join(str(n) for (n,) in shapes)}: they "
            "must be equally long. To join two vectors write [*a, *b]"
        )
    return ValueError(
        f"cannot {op.name} arrays of shapes {' and '.join(map(str, shapes))}: they do not "
        "broadcast. To join arrays use np.concatenate"
    )


def apply_broadcast(op: Op, operands: Sequence[Any]) -> Any:
    """Apply `op` elementwise, by NumPy's broadcasting rule. Eager predicates return bool arrays."""
    arrays = {k: flatten_with_shape(x) for k, x in enumerate(operands) if is_sequence(x)}
    if not arrays:
        return op(*operands)
    shapes = [shape for _, shape in arrays.values()]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise _make_shape_error(op, shapes) from None
    is_concatenation = op is ops.add and len(shapes) == 2 and len(shapes[0]) == len(shapes[1])
    if is_concatenation and shapes[0] != shapes[1] and {list, tuple} & set(map(type, operands)):
        raise _make_shape_error(op, shapes)  # `x + [y]` would broadcast, but means to append
    if op is ops.add and all(map(is_mask, operands)):  # as NumPy adds bools
        op = ops.logical_or
    arguments = list(operands)
    for position, (elements, own_shape) in arrays.items():
        if own_shape != shape:
            elements = select_elements(elements, np.broadcast_to(make_indices(own_shape), shape))
        arguments[position] = elements
    result = Vector._apply(op, arguments)
    if op.is_predicate and not is_tracing():
        return np.array(result.data, dtype=bool).reshape(shape)
    return reshape_vector(result, shape)


HANDLERS["broadcast"] = apply_broadcast
