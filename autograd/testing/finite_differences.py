"""One-sided derivatives estimated from a function's values alone, each with an error bound."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import NamedTuple

STEPS = [10.0**-digits for digits in range(3, 12)]
STEP_RATIO = math.pi / 7  # within one estimate; irrational, so that no periodic function aliases
CONVERGED_RTOL, ACCEPTABLE_RTOL = 1e-6, 1e-3


class DerivativeEstimate(NamedTuple):
    """The derivative on one side of a point, and the interval of values that are accepted."""

    slope: float
    low: float
    high: float

    @classmethod
    def from_error(cls, slope: float, error: float) -> DerivativeEstimate:
        margin = 4.0 * error + CONVERGED_RTOL * abs(slope)
        return cls(slope, slope - margin, slope + margin)


class _Extrapolation(NamedTuple):
    slope: float
    error: float


def estimate_derivative(
    function: Callable[[float], float], x: float, term_magnitude: float = 0.0
) -> list[DerivativeEstimate]:
    """The derivatives left and right of x. A side where the function is NaN or jumps is omitted.

    `term_magnitude` is the size of the function's intermediate terms, which sets its roundoff.

    >>> [round(side.slope, 6) for side in estimate_derivative(abs, 0.0)]
    [-1.0, 1.0]
    """
    steps = [step * max(abs(x), 1.0) for step in STEPS]
    if 1e-290 < abs(x) < 1e-6:  # functions such as ln x vary on the scale of x itself
        steps += [step * abs(x) for step in STEPS[:3] if step * abs(x) < steps[-1]]
    sides = [
        _estimate_one_side(function, x, [sign * step for step in steps], term_magnitude)
        for sign in (-1, 1)
    ]
    defined = [side for side in sides if side is not None]
    return [side for side in defined if (side.low, side.high) != (-math.inf, math.inf)] or defined


def is_within_tolerance(sides: list[DerivativeEstimate], slope: float) -> bool:
    """Whether `slope` matches the estimates. At a kink, any value between the two sides does."""
    return not sides or min(x.low for x in sides) <= slope <= max(x.high for x in sides)


def _estimate_one_side(
    function: Callable[[float], float], x: float, steps: list[float], term_magnitude: float
) -> DerivativeEstimate | None:
    """Shrink the step until the difference quotient converges, or roundoff dominates."""
    y = function(x)
    history: list[_Extrapolation] = []
    for step in steps:
        offsets = step, step * STEP_RATIO, step * STEP_RATIO**2
        far, middle, near = ((function(x + offset) - y) / offset for offset in offsets)
        coarse, fine = _extrapolate(far, middle, STEP_RATIO), _extrapolate(middle, near, STEP_RATIO)
        truncation_error = abs(fine - coarse)
        if not math.isfinite(truncation_error):
            continue
        magnitude = term_magnitude + abs(y) + abs(fine * x)
        roundoff_error = 16 * (sys.float_info.epsilon * magnitude + sys.float_info.min) / abs(step)
        slope, error = _extrapolate(coarse, fine, STEP_RATIO**2), truncation_error + roundoff_error
        if history and history[-1].error < min(error, ACCEPTABLE_RTOL * abs(history[-1].slope)):
            return DerivativeEstimate.from_error(history[-1].slope, history[-1].error)
        if truncation_error <= max(roundoff_error, CONVERGED_RTOL * abs(fine)):
            return DerivativeEstimate.from_error(slope, error)
        history.append(_Extrapolation(slope, error))
    return _bound_unconverged(history) if history else None


def _bound_unconverged(history: list[_Extrapolation]) -> DerivativeEstimate:
    """What can be said of a derivative whose estimates still changed at the smallest step."""
    first, last = history[0], history[-1]
    changes = [b.slope - a.slope for a, b in zip(history, history[1:])][-3:]
    is_diverging = len(changes) == 3 and all(
        a and b / a > 0.9 for a, b in zip(changes, changes[1:])
    )
    is_jump = is_diverging and abs(changes[-1]) > 9.5 * abs(changes[-2])  # it grows as 1/step
    if is_diverging and not is_jump:  # a vertical tangent: at least as steep as was measured
        infinity = math.copysign(math.inf, changes[-1])
        return DerivativeEstimate(infinity, *sorted([last.slope - changes[-1], infinity]))
    if is_jump or abs(last.slope) > 2 * abs(first.slope):
        return DerivativeEstimate(last.slope, -math.inf, math.inf)
    return DerivativeEstimate.from_error(last.slope, last.error + abs(last.slope - first.slope))


def _extrapolate(coarse: float, fine: float, error_ratio: float) -> float:
    """Richardson extrapolation: the limit of two estimates whose errors have this ratio."""
    return (fine - error_ratio * coarse) / (1 - error_ratio)
