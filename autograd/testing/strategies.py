"""Hypothesis strategies: numbers, and random functions of the table's ops, branches and loops."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from autograd.core import ops
from autograd.core.op import Op
from autograd.core.value import Value, as_value
from autograd.testing.control_flow import (
    CONTROL_FLOW_STEPS,
    INPUT_BOUND,
    OUTPUT_BOUND,
    ControlFlowStep,
)

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Operand = int | float  # an int is the index of an earlier node, and a float is a constant
Step = tuple[Op | ControlFlowStep, tuple[Operand, ...]]

# The ops whose partials are the derivatives of their function.
DIFFERENTIABLE_OPS = [
    op
    for op in ops.OPS.values()
    if op.slopes is not ops.zero_partials and op not in (ops.attach_partial, ops.mark_indeterminate)
]


@dataclass(frozen=True, repr=False)
class Expression:
    """A function of `len(args)` numbers, finite wherever each is within ±3. `args` is such a point.

    >>> square = Expression((2.0,), ((ops.multiply, (0, 0)),))
    >>> square, square(3.0)
    (Expression(x0=2.0; x1 = multiply(x0, x0)), Value(9, grad=0))
    """

    args: tuple[float, ...]
    steps: tuple[Step, ...]

    def __call__(self, *inputs: Any) -> Value:
        if len(inputs) != len(self.args):
            raise TypeError(f"the expression takes {len(self.args)} numbers, not {len(inputs)}")
        nodes = list(inputs)
        for op, operands in self.steps:
            nodes.append(op(*(nodes[x] if isinstance(x, int) else x for x in operands)))
        return as_value(nodes[-1])

    def __repr__(self) -> str:
        lines = [", ".join(f"x{k}={x}" for k, x in enumerate(self.args))]
        for index, (op, operands) in enumerate(self.steps, len(self.args)):
            arguments = ", ".join(f"x{x}" if isinstance(x, int) else str(x) for x in operands)
            lines.append(f"x{index} = {op.name}({arguments})")
        return f"Expression({'; '.join(lines)})"


def rounded_floats(low: float, high: float) -> SearchStrategy[float]:
    """Floats with few digits, since no finite difference can distinguish 1e-300 from 0."""
    from hypothesis import strategies

    digits = 5 - math.floor(math.log10(min(high - low, 1.0) or 1.0))
    return strategies.floats(low, high).map(lambda x: min(max(round(x, digits), low), high))


def expressions(
    max_inputs: int = 3, max_ops: int = 12, control_flow: bool = True
) -> SearchStrategy[Expression]:
    """A strategy for random expression graphs with shared nodes, over every differentiable op.

    With `control_flow`, some steps are Python functions with `if`, `for`, `break` or `while`.

    >>> from hypothesis import given, settings
    >>> from autograd.testing import gradcheck
    >>> @settings(max_examples=5, database=None, deadline=None)
    ... @given(expressions())
    ... def test_gradients(f):
    ...     gradcheck(f, f.args)
    >>> test_gradients()
    """
    from hypothesis import strategies

    choices = [*DIFFERENTIABLE_OPS, *(CONTROL_FLOW_STEPS if control_flow else ())]
    op_lists = strategies.lists(strategies.sampled_from(choices), min_size=1, max_size=max_ops)
    numbers = rounded_floats(-INPUT_BOUND, INPUT_BOUND)

    @strategies.composite
    def build_expression(draw: Callable[..., Any]) -> Expression:
        args = draw(strategies.lists(numbers, min_size=1, max_size=max_inputs))
        builder = _ExpressionBuilder(len(args))
        for op in draw(op_lists):
            # One operand is the latest node, so that every node contributes to the result.
            latest = len(builder.bounds) - 1
            others = strategies.integers(0, latest) | strategies.integers(0, len(args) - 1)
            operands = [draw(others | numbers) for _ in op.domain[1:]]
            operands.insert(draw(strategies.integers(0, len(operands))), latest)
            builder.add_within_domain(op, operands)
        return Expression(tuple(args), tuple(builder.steps))

    return build_expression()


class _ExpressionBuilder:
    """The steps so far, and a bound on the magnitude of each node."""

    def __init__(self, input_count: int) -> None:
        self.steps: list[Step] = []
        self.bounds = [INPUT_BOUND] * input_count

    def add_within_domain(
        self, op: ops.BuiltinOp | ControlFlowStep, operands: Sequence[Operand]
    ) -> None:
        inputs = [self._map_into_range(x, *limits) for x, limits in zip(operands, op.domain)]
        if isinstance(op, ControlFlowStep):
            self._add_step(op, tuple(inputs), OUTPUT_BOUND)
            return
        if op is ops.where:
            inputs[0] = self._add_step(ops.less, (operands[0], 0.123), 1.0)
        if op is ops.take:
            inputs[0] = self._add_step(ops.floor, (inputs[0],), 2.0)
        ranges = [
            (max(low, -self._get_bound(x)), min(high, self._get_bound(x)))
            for x, (low, high) in zip(inputs, op.domain)
        ]
        # Every op is largest at a corner of its operands' ranges, or is bounded by an operand or 1.
        corners = (abs(op.function(*corner)) for corner in itertools.product(*ranges))
        self._add_step(op, tuple(inputs), max(1.0, *corners, *map(self._get_bound, inputs)))

    def _map_into_range(self, x: Operand, low: float, high: float) -> Operand:
        """x if its bound lies within the range, and otherwise a scaled sigmoid of x."""
        if low <= -self._get_bound(x) and self._get_bound(x) <= high:
            return x
        low, high = max(low, -INPUT_BOUND), min(high, INPUT_BOUND)
        fraction = self._add_step(ops.sigmoid, (x,), 1.0)
        return self._add_step(ops.dot, (fraction, high - low, low), INPUT_BOUND)

    def _add_step(
        self, op: Op | ControlFlowStep, operands: tuple[Operand, ...], bound: float
    ) -> int:
        self.steps.append((op, operands))
        self.bounds.append(bound)
        return len(self.bounds) - 1

    def _get_bound(self, x: Operand) -> float:
        return self.bounds[x] if isinstance(x, int) else abs(x)
