"""A layer's weights live in one array, and each becomes a Value on demand."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from autograd.core.array_copy import SnapshotCache, broadcast_to_shape
from autograd.core.array_protocol import HANDLERS, ArrayMixin
from autograd.core.context import is_inside_model, is_tracing
from autograd.core.op import Op
from autograd.core.operators import OperatorMixin
from autograd.core.value import Value, raise_concretization_error
from autograd.core.value_array import reshape_vector
from autograd.core.vector import Array, Vector
from autograd.core.vector_view import Indices


class ParameterArray(ArrayMixin, OperatorMixin, Sequence[Any]):
    """A vector or a matrix of weights. `data` and `grad` are the arrays themselves.

    >>> weight = ParameterArray([[1.0, 2.0], [3.0, 4.0]], name="weight")
    >>> (weight[1][0] ** 2).backward()
    >>> weight[1][0]
    Value(3, grad=6, name='weight[1][0]')
    """

    __slots__ = ("_data", "_grad", "_snapshots", "_values", "name")
    _rank = 1
    op, _serial = None, 0  # in the graph, the array is one leaf that is older than any node

    def __init__(self, data: ArrayLike, name: str = "parameters") -> None:
        self._data = np.array(data, dtype=float, order="C")
        if self._data.ndim not in (1, 2):
            raise ValueError(f"expected a vector or a matrix, got shape {self._data.shape}")
        self._grad = np.zeros(self._data.shape)
        self._snapshots = SnapshotCache()
        self._values: dict[int, Parameter] = {}
        self.name = name

    @property
    def shape(self) -> tuple[int, ...]:
        return self._data.shape

    @property
    def size(self) -> int:
        return self._data.size

    @property
    def data(self) -> Array:
        if is_tracing():
            raise_concretization_error("read .data of")
        return self._data

    @data.setter
    def data(self, numbers: ArrayLike) -> None:
        self.data[...] = broadcast_to_shape(numbers, self.shape)

    @property
    def grad(self) -> Array:
        return self._grad

    @grad.setter
    def grad(self, numbers: ArrayLike) -> None:
        self._grad[...] = broadcast_to_shape(numbers, self.shape)

    def take_snapshot(self) -> Array:
        """An immutable copy of the data. All snapshots between two writes share one copy."""
        return self._snapshots.take(self._data)

    def at(self, position: int) -> Parameter:
        """The weight at `position`, counting row by row. It is the same object every time."""
        if position not in self._values:
            self._values.setdefault(position, Parameter(self, position))
        return self._values[position]

    def flatten(self) -> Vector:
        """All the weights, row by row."""
        return Vector._of_owner(self, range(self.size), self._values)

    def _as_vector(self) -> Vector:
        return self.flatten() if len(self.shape) == 1 else Vector(list(self))

    # The array is the owner of its elements, as a multi-output node is of its outputs.

    width = size

    @property
    def _node(self) -> ParameterArray:
        return self

    def _get_parents(self) -> Sequence[Any]:
        return ()

    def read_data(self, indices: Indices) -> list[float]:
        numbers: list[float] = self._data.reshape(-1)[_as_numpy_index(indices)].tolist()
        return numbers

    @np.errstate(all="ignore")
    def accumulate_gradients(self, indices: Indices, gradients: Sequence[float]) -> None:
        if type(index := _as_numpy_index(indices)) is slice:
            self._grad.reshape(-1)[index] += gradients
        else:
            np.add.at(self._grad.reshape(-1), index, gradients)

    def create_element(self, index: int) -> Parameter:
        return Parameter(self, index)

    @staticmethod
    def _apply(op: Op, operands: Sequence[Any]) -> Vector:
        return Vector._apply(op, operands)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, ParameterArray) and not is_inside_model():  # as Values compare
            return self is other
        return reshape_vector(self.flatten(), self.shape).__eq__(other)

    def __ne__(self, other: Any) -> Any:
        if isinstance(other, ParameterArray) and not is_inside_model():
            return self is not other
        return reshape_vector(self.flatten(), self.shape).__ne__(other)

    __hash__ = object.__hash__

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        """A Value of a vector or a row of a matrix, or what NumPy's indexing selects."""
        if (
            isinstance(index, tuple)
            and len(index) == self.ndim == 2
            and set(map(type, index)) == {int}
        ):
            return self[index[0]][index[1]]
        if not isinstance(index, np.integer | int):
            return HANDLERS["getitem"](self, index)
        if not -len(self) <= index < len(self):
            raise IndexError(f"{self.name} has {len(self)} entries, so {index} is out of range")
        position = range(len(self))[index]
        if len(self.shape) == 1:
            return self.at(position)
        width = self.shape[1]
        return self.flatten()[position * width : (position + 1) * width]

    def __reduce__(self) -> tuple[Any, ...]:
        return ParameterArray, (self._data, self.name), (None, {"grad": self._grad})

    def __repr__(self) -> str:
        return f"ParameterArray({self.name!r}, {' × '.join(map(str, self.shape))})"


def _as_numpy_index(indices: Indices) -> Any:
    is_slice = type(indices) is range and indices.step > 0
    return slice(indices.start, indices.stop, indices.step) if is_slice else list(indices)  # type: ignore[union-attr]


class Parameter(Value):
    """A leaf whose data and gradient are one slot of a ParameterArray."""

    __slots__ = ("array", "position")

    def __init__(self, array: ParameterArray, position: int) -> None:
        self.array, self.position = array, position
        self.op = self.scope = self._call = self._left = self._right = None
        self._serial = 0  # as old as its array, whenever it was created

    @property
    def _node(self) -> ParameterArray:
        return self.array

    @property
    def _index(self) -> int:
        return self.position

    @property
    def _data(self) -> float:
        return float(self.array._data.item(self.position))

    @_data.setter
    def _data(self, number: float) -> None:
        self.array._data.flat[self.position] = number

    @property
    def grad(self) -> float:
        return float(self.array._grad.item(self.position))

    @grad.setter
    def grad(self, number: float) -> None:
        self.array._grad.flat[self.position] = number

    @property
    def name(self) -> str:  # type: ignore[override]
        indices = np.unravel_index(self.position, self.array.shape)
        return self.array.name + "".join(f"[{index}]" for index in indices)

    def __reduce__(self) -> tuple[Any, ...]:
        return ParameterArray.at, (self.array, self.position)
