"""The storage of a Vector: a list of Values, or some outputs of one node, created on demand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, Self

from autograd.core.value import Value

Indices = range | Sequence[int]


class ElementOwner(Protocol):
    """A multi-output node or a ParameterArray: it holds the data and gradients of its elements."""

    def read_data(self, indices: Indices) -> list[float]: ...
    def accumulate_gradients(self, indices: Indices, gradients: Sequence[float]) -> None: ...
    def create_element(self, index: int) -> Value: ...


def select(items: Sequence[Any], indices: Indices) -> Any:
    """`items[i]` for each of `indices`, with no Python bytecode for each."""
    if type(indices) is range and indices.step > 0:
        return items[indices.start : indices.stop : indices.step]
    return list(map(items.__getitem__, indices))


class VectorView:
    """`_indices` of the elements of `_owner`; or, with no owner, the list `_values`.

    All the views of one owner share `_cache`, so an element is the same object in each. The owner
    does not refer to the cache, since its elements refer to it, and that would be a cycle.
    """

    __slots__ = ("_cache", "_indices", "_owner", "_values")
    _owner: ElementOwner | None
    _indices: Indices
    _cache: dict[int, Value]
    _values: list[Value] | None  # all the elements, once they have been created

    @classmethod
    def _of_values(cls, values: list[Value]) -> Self:
        return cls._of_owner(None, range(len(values)), {}, values)

    @classmethod
    def _of_owner(
        cls, owner: Any, indices: Indices, cache: dict[int, Any], values: Any = None
    ) -> Self:
        view = object.__new__(cls)
        view._owner, view._indices, view._cache, view._values = owner, indices, cache, values
        return view

    def _select(self, indices: Indices) -> Self:
        if self._owner is None:
            return self._of_values(select(self._get_values(), indices))
        return self._of_owner(self._owner, select(self._indices, indices), self._cache)

    def _get_element(self, index: int) -> Value:
        if self._values is not None:
            return self._values[index]
        assert self._owner is not None
        if (element := self._cache.get(index := self._indices[index])) is None:
            element = self._cache.setdefault(index, self._owner.create_element(index))
        return element

    def _get_values(self) -> list[Value]:
        if self._values is None:
            self._values = list(map(self._get_element, range(len(self))))
        return self._values

    def _get_nodes(self) -> Sequence[Any]:
        if self._owner is not None:
            return (self._owner,)
        return [value._node for value in self._get_values()]

    def _read_data(self) -> list[float]:
        if self._owner is not None:
            return self._owner.read_data(self._indices)
        return [value._data for value in self._get_values()]

    def _accumulate(self, gradients: Sequence[float]) -> None:
        if self._owner is not None:
            self._owner.accumulate_gradients(self._indices, gradients)
            return
        for value, gradient in zip(self._get_values(), gradients):
            value.grad += gradient

    def __len__(self) -> int:
        return len(self._indices)
