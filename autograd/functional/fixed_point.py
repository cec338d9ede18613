"""Fixed points, differentiated implicitly: no iteration is stored."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.core import ops
from autograd.core.backpropagation import backpropagate, find_dependent_nodes
from autograd.core.context import MODE, no_grad, override_mode
from autograd.core.errors import ConvergenceError
from autograd.core.multi_output import MultiOutputNode, make_placeholder_op
from autograd.core.op import is_sequence
from autograd.core.user_code import call_user_function
from autograd.core.value import Value, get_data
from autograd.core.vector import Array, Vector, as_vector

FIXED_POINT, STATE = make_placeholder_op("fixed_point"), make_placeholder_op("state")
NO_SECOND_DERIVATIVE = (
    "second derivatives through fixed_point are not supported; "
    "write the iterations as a plain loop to get them"
)


class ConvergenceCriteria(NamedTuple):
    """Iterate until the change Δ of an iteration is small, both entrywise and relative to all of x:

    - |Δᵢ| ≤ tol × max(|xᵢ|, 1). For a gradient, ‖x₀‖ replaces 1.
    - ‖Δ‖ ≤ tol × max(‖x‖, tol × ‖x₀‖), in the maximum norm. The second term ends the approach to a
      solution of 0, and in the last iteration it is ‖x₀‖.

    The first suffices once Δ has not decreased in `max_stalled` iterations, as it is then rounding.
    """

    tol: float
    max_iter: int
    of_gradient: bool = False
    max_stalled: int = 50


def fixed_point(
    function: Callable[[Any], Any], x0: Any, tol: float = 1e-10, max_iter: int = 1000
) -> Any:
    """The x with x = f(x), found by iterating from x0. Gradients reach the Values that f uses.

    With J = ∂f/∂x at the solution, a gradient g goes back as the u that solves u = g + Jᵀu.

    >>> b = Value(3.0)
    >>> x = fixed_point(lambda x: 0.5 * x + b, [0.0])
    >>> x[0].backward()
    >>> x, round(b.grad, 6)
    (Vector([6]), 2.0)
    """
    if not (tol >= 0 and 1 <= max_iter < 2**31):
        raise ValueError(f"expected tol ≥ 0 and max_iter ≥ 1, got {tol} and {max_iter}")
    stopping = ConvergenceCriteria(float(tol), int(max_iter))
    function = functools.partial(call_user_function, function)
    if is_sequence(x0):
        return _solve(function, as_vector(x0), stopping)
    return _solve(lambda x: function(x[0]), as_vector(x0), stopping)[0]


def _solve(
    function: Callable[[Vector], Any],
    start: Vector,
    stopping: ConvergenceCriteria,
    after: Sequence[Any] = (),
) -> Vector:
    def step(x: Vector) -> Vector:
        with override_mode(solving=True):
            updated = as_vector(function(x))
        if len(updated) != len(x):
            raise ValueError(
                f"a fixed point needs f(x) as long as x, but x has {len(x)} entries and f(x) has "
                f"{len(updated)}"
            )
        return updated

    mode = MODE.get()
    if not len(start):
        return start
    with override_mode(recording=True):  # the compiler needs the step, even under no_grad()
        if mode.trace is None:
            with no_grad():
                state = Vector(iterate(lambda x: step(Vector(x)).data, start.data, stopping))
        else:
            state = Vector.from_node(FixedPointState(start, mode.axis), STATE)
        check_count = len(mode.trace.requirements) if mode.trace else 0
        updated = step(state)
        if mode.trace is not None and mode.trace.predicate is not None:
            updated = ops.where(mode.trace.predicate, updated, 0.0)  # other rows converge at once
    data = None if mode.trace else updated.data.tolist()
    solution = Vector.from_node(FixedPointNode(updated, state, stopping, after), FIXED_POINT, data)
    if mode.trace is not None and len(checks := mode.trace.requirements) > check_count:
        # This check always holds. It makes the loop run even if only its checks are needed.
        always = ops.where(solution[0], 1.0, 1.0)
        checks.append(checks[-1]._replace(condition=always, value=always))
    return solution


@np.errstate(all="ignore")
def iterate(step: Callable[[Array], Array], x: Array, stopping: ConvergenceCriteria) -> Array:
    """The first of x, step(x), step(step(x)), … that one more step leaves in place."""
    initial_norm = max(np.abs(x).max(), np.finfo(float).tiny)
    floor = initial_norm if stopping.of_gradient else 1.0
    smallest, stalled = math.inf, 0
    for count in range(1, stopping.max_iter + 1):
        updated = step(x)
        change, size = np.abs(updated - x), np.abs(updated)
        residual = float((change / np.maximum(size, floor)).max())
        smallest, stalled = (residual, 0) if residual < smallest else (smallest, stalled + 1)
        if stalled < stopping.max_stalled and change.any():
            scale = initial_norm * (1.0 if count == stopping.max_iter else stopping.tol)
            residual = max(residual, float(change.max() / max(size.max(), np.abs(x).max(), scale)))
        if residual <= stopping.tol:
            return x
        if math.isnan(residual):
            break
        x = updated
    raise ConvergenceError(residual, count, stopping.of_gradient)


class FixedPointState(MultiOutputNode):
    """While tracing: the x of the current iteration, which begins as the inputs."""

    __slots__ = ("axis",)

    def __init__(self, start: Vector, axis: str | None) -> None:
        super().__init__([start], len(start))
        self.axis = axis


class FixedPointNode(MultiOutputNode):
    """f(x) at the fixed point. Its arguments are f(x), x, and any such node that it follows."""

    __slots__ = ("stopping",)

    def __init__(
        self, updated: Vector, state: Vector, stopping: ConvergenceCriteria, after: Sequence[Any]
    ) -> None:
        super().__init__([updated, state, *after], len(state))
        self.stopping = stopping

    def _make_vjp(self, create_graph: bool) -> Callable[[Any], Any]:
        """The function u ↦ Jᵀu."""
        if self.stopping.of_gradient:
            raise NotImplementedError(NO_SECOND_DERIVATIVE)
        updated, state = self.arguments[:2]
        order = find_dependent_nodes(state, updated)

        def vjp(u: Any) -> Any:
            return backpropagate(order, [(updated, u)], create_graph=create_graph)[state]

        return vjp

    def compute_vjp(self, gradients: list[float], accumulate: bool) -> Sequence[Any]:
        vjp, g = self._make_vjp(create_graph=False), np.array(gradients)
        stopping = self.stopping._replace(of_gradient=True)
        u = iterate(lambda u: g + vjp(u.tolist()), g, stopping)
        return [(g + vjp(u.tolist())).tolist()]

    def record_vjp(self, gradients: Vector) -> Sequence[Any]:
        vjp, g = self._make_vjp(create_graph=True), gradients
        stopping = self.stopping._replace(of_gradient=True)
        return [_solve(lambda u: g + vjp(u), g, stopping, after=[self])]

    def expand_output(self, index: int) -> tuple[Sequence[Any], Sequence[float], Sequence[float]]:
        updated: Sequence[Value] = list(self.arguments[0])
        seeds = [float(k == index) for k in range(self.width)]
        return (
            updated,
            [get_data(value) for value in updated],
            self.compute_input_gradients(seeds),
        )
