"""Forward mode: tangents flow through a recorded graph, by the same partials as gradients do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import repeat
from operator import add
from typing import Any

import numpy as np

from autograd.core import ops
from autograd.core.backpropagation import backpropagate, find_dependent_nodes
from autograd.core.context import is_tracing, override_mode
from autograd.core.multi_output import MultiOutputNode
from autograd.core.singularities import PIECEWISE_OPS, REGULAR_OPS
from autograd.core.value import Value
from autograd.core.vector import Vector, as_vector
from autograd.core.vector_ops import ElementwiseNode, ReductionNode, multiply_gradient
from autograd.functional.fixed_point import FixedPointNode

# At its origin each of these takes its limit along the tangent. That makes the Hessian of
# abs(x)**2 or cos(norm(v)) exact at 0, where one fixed subgradient cannot be.
KINK_OPS = {ops.absolute, ops.hypot}
KINK_PARTIAL_OPS = {ops.abs_partial, ops.divide_no_nan}
PRODUCT_OPS = {ops.multiply, ops.multiply_no_nan, ops.dot}


def has_kink_partials(nodes: Sequence[Any]) -> bool:
    """Whether `nodes` compute the gradient of abs, hypot or norm, possibly at its origin."""
    for node in nodes:
        if node.op in KINK_PARTIAL_OPS and (is_tracing() or not np.all(node.operands[-1])):
            return True
    return False


class _NodeTable:
    """A Value for each scalar node and a Vector for each multi-output node, read by argument."""

    def __init__(self) -> None:
        self.entries: dict[int, Any] = {}

    def get(self, argument: Any, fallback: Any = None) -> Any:
        """The entry for a float, a Value or a Vector; None if none of its elements has one.

        The other elements of a Vector are taken from `fallback`, or are 0.
        """
        if type(argument) is float:
            return None
        if isinstance(argument, Value):
            entry = self.entries.get(id(argument._node))
            return entry if entry is None or argument._node is argument else entry[argument._index]  # type: ignore[attr-defined]
        if argument._owner is not None:
            entry = self.entries.get(id(argument._owner))
            return None if entry is None else entry._select(argument._indices)
        entries = list(map(self.get, argument))
        if all(entry is None for entry in entries):
            return None
        defaults = repeat(0.0) if fallback is None else fallback
        return Vector([x if entry is None else entry for entry, x in zip(entries, defaults)])


class _ForwardPass:
    def __init__(self, create_graph: bool, is_directional: bool) -> None:
        self.create_graph, self.is_directional = create_graph, is_directional
        self.tangents, self.limits = _NodeTable(), _NodeTable()
        self.after_pole: set[int] = set()  # the nodes whose tangent may be infinite

    def visit(self, node: Any) -> None:
        is_vector = isinstance(node, MultiOutputNode)
        arguments = node.arguments if is_vector else node._inputs
        tangents = list(map(self.tangents.get, arguments))
        if node.op.slopes is ops.zero_partials and node.op is not ops.abs_partial:
            return
        if all(tangent is None for tangent in tangents):
            return
        is_opaque = is_vector and not isinstance(node, ElementwiseNode | ReductionNode)
        may_have_pole = not is_opaque and node.op not in REGULAR_OPS
        if is_opaque:
            tangent: Any = _compute_node_tangent(node, tangents)
        else:
            tangent = self._apply_chain_rule(node, arguments, tangents)
        if may_have_pole or not self.after_pole.isdisjoint(map(id, node._get_parents())):
            self.after_pole.add(id(node))
        if type(tangent) is not float:
            self.tangents.entries[id(node)] = _broadcast(tangent, node)

    def _apply_chain_rule(self, node: Any, arguments: Sequence[Any], tangents: list[Any]) -> Any:
        op = node.op
        if self.is_directional and op in KINK_OPS | KINK_PARTIAL_OPS:
            directions = _get_directions(op, arguments, tangents)
            if op in KINK_OPS:
                arguments = directions
            else:
                self.limits.entries[id(node)] = _broadcast(op(*directions), node)
        elif op is ops.multiply_no_nan:
            limits = map(self.limits.get, arguments, arguments)
            arguments = [x if limit is None else limit for x, limit in zip(arguments, limits)]
        partials = self._compute_partials(node, arguments)
        may_be_infinite = not self.after_pole.isdisjoint(map(id, node._get_parents()))
        terms = [
            _multiply_tangent(op, arguments, tangent, partial, may_be_infinite)
            for tangent, partial in zip(tangents, partials)
            if tangent is not None
        ]
        if may_be_infinite and op in PRODUCT_OPS:
            half = len(tangents) // 2
            for a, b in zip(tangents[:half], tangents[half:]):
                if a is not None and b is not None:  # as in sqrt(x) * sqrt(x) at 0
                    terms.append(ops.where(ops.isinf(a) & ops.isinf(b), math.nan, 0.0))
        terms = [term for term in terms if type(term) is not float or term]
        if isinstance(node, ReductionNode):
            terms = [term._reduce(ops.total, count=node.width) for term in terms]
        total: Any = reduce(add, terms) if terms else 0.0
        return Value(total) if terms and type(total) is float else total

    def _compute_partials(self, node: Any, arguments: Sequence[Any]) -> Sequence[Any]:
        op = node.op
        if isinstance(node, ReductionNode) and op in (ops.maximum, ops.minimum):
            return node.record_vjp(Vector([1.0] * node.width))
        if isinstance(op, ops.BuiltinOp):
            return op.compute_partials(arguments)
        # A user's rule is written for scalars, and needs to accept Values only for a graph.
        if not isinstance(node, ElementwiseNode):
            return op.compute_partials(arguments if self.create_graph else node._operands)  # type: ignore[no-any-return]
        get_inputs = node.get_element_inputs if self.create_graph else node.get_element_operands
        rows = [op.compute_partials(list(get_inputs(index))) for index in range(node.width)]
        return list(map(Vector, zip(*rows)))


def _broadcast(entry: Any, node: Any) -> Any:
    if isinstance(node, MultiOutputNode) and not isinstance(entry, Vector):
        return Vector([entry] * node.width)
    return entry


def _get_directions(op: Any, arguments: Sequence[Any], tangents: list[Any]) -> list[Any]:
    """`arguments`, replaced by their tangents at the op's origin."""
    at_origin = ops.equal(op(*arguments) if op is ops.hypot else arguments[-1], 0.0)
    return [
        ops.where(at_origin, 0.0 if tangent is None else tangent, argument)
        for argument, tangent in zip(arguments, tangents)
    ]


