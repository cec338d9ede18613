"""`Vector`: a sequence of Values with elementwise arithmetic."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from sys import _getframe
from types import NoneType
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from autograd.core import ops
from autograd.core.array_copy import Array as Array
from autograd.core.array_copy import broadcast_to_shape, make_read_only_copy
from autograd.core.array_protocol import HANDLERS, ArrayMixin
from autograd.core.context import MODE, SCOPE, is_tracing, next_serial, override_mode
from autograd.core.graph import bind
from autograd.core.multi_output import MultiOutputNode
from autograd.core.op import Op, as_float, is_sequence
from autograd.core.operators import OperatorMixin
from autograd.core.provenance import find_call
from autograd.core.value import UNKNOWN, Value, apply_op, as_value, raise_concretization_error
from autograd.core.vector_ops import (
    ConcatNode,
    DetachedLeafNode,
    ElementwiseNode,
    LeafNode,
    ReductionNode,
    VectorNode,
)
from autograd.core.vector_view import VectorView

PLAIN_NUMBERS = {float, int}


class Vector(VectorView, ArrayMixin, OperatorMixin, Sequence[Value]):
    """What layers return. `+` adds and `*` scales; join two vectors with `[*a, *b]`.

    An op on Vectors records one node. Its elements become Values when they are indexed.

    >>> v = Vector([1.0, -2.0])
    >>> (2 * v + [1, 1]).relu()
    Vector([3, 0])
    >>> (v[0] * v[1]).backward()
    >>> v.grad
    array([-2.,  1.])
    """

    __slots__ = ()
    _rank, ndim = 1, 1

    def __init__(self, items: Iterable[Any] = ()) -> None:
        view = items if isinstance(items, Vector) else _convert(items)
        self._owner, self._indices = view._owner, view._indices
        self._cache, self._values = view._cache, view._values

    @classmethod
    def from_numbers(cls, numbers: list[float], is_detached: bool = False) -> Self:
        """New leaves. Those that are detached are data or results, and never count as weights."""
        node: Any = (DetachedLeafNode if is_detached else LeafNode)((), len(numbers))
        node._data, node._gradients, node.op = numbers, [0.0] * len(numbers), None
        node._call, node._offset = find_call(_getframe(1))
        node._serial, node.scope = next_serial(), SCOPE.get() if is_detached else None
        return cls._of_owner(node, range(node.width), {})

    @classmethod
    def from_node(cls, node: MultiOutputNode, op: Op, data: list[float] | None = None) -> Self:
        """Record `node`, and return its outputs. While tracing they have no `data`."""
        mode = MODE.get()
        if mode.trace is None:
            data = node.evaluate(op) if isinstance(node, VectorNode) else data
            assert data is not None
            if not mode.recording:
                return cls.from_numbers(data, is_detached=True)
            node._data, node._gradients = data, [0.0] * node.width
        node.op = op
        outputs = cls._of_owner(bind(node), range(node.width), {})
        return outputs if mode.recording or op.is_predicate else outputs.detach()

    @classmethod
    def concatenate(cls, vectors: Sequence[Vector]) -> Vector:
        """The vectors end to end. While tracing, no element is created."""
        if len(vectors) == 1:
            return vectors[0]
        if not is_tracing() or all(vector._values is not None for vector in vectors):
            return cls._of_values(list(chain.from_iterable(vectors)))
        with override_mode(recording=True):
            return cls.from_node(ConcatNode(vectors, sum(map(len, vectors))), ops.identity)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self),)

    def flatten(self) -> Self:
        return self

    @property
    def data(self) -> Array:
        """A read-only copy of the numbers. Assign an array to set them all."""
        numbers = self._read_data()
        if is_tracing() or UNKNOWN in numbers:
            raise_concretization_error("read .data of")
        return make_read_only_copy(numbers)

    @data.setter
    def data(self, numbers: ArrayLike) -> None:
        for value, number in zip(self, broadcast_to_shape(numbers, (len(self),)).tolist()):
            value.data = number

    @property
    def grad(self) -> Array:
        """A read-only copy of the gradients. Assign an array to set them all."""
        return make_read_only_copy([value.grad for value in self])

    @grad.setter
    def grad(self, numbers: ArrayLike) -> None:
        for value, number in zip(self, broadcast_to_shape(numbers, (len(self),)).tolist()):
            value.grad = number

    def detach(self) -> Self:
        """The same numbers, through which no gradient flows."""
        if not is_tracing():
            return self.from_numbers(self._read_data(), is_detached=True)
        with override_mode(recording=True):
            return self.from_node(ElementwiseNode([self], len(self)), ops.detach)

    @staticmethod
    def _apply(op: Op, operands: Sequence[Any]) -> Vector:
        """Apply `op` element by element. A number or a Value is broadcast."""
        arguments = [x if type(x) in SCALARS_AND_VECTORS else _as_argument(x) for x in operands]
        sizes = [len(x._indices) for x in arguments if isinstance(x, Vector)]
        if len(set(sizes)) != 1 or NoneType in map(type, arguments):
            return HANDLERS["broadcast"](op, operands)  # type: ignore[no-any-return]
        result_type = MaskVector if op.is_predicate else Vector
        if not sizes[0]:
            return result_type._of_values([])
        return result_type.from_node(ElementwiseNode(arguments, sizes[0]), op)

    def _reduce(self, op: Op, *others: Vector, count: int = 1) -> Vector:
        """`op` of each of `count` equal segments of this vector, followed by those of `others`."""
        is_sum = op is ops.total or op is ops.dot  # which the compiler merges with other sums
        if is_sum and count == 1 and all(vector._owner is None for vector in (self, *others)):
            return Vector._of_values([apply_op(op, tuple(chain(self, *others)))])
        return Vector.from_node(ReductionNode([self, *others], count), op)

    def _repeat(self, count: int) -> Vector:
        """Each element `count` times in a row."""
        if len(self) == 1:
            return Vector.from_node(ElementwiseNode([self[0]], count), ops.identity)
        return self._select(np.arange(len(self)).repeat(count).tolist())

    def __iter__(self) -> Iterator[Value]:
        return iter(self._get_values())

    @overload
    def __getitem__(self, index: int) -> Value: ...
    @overload
    def __getitem__(self, index: slice) -> Vector: ...
    @overload
    def __getitem__(self, index: Any) -> Any: ...
    def __getitem__(self, index: Any) -> Any:
        if type(index) is not int:
            if isinstance(index, slice):
                return self._select(range(len(self))[index])
            if not isinstance(
                index, np.integer | int if is_tracing() else np.integer | int | Value
            ):
                return HANDLERS["getitem"](self, index)
        try:
            return self._get_element(index)
        except IndexError:
            raise IndexError(f"index {index} is out of range for a vector of {len(self)}") from None

    def __eq__(self, other: Any) -> Any:
        """Elementwise, as `<` is. As with lists, the result is true if all elements are equal."""
        if not (is_sequence(other) or isinstance(other, Value | float | int | np.number)):
            return NotImplemented
        if is_sequence(other) and getattr(other, "shape", (len(other),)) != self.shape:
            can_broadcast = hasattr(other, "shape") and (
                other.ndim > 1 or 1 in (len(self), len(other))
            )
            return can_broadcast and ops.equal(self, other)
        return AllMask(ops.equal(self, other))

    def __ne__(self, other: Any) -> Any:
        is_equal = self.__eq__(other)
        if isinstance(is_equal, AllMask):
            return AnyMask(~is_equal)
        return is_equal if is_equal is NotImplemented else is_equal is False or ~is_equal

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        slots = state[1]
        defaults: Any = {
            "_owner": None,
            "_cache": {},
            "_indices": range(len(slots["_values"] or ())),
        }
        for name, content in (defaults | slots).items():  # format version 1 has only `_values`
            setattr(self, name, content)

    def __repr__(self) -> str:
        shown = [repr(value) if is_tracing() else f"{value._data:.4g}" for value in self[:8]]
        more = f", … {len(self)} in all" if len(self) > 8 else ""
        return f"Vector([{', '.join(shown)}{more}])"


class MaskVector(Vector):
    """A comparison of vectors, which as a mere non-empty sequence would always count as true."""

    __slots__ = ()

    def __invert__(self) -> Any:
        return ops.logical_not(self)

    def __add__(self, other: Any) -> Any:
        if isinstance(other, MaskVector):  # a count for lists of bools, but "or" in NumPy
            raise TypeError("p + q of two comparisons is ambiguous. Write p | q, or 1.0 * p + q")
        return super().__add__(other)

    def __bool__(self) -> bool:
        if len(self) != 1:
            raise ValueError("a comparison of vectors is neither true nor false; use where(...)")
        return bool(self[0])


class AllMask(MaskVector):
    """The result of `a == b`."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return all(self)


