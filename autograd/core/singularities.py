"""What the chain rule's 0 × ∞ is: 0 behind a mask or a branch not taken, and otherwise NaN.

At a pole such as sqrt(0), a gradient of 0 may be structural, as in `where(x > 0, sqrt(x), 0)`, or
hold only at that point, as in `sqrt(x) ** 2`, whose derivative is 1. To tell them apart, move every
pole's output a step away, keep every branch as it was, and see whether the gradient is still 0.
Eager code does so here; `compiler/passes/singularities.py` does the same to compiled programs.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from autograd.core import ops
from autograd.core.graph import topological_order
from autograd.core.multi_output import MultiOutputNode, NodeOutput
from autograd.core.op import Op
from autograd.core.value import Value, get_data
from autograd.core.vector import Vector
from autograd.core.vector_ops import ElementwiseNode

STEP = 2.0**-10
FINITE_STAND_IN = 8.0  # for an infinite output; small enough that exp and tanh do not saturate
# Where a user's op whose slope is not finite counts as having a pole, and not as overflowing.
USER_POLE_POINTS = (-1.0, 0.0, 1.0)


class Pole(NamedTuple):
    """The derivative by operand `position` is infinite where that operand is in `points`."""

    position: int
    points: tuple[float, ...]


# fmt: off
POLES: dict[Op, Pole] = {
    **dict.fromkeys([ops.sqrt, ops.cbrt, ops.power, ops.log, ops.log2, ops.log10], Pole(0, (0.0,))),
    **dict.fromkeys([ops.asin, ops.acos, ops.atanh], Pole(0, (-1.0, 1.0))),
    ops.divide: Pole(1, (0.0,)), ops.log1p: Pole(0, (-1.0,)), ops.acosh: Pole(0, (1.0,)),
    ops.attach_partial: Pole(1, USER_POLE_POINTS),
}
REGULAR_OPS = {*ops.OPS.values()} - {*POLES}
# Their partial derivatives are 0 on whole intervals, so they act as masks.
PIECEWISE_OPS = {
    ops.where, ops.take, ops.relu, ops.leaky_relu, ops.elu, ops.clip, ops.maximum, ops.minimum,
}
# fmt: on


def is_at_pole(op: Op, operands: Sequence[Any]) -> Any:
    """Whether `op` has an infinite derivative at `operands`: floats, Values or IR nodes.

    The result is the constant False if constant operands rule that out.
    """
    if op not in POLES:
        return False
    index, points = POLES[op]
    if op is ops.attach_partial:
        _, x, slope = operands
        return ops.logical_and(ops.equal(x * x * x, x), ops.logical_not(ops.isfinite(slope)))
    is_root = ops.less(operands[1], 1.0) if op is ops.power else True
    if is_root is False:
        return False
    x = abs(operands[index]) if len(points) > 1 else operands[index]
    is_at_point = ops.equal(x, points[-1])
    return is_at_point if is_root is True else ops.logical_and(is_at_point, is_root)


def is_at_flat_zero(op: Op, operands: Sequence[Any]) -> Any:
    """Whether `op` is a power at 0, other than a square, whose derivative vanishes there.

    A root can undo that, as in (x**3) ** (1/3). A square is even, so 0 is right for any function
    of it that has a derivative, and is what a distance such as sqrt(x**2 + y**2) needs.
    """
    if op is not ops.power:
        return False
    is_flat = ops.logical_and(
        ops.less(1.0, operands[1]), ops.logical_not(ops.equal(operands[1], 2.0))
    )
    return False if is_flat is False else ops.logical_and(ops.equal(operands[0], 0.0), is_flat)


def perturb_output(y: Any) -> Any:
    """The output of an op at its pole, moved a step into the op's range."""
    finite = ops.where(y, y * (1.0 - STEP), STEP)
    return ops.where(ops.isinf(y), ops.copysign(FINITE_STAND_IN, y), finite)


def mark_singularity(op: Op, operands: Sequence[Any], index: int, gradient: Any, term: Any) -> Any:
    """For traced code: `term`, the gradient of operand `index`, marked where it may be 0 × ∞."""
    if op not in POLES or index != POLES[op].position or float in (type(gradient), type(term)):
        return term
    at_pole, at_flat_zero = is_at_pole(op, operands), is_at_flat_zero(op, operands)
    if isinstance(gradient, Vector) and not isinstance(term, Vector):  # the operand is broadcast
        gradient = abs(gradient).sum()
        at_pole, at_flat_zero = (
            x.any() if isinstance(x, Vector) else x for x in (at_pole, at_flat_zero)
        )
    if at_pole is not False:
        term = ops.mark_indeterminate(term, gradient, at_pole)
    if at_flat_zero is not False:
        term = ops.mark_indeterminate(term, 1.0 / gradient, at_flat_zero)
    return term