def _multiply_tangent(
    op: Any, arguments: Sequence[Any], tangent: Any, partial: Any, may_be_infinite: bool
) -> Any:
    """tangent × partial, where 0 × ∞ is 0 only for a mask or a branch that was not taken."""
    if type(partial) is float and isinstance(op, ops.BuiltinOp):  # a constant
        return multiply_gradient(tangent, partial)
    is_high_root = op is ops.power and type(arguments[1]) is float and 0 < arguments[1] < 0.5
    if op is ops.cbrt or is_high_root:  # as in (x**3) ** (1/3) at 0
        return tangent * partial
    term = multiply_gradient(tangent, partial)
    if may_be_infinite and op not in PIECEWISE_OPS | PRODUCT_OPS:  # as in sqrt(x)**2 at 0
        return ops.mark_indeterminate(term, partial, ops.logical_not(ops.isfinite(tangent)))
    return term


def _compute_node_tangent(node: MultiOutputNode, tangents: list[Any]) -> Vector:
    """The tangent of a layer, a loop or a fixed point, which define only u ↦ Jᵀu.

    That map is linear, so its own vjp is v ↦ Jv at any u.
    """
    if hasattr(node, "record_jvp"):
        return node.record_jvp(*tangents)  # type: ignore[no-any-return]

    def pair_with_tangents(cotangent: Vector) -> list[tuple[Vector, Vector]]:
        return [
            (as_vector(gradient), as_vector(tangent))
            for gradient, tangent in zip(node.record_vjp(cotangent), tangents)
            if tangent is not None and type(gradient) is not float
        ]

    if isinstance(node, FixedPointNode):  # whose vjp has no derivative: one solve for each output
        rows = [pair_with_tangents(Vector(row)) for row in np.eye(node.width)]
        return Vector([sum(multiply_gradient(*pair).sum() for pair in row) for row in rows])
    cotangent = ops.identity(Vector([0.0] * node.width))
    seeds = pair_with_tangents(cotangent)
    nodes = [x for gradient, _ in seeds for x in find_dependent_nodes(cotangent, gradient)]
    return Vector(backpropagate(nodes, seeds, create_graph=True)[cotangent])


@override_mode(recording=True)
def propagate_tangents(
    nodes: Sequence[Any], x: Vector, tangent: Vector, y: Vector, create_graph: bool
) -> Vector:
    """∂y/∂x · tangent, where x is all the outputs of one node and `nodes` lead from it to y."""
    forward_pass = _ForwardPass(create_graph, has_kink_partials(nodes))
    forward_pass.tangents.entries[id(x._owner)] = tangent
    for node in nodes:
        forward_pass.visit(node)
    result = forward_pass.tangents.get(y)
    return Vector([0.0] * len(y) if result is None else result)