class AnyMask(MaskVector):
    """The result of `a != b`."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return any(self)


SCALARS_AND_VECTORS = {float, Value, Vector}
Op.apply_elementwise = Vector._apply


def _as_argument(operand: Any) -> Any:
    """A Value, a float or a Vector; None for an array with more axes."""
    if isinstance(operand, Value):
        return operand
    if not is_sequence(operand):
        return as_float(operand)
    is_nested = isinstance(operand, list | tuple) and operand and is_sequence(operand[0])
    return None if is_nested or getattr(operand, "ndim", 1) > 1 else as_vector(operand)


def _convert(items: Any) -> Vector:
    if hasattr(items, "_as_vector"):  # a ParameterArray
        vector: Vector = items._as_vector()
        return vector
    items = items.tolist() if isinstance(items, np.ndarray) else list(items)
    if items and PLAIN_NUMBERS.issuperset(map(type, items)):
        return Vector.from_numbers(list(map(float, items)))
    try:
        return Vector._of_values(
            [item if isinstance(item, Value) else Value(item) for item in items]
        )
    except TypeError:
        if not is_sequence(items[0]):
            raise
        raise ValueError(
            f"expected one vector, got a batch of {len(items)} rows of {len(items[0])}. Models "
            "take one example: loop over the rows, or use predict(model, X) or fit"
        ) from None


def as_vector(items: Any) -> Vector:
    """Any sequence of numbers or Values as a Vector. One number is a vector of one.

    >>> as_vector(3), as_vector(range(2))
    (Vector([3]), Vector([0, 1]))
    """
    if type(items) is Vector:
        return items
    if is_sequence(items) or isinstance(items, Iterator):
        return Vector(items)
    return Vector._of_values([as_value(items)])


def flatten_with_shape(result: Any) -> tuple[Vector, tuple[int, ...]]:
    """A Value, a vector or a nest of equally long vectors, as one flat Vector and its shape.

    >>> flatten_with_shape([[1, 2], [3, 4]])
    (Vector([1, 2, 3, 4]), (2, 2))
    """
    if isinstance(result, ArrayMixin):
        return result.flatten(), result.shape
    if hasattr(result, "__array__") and is_sequence(result):
        array = np.asarray(result)
        if array.dtype != object or not any(map(is_sequence, array.flat[:1])):
            return Vector(array.ravel()), array.shape
    if not (is_sequence(result) and len(result) and is_sequence(result[0])):
        return as_vector(result), (len(result),) if is_sequence(result) else ()
    parts, shapes = zip(*map(flatten_with_shape, result))
    if len(set(shapes)) > 1:
        raise ValueError(f"the parts of a result have the shapes {shapes}; join them as [*a, *b]")
    return Vector.concatenate(parts), (len(parts), *shapes[0])