class SingularityGuard:
    """For one eager backward pass. Each of `seeds` is a Value or a Vector, and its gradient."""

    def __init__(self, nodes: Iterable[Any], seeds: Sequence[tuple[Any, Any]]) -> None:
        self._seeds = seeds
        # By the id of each node at a pole or a flat zero: (output index, operand position).
        self.singular: dict[int, list[tuple[int, int]]] = {}
        self._poles: set[tuple[int, int]] = set()  # (node id, output index)
        for node in [node for node in nodes if node.op not in REGULAR_OPS]:
            if node.op in POLES:
                self._visit_builtin(node)
            elif isinstance(node, Value | ElementwiseNode) and node.op is not None:
                for index, operands in _enumerate_operands(node):
                    for position in _find_user_poles(node.op, operands):
                        self._add_output(node, index, position, is_pole=True)

    def _visit_builtin(self, node: Any) -> None:
        position, points = POLES[node.op]
        column = node.operands[position]
        if not (any(x in column for x in points) if type(column) is list else column in points):
            return
        if node.op is ops.power and node.operands[1] == 2.0:  # the usual power, never singular
            return
        for index, operands in _enumerate_operands(node):
            if (is_pole := is_at_pole(node.op, operands)) or is_at_flat_zero(node.op, operands):
                self._add_output(node, index, position, is_pole)

    def _add_output(self, node: Any, index: int, position: int, is_pole: bool) -> None:
        self.singular.setdefault(id(node), []).append((index, position))
        if is_pole:
            self._poles.add((id(node), index))

    def find_indeterminate_inputs(self, node: Any, gradients: Any) -> list[Value]:
        """The inputs of `node` whose gradient must be NaN, given the gradients of its outputs."""
        inputs, is_scalar = [], isinstance(node, Value)
        for index, position in self.singular[id(node)]:
            gradient = get_data(gradients if is_scalar else gradients[index])
            if (key := (id(node), index)) in self._poles:
                is_indeterminate = not gradient and self._perturbed_gradients.get(key)
            else:
                is_indeterminate = math.isinf(gradient)
            if is_indeterminate:
                sources = node._inputs if is_scalar else node.get_element_inputs(index)
                inputs.append(sources[position])
        return [x for x in inputs if type(x) is not float]

    @cached_property
    def _perturbed_gradients(self) -> dict[tuple[int, int], float]:
        """The gradient of each Value after a pole, with the poles' outputs perturbed."""
        seeds = [
            pair
            for target, seed in self._seeds
            for pair in (zip(target, seed) if isinstance(target, Vector) else [(target, seed)])
        ]
        order = topological_order([value for value, _ in seeds])
        data: dict[Any, float] = {}  # of the Values that follow a pole
        steps = []
        for node in order:
            key, keys = _get_key(node), list(map(_get_key, node._inputs))
            if key in self._poles:
                data[key] = perturb_output(node._data)
            elif data.keys().isdisjoint(keys) or node.op.is_predicate:
                continue
            elif isinstance(node, MultiOutputNode | NodeOutput) or not isinstance(
                node.op, ops.BuiltinOp
            ):
                data[key] = perturb_output(node._data) if isinstance(node, Value) else 0.0
            else:
                data[key] = node.op.function(*map(data.get, keys, node._operands))
            steps.append((node, key, keys))
        gradients: dict[Any, Any] = {}
        for value, seed in seeds:
            gradients[_get_key(value)] = gradients.get(_get_key(value), 0.0) + get_data(seed)
        for node, key, keys in reversed(steps):
            for source, term in zip(keys, _compute_terms(node, key, keys, data, gradients)):
                gradients[source] = gradients.get(source, 0.0) + term
        return gradients


def _enumerate_operands(node: Any) -> Iterable[tuple[int, Any]]:
    """The index and the operands of each output of a scalar or an elementwise op."""
    if isinstance(node, Value):
        return [(0, node.operands)]
    return enumerate(map(node.get_element_operands, range(node.width)))


def _find_user_poles(op: Op, operands: Sequence[float]) -> list[int]:
    """The positions of the operands at which a user's op has no finite slope."""
    positions = [k for k, x in enumerate(operands) if x in USER_POLE_POINTS]
    try:
        slopes = op.compute_partials(operands) if positions else ()
    except Exception:  # it may be in a branch not taken; otherwise `backward` raises it again
        return positions
    return [k for k in positions if not math.isfinite(get_data(slopes[k]))]


def _get_key(node: Any) -> tuple[int, int] | None:
    """Identifies a scalar whichever view created its Value. A multi-output node has index −1."""
    if type(node) is float:
        return None
    return id(node._node), getattr(node, "_index", 0 if isinstance(node, Value) else -1)


def _compute_terms(
    node: Any, key: Any, keys: list[Any], data: dict[Any, float], gradients: dict[Any, Any]
) -> Sequence[float]:
    """What `node` contributes to the gradient of each input, at the perturbed `data`."""
    if isinstance(node, MultiOutputNode):
        outputs = [gradients.get((id(node), index), 0.0) for index in range(node.width)]
        return node.compute_input_gradients(outputs) if any(outputs) else ()
    if isinstance(node, NodeOutput) or not (gradient := gradients.get(key)):
        return ()
    if not isinstance(node.op, ops.BuiltinOp):  # a user's rule may raise at perturbed operands
        return [gradient] * len(keys)
    keeps_branch = node.op in PIECEWISE_OPS
    operands = node._operands if keeps_branch else list(map(data.get, keys, node._operands))
    return [
        gradient * partial if partial else 0.0 for partial in node.op.compute_partials(operands)
    ]
