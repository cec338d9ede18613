"""While tracing: the nodes that move a vector between axes, and their transposes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autograd.batch.axes import find_finest_axis, require_route
from autograd.batch.tables import Index
from autograd.core import ops
from autograd.core.context import MODE
from autograd.core.graph import sort_nodes
from autograd.core.multi_output import MultiOutputNode, make_placeholder_op
from autograd.core.op import is_sequence
from autograd.core.vector import Vector, as_vector

GATHER, SEGMENT_REDUCE, REDUCE_ROWS = map(make_placeholder_op, ("gather", "reduce", "total"))


class CrossRowNode(MultiOutputNode):
    """Reads its one argument in the rows of `input_axis`, and has its outputs on `axis`."""

    __slots__ = ("axis", "input_axis")

    def __init__(self, x: Vector, input_axis: str | None, axis: str | None) -> None:
        super().__init__([x], len(x))
        self.input_axis, self.axis = input_axis, axis

    def make_unbroadcast(self, nodes: Sequence[Any]) -> Callable[[Any, Any, Any], Any]:
        """The transpose of implicit broadcasts, for `backpropagate`.

        A graph's readout may be used at each of its nodes. Its gradient is then a sum over them.
        """
        mode, axes = MODE.get(), infer_axes(nodes)
        assert mode.trace is not None
        indices = mode.trace.indices

        def unbroadcast(node: Any, argument: Any, gradient: Any) -> Any:
            if type(argument) is float or (type(gradient) is float and not gradient):
                return gradient
            axis = axes[id(node)]
            if isinstance(node, CrossRowNode):
                axis = node.input_axis or axes.get(id(node.arguments[0]._get_nodes()[0]))
            parents = as_vector(argument)._get_nodes()
            targets = [axes.get(id(parent), mode.axis) for parent in parents]
            if len(set(targets)) > 1:  # a vector that joins numbers of several axes
                return [unbroadcast(node, *pair) for pair in zip(argument, gradient)]
            if axis is None or not targets or targets[0] == axis:
                return gradient
            total = as_vector(gradient)
            if targets[0] is None:
                total = trace_row_reduction(total, axis)
            else:
                for index in require_route(indices, axis, targets[0]):
                    total = trace_segment_reduction(total, index, "sum")
            return total if is_sequence(argument) else total[0]

        return unbroadcast


class GatherNode(CrossRowNode):
    __slots__ = ("index",)

    def __init__(self, x: Vector, index: Index) -> None:
        super().__init__(x, index.into, index.axis)
        self.index: Any = index

    def record_vjp(self, gradients: Vector) -> Sequence[Any]:
        return [trace_segment_reduction(gradients, self.index, "sum")]

    def record_jvp(self, tangent: Vector) -> Vector:
        return trace_gather(tangent, self.index)


class SegmentReductionNode(CrossRowNode):
    """The "sum" or "max" of the rows that `index` maps to each row."""

    __slots__ = ("index", "reduction")

    def __init__(self, x: Vector, index: Index, reduction: str) -> None:
        super().__init__(x, index.axis, index.into)
        self.index: Any = index
        self.reduction = reduction

    def record_vjp(self, gradients: Vector) -> Sequence[Any]:
        if self.reduction == "sum":
            return [trace_gather(gradients, self.index)]
        is_maximum, tie_counts = self._find_maxima()
        return [ops.multiply_no_nan(trace_gather(gradients / tie_counts, self.index), is_maximum)]

    def record_jvp(self, tangent: Vector) -> Vector:
        if self.reduction == "sum":
            return trace_segment_reduction(tangent, self.index, "sum")
        is_maximum, tie_counts = self._find_maxima()
        total = trace_segment_reduction(ops.where(is_maximum, tangent, 0.0), self.index, "sum")
        return as_vector(ops.divide_no_nan(total, tie_counts))

    def _find_maxima(self) -> tuple[Vector, Vector]:
        """Which inputs attain their segment's maximum, and how many do in each segment."""
        (x,), index = self.arguments, self.index
        is_maximum = ops.equal(x, trace_gather(trace_segment_reduction(x, index, "max"), index))
        return is_maximum, trace_segment_reduction(as_vector(is_maximum), index, "sum")


class RowReductionNode(CrossRowNode):
    """The sum over all rows of `input_axis`; without one, the mean over the argument's own rows."""

    __slots__ = ()

    def __init__(self, x: Vector, input_axis: str | None) -> None:
        super().__init__(x, input_axis, None)

    def record_vjp(self, gradients: Vector) -> Sequence[Any]:
        if self.input_axis is not None:
            return [gradients]
        (parent, *_) = self.arguments[0]._get_nodes()
        axis = infer_axes([parent]).get(id(parent))
        return [gradients / trace_row_reduction(Vector([1.0]), axis)[0] if axis else gradients]

    def record_jvp(self, tangent: Vector) -> Vector:
        return trace_row_reduction(tangent, self.input_axis)


def infer_axes(roots: Sequence[Any]) -> dict[int, str | None]:
    """By id, the axis of each traced node behind `roots`: at least that of the running code."""
    mode, axes = MODE.get(), dict[int, str | None]()
    assert mode.trace is not None
    for node in sort_nodes(roots, since=mode.trace.start):
        if isinstance(node, CrossRowNode):
            axes[id(node)] = node.axis
        elif node._serial > mode.trace.start:
            candidates = {axes.get(id(parent)) for parent in node._get_parents()}
            candidates |= {mode.axis, getattr(node, "axis", None)}
            axes[id(node)] = find_finest_axis(mode.trace.indices, candidates)
    return axes


def trace_gather(x: Vector, index: Index) -> Vector:
    return Vector.from_node(GatherNode(x, index), GATHER) if len(x) else x


def trace_segment_reduction(x: Vector, index: Index, reduction: str) -> Vector:
    if not len(x):
        return x
    return Vector.from_node(SegmentReductionNode(x, index, reduction), SEGMENT_REDUCE)


def trace_row_reduction(x: Vector, axis: str | None) -> Vector:
    return Vector.from_node(RowReductionNode(x, axis), REDUCE_ROWS) if len(x) else x
