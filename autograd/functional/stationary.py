"""The second derivative test."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autograd.core.context import no_grad
from autograd.core.pytree import flatten_to_vector, unflatten
from autograd.core.user_code import call_user_function
from autograd.core.vector import Array
from autograd.functional.derivatives import hessian, value_and_grad

CONTINUITY_STEP = 1e-11  # over which the gradient must not jump by more than `tol`
CURVATURE_STEPS = 10.0 ** -np.arange(4, 14)  # over one of which it must change linearly
CURVATURE_RTOL = 1e-3


class StationaryPoint(NamedTuple):
    """A point of zero gradient, classified by the eigenvalues of the Hessian there."""

    kind: str  # "minimum", "maximum", "saddle" or "degenerate"
    eigenvalues: Array


def stationary_point(function: Callable[[Any], Any], x: Any, tol: float = 1e-6) -> StationaryPoint:
    """Classify x as a minimum, a maximum or a saddle. Magnitudes up to `tol` count as zero.

    Raise a ValueError if the gradient is not zero, or if f is not twice differentiable at x.

    >>> stationary_point(lambda v: v[0] ** 2 - v[1] ** 2, [0.0, 0.0]).kind
    'saddle'
    """
    elements, treedef = flatten_to_vector(x, is_argument=True)
    point = np.array(elements.data)

    def flat_function(elements: Any) -> Any:
        return call_user_function(function, unflatten(treedef, elements))

    with no_grad():
        gradient_norm = float(np.linalg.norm(value_and_grad(flat_function)(point)[1]))
        if not gradient_norm <= tol:
            raise ValueError(
                f"the point is not stationary: the gradient's norm is {gradient_norm:.3g}, above "
                f"tol={tol:g}. Descend further, or raise tol"
            )
        curvature = hessian(flat_function)(point)
        _check_smoothness(value_and_grad(flat_function), point, curvature, tol)
    eigenvalues = np.linalg.eigvalsh(curvature)
    is_positive, is_negative = eigenvalues > tol, eigenvalues < -tol
    if is_positive.any() and is_negative.any():
        return StationaryPoint("saddle", eigenvalues)
    kind = "minimum" if is_positive.all() else "maximum" if is_negative.all() else "degenerate"
    return StationaryPoint(kind, eigenvalues)


@np.errstate(all="ignore")
def _check_smoothness(
    evaluate: Callable[[Array], tuple[float, Array]], point: Array, curvature: Array, tol: float
) -> None:
    """Raise unless the value and the gradient follow their Taylor expansions on every side.

    Probing finds kinks in a user's op or behind an `if` too, which the graph does not show.
    """
    if not np.isfinite(curvature).all():
        raise ValueError("the Hessian is not finite at this point, so it cannot classify it")
    value, gradient = evaluate(point)
    max_curvature = np.abs(curvature).max(initial=0.0)

    def follows_expansion(step: Array, slack: float = 0.0) -> bool:
        next_value, next_gradient = evaluate(point + step)
        step = (point + step) - point
        length, change = np.linalg.norm(step), curvature @ step
        gradient_error = np.linalg.norm(next_gradient - gradient - change)
        value_error = abs(next_value - value - (gradient + change / 2) @ step)
        roundoff = 1e3 * sys.float_info.epsilon * (1 + abs(value))
        tolerance = slack + length * (max(tol, 1e-9) + CURVATURE_RTOL * max_curvature)
        return bool(length and gradient_error <= tolerance and value_error <= tolerance + roundoff)

    oblique = np.random.default_rng(0).normal(size=len(point))
    for direction in [*np.eye(len(point)), oblique]:
        for side in (direction, -direction):
            unit = side * np.maximum(np.abs(point), 1.0)
            is_continuous = follows_expansion(CONTINUITY_STEP * unit, slack=max(tol, 1e-9))
            if not (is_continuous and any(map(follows_expansion, np.outer(CURVATURE_STEPS, unit)))):
                raise ValueError(
                    "the function has a kink or a jump at this point: along the direction "
                    f"{np.array2string(side + 0.0, precision=2, threshold=8)} it is not twice "
                    "differentiable, so the Hessian cannot classify the point. Compare its "
                    "values nearby instead"
                )
