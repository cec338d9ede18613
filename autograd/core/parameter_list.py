"""`Parameters`: many weights as one flat sequence, without an object for each."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from autograd.core.array_copy import broadcast_to_shape, make_read_only_copy
from autograd.core.graph import sort_nodes, topological_order
from autograd.core.op import is_sequence
from autograd.core.parameter_array import Parameter, ParameterArray
from autograd.core.value import Value
from autograd.core.vector import Array, Vector
from autograd.core.vector_ops import LeafNode


class Parameters(Sequence[Value]):
    """A lazy sequence of distinct Values, from any nesting of Values and ParameterArrays.

    `data` and `grad` read and write them all at once, as flat arrays.

    >>> weights = Parameters([ParameterArray([[1.0, 2.0]]), Value(3.0)])
    >>> weights.data = weights.data * 2
    >>> weights, weights[1].data
    (Parameters(3 values), 4.0)
    """

    def __init__(self, items: Iterable[Any] = ()) -> None:
        unique = dict.fromkeys(_flatten(items))
        self.parts: list[ParameterArray | Vector] = []  # whole arrays, and runs of single Values
        distinct = [x for x in unique if type(x) is not Parameter or x.array not in unique]
        for are_values, group in groupby(distinct, lambda item: isinstance(item, Value)):
            run: list[Any] = list(group)
            self.parts += [Vector(run)] if are_values else run
        sizes = (
            part.size if isinstance(part, ParameterArray) else len(part) for part in self.parts
        )
        self._starts = [0, *accumulate(sizes)]

    @property
    def data(self) -> Array:
        return self._read("data")

    @data.setter
    def data(self, numbers: ArrayLike) -> None:
        self._write("data", numbers)

    @property
    def grad(self) -> Array:
        return self._read("grad")

    @grad.setter
    def grad(self, numbers: ArrayLike) -> None:
        self._write("grad", numbers)

    def zero_grad(self) -> None:
        for part in self.parts:
            if isinstance(part, ParameterArray):
                part.grad.fill(0.0)
            else:
                part.grad = 0.0

    def _read(self, field: str) -> Array:
        parts = [getattr(part, field) for part in self.parts]
        return make_read_only_copy(np.concatenate(parts or [[]], axis=None))

    def _write(self, field: str, numbers: ArrayLike) -> None:
        flat = broadcast_to_shape(numbers, (len(self),))
        for part, start, stop in zip(self.parts, self._starts, self._starts[1:]):
            if isinstance(part, ParameterArray):
                getattr(part, field).reshape(-1)[:] = flat[start:stop]
            else:
                setattr(part, field, flat[start:stop])

    def find_indices(self, parts: Iterable[ParameterArray | Vector]) -> list[Array]:
        """The index in this sequence of each Value of each of `parts`, or −1 if it is absent."""
        whole, single, scattered = self._index()

        def position(value: Value) -> int:
            if isinstance(value, Parameter) and value.array in whole:
                return whole[value.array] + value.position
            return single.get(value, -1)

        indices = []
        for part in parts:
            if not isinstance(part, ParameterArray):
                indices.append(np.array([position(value) for value in part], dtype=int))
            elif part in whole:
                indices.append(whole[part] + np.arange(part.size))
            else:
                indices.append(np.full(part.size, -1))
                for value in scattered.get(part, ()):
                    indices[-1][value.position] = single[value]
        return indices

    def check_no_stale_values(self, used: Iterable[Value], older_than: Value | None = None) -> None:
        """Raise if the Values `used` were computed from these weights before training began."""
        if older_than is not None:
            nodes = topological_order(used, since=older_than._serial)
            used = [node for node in nodes if node._serial < older_than._serial]
        ancestors = topological_order(node for node in used if node._inputs)
        leaves = Vector([x for x in ancestors if isinstance(x, Value) and not x._inputs])
        arrays = [array for node in ancestors for array in getattr(node, "arrays", ())]
        if ancestors and any(
            (indices >= 0).any() for indices in self.find_indices([leaves, *arrays])
        ):
            raise ValueError(
                "the model or the penalty uses a Value that was computed from the weights before "
                "training began, so it would not change as they do. Compute it inside the "
                "function, or use its .detach() to hold it fixed"
            )

    def _index(self) -> _OffsetIndex:
        index = _OffsetIndex({}, {}, {})
        for part, start in zip(self.parts, self._starts):
            if isinstance(part, ParameterArray):
                index.whole[part] = start
            else:
                index.single.update(zip(part, range(start, start + len(part))))
        for value in index.single:
            if isinstance(value, Parameter):
                index.scattered.setdefault(value.array, []).append(value)
        return index

    def find_dependencies(self, roots: Sequence[Value]) -> Array:
        """Return a mask of the Values that `roots` depend on. An array counts as a whole."""
        nodes = sort_nodes(roots)
        reached = {id(x) for node in nodes for x in (node, *getattr(node, "arrays", ()))}
        singles = [x for part in self.parts if isinstance(part, Vector) for x in part]
        if any(isinstance(value._node, LeafNode) for value in singles):  # several Values, one node
            reached.update(map(id, topological_order(roots)))
        masks = [
            np.full(part.size, id(part) in reached)
            if isinstance(part, ParameterArray)
            else np.array([id(getattr(x, "array", x)) in reached for x in part], bool)
            for part in self.parts
        ]
        return np.concatenate(masks)

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Value]:
        for part in self.parts:
            yield from map(part.at, range(part.size)) if isinstance(part, ParameterArray) else part

    def __getitem__(self, index: Any) -> Any:
        position = range(len(self))[index]
        if isinstance(position, range):
            return [self[k] for k in position]
        number = bisect_right(self._starts, position) - 1
        part, offset = self.parts[number], position - self._starts[number]
        return part.at(offset) if isinstance(part, ParameterArray) else part[offset]

    def __add__(self, other: Iterable[Any]) -> Parameters:
        return Parameters([self, other])

    def __radd__(self, other: Iterable[Any]) -> Parameters:
        return Parameters([other, self])

    def __repr__(self) -> str:
        return f"Parameters({len(self):,} values)"


class _OffsetIndex(NamedTuple):
    whole: dict[ParameterArray, int]  # where each whole array starts
    single: dict[Value, int]
    scattered: dict[ParameterArray, list[Parameter]]  # the singles that belong to an array


def _flatten(item: Any) -> Iterator[Value | ParameterArray]:
    if isinstance(item, (Value, ParameterArray)):
        yield item
    elif isinstance(item, Parameters):
        yield from _flatten(item.parts)
    elif is_sequence(item) or isinstance(item, Iterator):
        for inner in item:
            if isinstance(inner, Value):  # as most are, and a generator for each would be slow
                yield inner
            else:
                yield from _flatten(inner)
    else:
        raise TypeError(
            f"expected Values, got {type(item).__name__}. Pass model.parameters() or a list"
        )
