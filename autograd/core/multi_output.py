"""A node that computes several Values at once: a vector op, a layer, a compiled call."""

from __future__ import annotations

from collections.abc import Sequence
from operator import add
from typing import Any

from autograd.core.graph import Node
from autograd.core.op import Op
from autograd.core.value import UNKNOWN, Value, as_value
from autograd.core.vector_view import Indices, VectorView, select


class MultiOutputNode(Node):
    """Holds the data and the gradients of its outputs, which become Values only on demand.

    Each of `arguments` is a Value, a float or a Vector. `arrays` are the ParameterArrays that the
    node uses whole. `Vector.from_node` binds a node, and returns its outputs.
    """

    __slots__ = ("_data", "_gradients", "arguments", "arrays", "width")
    _data: list[float] | None  # None while tracing
    _gradients: list[float]

    def __init__(self, arguments: Sequence[Any], width: int, arrays: Sequence[Any] = ()) -> None:
        self.arguments, self.width, self.arrays = tuple(arguments), width, tuple(arrays)

    def compute_vjp(self, gradients: list[float], accumulate: bool) -> Sequence[Any]:
        """From the outputs' gradients, each argument's: a float, or a list for a Vector.

        If `accumulate` is true, also add to the gradients of `arrays`.
        """
        return ()

    def record_vjp(self, gradients: Any) -> Sequence[Any]:
        """The same from a Vector, as Values and Vectors that can be differentiated again."""
        return ()

    def expand_output(self, index: int) -> tuple[Sequence[Any], Sequence[float], Sequence[float]]:
        """One output's inputs, operands and partial derivatives, as if it were a scalar op."""
        raise NotImplementedError

    def compute_input_gradients(self, gradients: list[float]) -> list[float]:
        """`compute_vjp`, with one float for each of `_inputs`."""
        parts = self.compute_vjp(gradients, accumulate=False)
        return [x for part in parts for x in (part if isinstance(part, list) else [part])]

    def _backward(self) -> None:
        if any(self._gradients):
            self._propagate(self._gradients)

    def _propagate(self, gradients: list[float]) -> None:
        for argument, gradient in zip(self.arguments, self.compute_vjp(gradients, True)):
            if isinstance(argument, VectorView):
                argument._accumulate(gradient)
            elif type(argument) is not float:
                argument.grad += gradient

    def read_data(self, indices: Indices) -> list[float]:
        return [UNKNOWN] * len(indices) if self._data is None else select(self._data, indices)

    def accumulate_gradients(self, indices: Indices, gradients: Sequence[float]) -> None:
        add_at(self._gradients, indices, gradients)

    def create_element(self, index: int) -> Value:
        return NodeOutput(self, index)

    @property
    def _inputs(self) -> tuple[Any, ...]:
        inputs: list[Any] = []
        for x in self.arguments:
            inputs += x._get_values() if isinstance(x, VectorView) else [x]
        return tuple(inputs)

    def _get_parents(self) -> Sequence[Any]:
        parents: list[Any] = []
        for x in self.arguments:
            if type(x) is not float:
                parents += x._get_nodes() if isinstance(x, VectorView) else [x._node]
        return parents

    def _abstract(self) -> int:
        self._data = None
        return 1 + (self.width + len(self.arguments)) // 16

    def _detach(self) -> Any:
        return self  # `Vector.from_node` detaches the outputs


def add_at(totals: list[float], indices: Indices, terms: Sequence[float]) -> None:
    """totals[indices[k]] += terms[k]"""
    if type(indices) is range and indices.step == 1:
        segment = slice(indices.start, indices.stop)
        totals[segment] = map(add, totals[segment], terms)
        return
    for index, term in zip(indices, terms):
        totals[index] += term


class Element(Value):
    """Output `_index` of a multi-output node, which holds its gradient."""

    __slots__ = ("_index", "_node")
    _node: Any

    def __init__(self, node: MultiOutputNode, index: int) -> None:
        self._node, self._index, self.name = node, index, None
        self._data = UNKNOWN if node._data is None else node._data[index]
        self.op, self.scope, self._call, self._offset = (
            node.op,
            node.scope,
            node._call,
            node._offset,
        )
        self._serial = node._serial + (index + 1) / (node.width + 1)  # in order, before any user

    @property
    def grad(self) -> float:
        return 0.0 if self._data is UNKNOWN else float(self._node._gradients[self._index])

    @grad.setter
    def grad(self, gradient: float) -> None:
        self._node._gradients[self._index] = gradient

    @property
    def data(self) -> float:
        return super().data

    @data.setter
    def data(self, number: float) -> None:
        Value.data.fset(self, number)  # type: ignore[attr-defined]
        self._node._data[self._index] = self._data

    def _get_scalar_inputs(self) -> tuple[Any, ...] | None:
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._node, self._index), (None, {"name": self.name})


class NodeOutput(Element):
    """An output of a layer, a fixed point or a compiled call. Its only input is that node.

    To users it is a Value like any other: its scalar inputs are expanded when they read them.
    """

    __slots__ = ()

    @property
    def _inputs(self) -> tuple[Any, ...]:
        return (self._node,)

    @property
    def _operands(self) -> int:
        return self._index

    @property
    def inputs(self) -> tuple[Value, ...]:
        return tuple(map(as_value, self._node.expand_output(self._index)[0]))

    @property
    def operands(self) -> tuple[float, ...]:
        return tuple(self._node.expand_output(self._index)[1])

    @property
    def slopes(self) -> tuple[float, ...]:
        return tuple(self._node.expand_output(self._index)[2])

    def _backward(self) -> None:
        gradients = [0.0] * self._node.width
        gradients[self._index] = self.grad
        self._node._propagate(gradients)


def make_placeholder_op(name: str) -> Op:
    """An op that only names what a multi-output node or the compiler does."""
    return Op(name, _not_callable, _not_callable)


def _not_callable(*operands: Any) -> Any:
    raise TypeError("this op only labels a node of the graph; it cannot be called")
