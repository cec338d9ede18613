"""Clip gradients by their global norm."""

from __future__ import annotations

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

import autograd
from autograd import NotFiniteError
from autograd.extend import Parameters


def clip_grad_norm(parameters: Iterable[Any], max_norm: float) -> float:
    """Scale all gradients by min(1, max_norm / (‖g‖ + 1e-6)). Return ‖g‖ before the scaling.

    >>> w = autograd.Vector([0.0, 0.0]); autograd.dot(w, [3, 4]).backward()
    >>> clip_grad_norm(w, 1.0), w.grad.round(4)
    (5.0, array([0.6, 0.8]))
    """
    check_max_norm("max_norm", max_norm)
    weights = Parameters([parameters])
    gradient = weights.grad
    with np.errstate(all="ignore"):
        norm = math.sqrt(gradient @ gradient)
    if not math.isfinite(norm):
        raise NotFiniteError(f"the gradient's norm is {norm}, so it cannot be clipped")
    weights.grad = gradient * compute_clip_factor(norm, max_norm)
    return norm


def compute_clip_factor(norm: Any, max_norm: float) -> Any:
    """Return PyTorch's scale factor for gradients whose `norm` is a float or an IR node."""
    return autograd.minimum(max_norm / (norm + 1e-6), 1.0)


def check_max_norm(name: str, max_norm: Any) -> None:
    if isinstance(max_norm, bool) or not (isinstance(max_norm, Real) and float(max_norm) > 0):
        raise ValueError(f"{name} must be a number above 0, not {max_norm!r:.60}")
