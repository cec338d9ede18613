"""The nodes of Vectors. Each applies one scalar op many times, and has no rule of its own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from autograd.core import ops
from autograd.core.multi_output import Element, MultiOutputNode
from autograd.core.op import Op, as_float
from autograd.core.value import Value, get_data, propagate_to_inputs
from autograd.core.vector_view import VectorView


class VectorElement(Element):
    """An element of a vector op. It has the inputs that the scalar op would have recorded."""

    __slots__ = ()

    @property
    def _inputs(self) -> tuple[Any, ...]:
        return tuple(self._node.get_element_inputs(self._index))

    @property
    def _operands(self) -> Any:
        return tuple(self._node.get_element_operands(self._index))

    @property
    def is_detached(self) -> bool:  # type: ignore[override]
        return bool(self._node.is_detached)

    def _backward(self) -> None:
        propagate_to_inputs(self)


class VectorNode(MultiOutputNode):
    """`operands` holds the data of each argument at the time: a float, or a list of them."""

    __slots__ = ("operands",)
    op: Op
    operands: list[Any]
    is_detached = False

    def get_element_inputs(self, index: int) -> Iterable[Any]:
        return ()

    def get_element_operands(self, index: int) -> Iterable[float]:
        return ()

    def create_element(self, index: int) -> Value:
        return VectorElement(self, index)

    def evaluate(self, op: Op) -> list[float]:
        """The data of the outputs."""
        arguments = self.arguments
        self.operands = [
            x._read_data() if isinstance(x, VectorView) else get_data(x) for x in arguments
        ]
        data = list(self._map(op.function))
        return data if {float}.issuperset(map(type, data)) else list(map(as_float, data))

    def _map(self, function: Any) -> Iterable[Any]:
        """`function(*operands)` for each output."""
        raise NotImplementedError


class LeafNode(VectorNode):
    """The numbers of `Vector([1.0, 2.0])`. As in any leaf, their gradients accumulate."""

    __slots__ = ()

    def _backward(self) -> None:
        pass


class DetachedLeafNode(LeafNode):
    __slots__ = ()
    is_detached = True


class ElementwiseNode(VectorNode):
    """yᵢ = op(aᵢ, bᵢ, …), where a scalar argument is broadcast."""

    __slots__ = ()

    def get_element_inputs(self, index: int) -> Iterable[Any]:
        return [x._get_element(index) if isinstance(x, VectorView) else x for x in self.arguments]

    def get_element_operands(self, index: int) -> Iterable[float]:
        return [x[index] if type(x) is list else x for x in self.operands]

    def _map(self, function: Any) -> Iterable[Any]:
        return map(function, *self._get_columns())

    def _get_columns(self) -> list[Iterable[float]]:
        return [x if type(x) is list else repeat(x, self.width) for x in self.operands]

    def compute_vjp(self, gradients: list[float], accumulate: bool) -> Sequence[Any]:
        if isinstance(self.op, ops.BuiltinOp):
            partials = self._map(self.op.slopes)
        else:  # a user's rule may raise in a branch that was not taken
            zeros, rows = ops.zero_partials(*self.operands), zip(*self._get_columns())
            partials = [
                self.op.compute_partials(x) if g else zeros for g, x in zip(gradients, rows)
            ]
        results: list[Any] = []
        for argument, column in zip(self.arguments, zip(*partials)):
            if type(argument) is float:
                results.append(0.0)
                continue
            terms = [g * p if g and p else 0.0 for g, p in zip(gradients, column)]
            results.append(terms if isinstance(argument, VectorView) else sum(terms))
        return results

    def record_vjp(self, gradients: Any) -> Sequence[Any]:
        if isinstance(self.op, ops.BuiltinOp):
            partials = self.op.compute_partials(self.arguments)
        else:  # a user's rule is written for scalars
            inputs = map(self.get_element_inputs, range(self.width))
            partials = tuple(zip(*map(self.op.compute_partials, inputs)))  # type: ignore[arg-type]
        results = []
        for argument, partial in zip(self.arguments, partials):
            terms = 0.0 if type(argument) is float else multiply_gradient(gradients, partial)
            is_broadcast = isinstance(terms, VectorView) and not isinstance(argument, VectorView)
            results.append(terms._reduce(ops.total)[0] if is_broadcast else terms)  # type: ignore[union-attr]
        return results


class ReductionNode(VectorNode):
    """yᵢ = op(*aᵢ) or op(*aᵢ, *bᵢ), where aᵢ is the i-th of `width` equal segments of a."""

    __slots__ = ()

    @property
    def segment_size(self) -> int:
        return len(self.arguments[0]) // self.width

    def _get_segment(self, vectors: Iterable[Sequence[Any]], index: int) -> list[Any]:
        size, items = self.segment_size, list[Any]()
        for vector in vectors:
            items += vector[index * size : (index + 1) * size]
        return items

    def get_element_inputs(self, index: int) -> Iterable[Any]:
        return self._get_segment([x._get_values() for x in self.arguments], index)

    def get_element_operands(self, index: int) -> Iterable[float]:
        return self._get_segment(self.operands, index)

    def _map(self, function: Any) -> Iterable[Any]:
        return [function(*self.get_element_operands(index)) for index in range(self.width)]

    def compute_vjp(self, gradients: list[float], accumulate: bool) -> Sequence[Any]:
        size, results = self.segment_size, [list[float]() for _ in self.arguments]
        for gradient, partials in zip(gradients, self._map(self.op.slopes)):
            terms = [gradient * p if gradient and p else 0.0 for p in partials]
            for number, result in enumerate(results):
                result += terms[number * size : (number + 1) * size]
        return results

    def record_vjp(self, gradients: Any) -> Sequence[Any]:
        def repeat_outputs(outputs: Any) -> Any:
            return outputs._repeat(self.segment_size)

        if self.op in (ops.maximum, ops.minimum):
            (x,) = self.arguments
            is_extremum = ops.equal(x, repeat_outputs(x._reduce(self.op, count=self.width)))
            tie_counts = is_extremum._reduce(ops.total, count=self.width)
            partials = (is_extremum / repeat_outputs(tie_counts),)
        else:  # the rules of sum and dot hold for whole vectors as they do for scalars
            partials = self.op.compute_partials(self.arguments)
        return [multiply_gradient(repeat_outputs(gradients), partial) for partial in partials]


class ConcatNode(MultiOutputNode):
    """While tracing: its arguments, end to end."""

    __slots__ = ()

    def record_vjp(self, gradients: Any) -> Sequence[Any]:
        results, start = [], 0
        for argument in self.arguments:
            results.append(gradients[start : (start := start + len(argument))])
        return results


def multiply_gradient(gradient: Any, partial: Any) -> Any:
    """`multiply_no_nan(gradient, partial)`, simplified where a factor is a finite constant."""
    for constant, other in ((partial, gradient), (gradient, partial)):
        if isinstance(constant, (float, int)):
            if constant in (0.0, 1.0, -1.0):
                return 0.0 if constant == 0.0 else other if constant == 1.0 else -other
            if constant - constant == 0.0:  # finite
                return other * constant
    return ops.multiply_no_nan(gradient, partial)
