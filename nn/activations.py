"""Activations of a whole vector. Elementwise activations are ops of the engine."""

from __future__ import annotations

from typing import Any

import autograd
from autograd import Vector
from autograd.extend import as_vector


def subtract_max(logits: Any) -> Vector:
    """z − max z. Softmax is invariant to this shift, which prevents overflow."""
    vector = as_vector(logits)
    shifted: Vector = vector - autograd.maximum(vector).detach()
    return shifted


def softmax(logits: Any) -> Vector:
    """pᵢ = exp(zᵢ) / Σ exp(zⱼ).

    >>> softmax([1000.0, 1000.0, float("-inf")])
    Vector([0.5, 0.5, 0])
    """
    weights = subtract_max(logits).exp()
    return weights / autograd.sum(weights)


def log_softmax(logits: Any) -> Vector:
    """ln pᵢ = zᵢ − ln Σ exp(zⱼ), exact also where pᵢ is too small for a float.

    >>> log_softmax([0.0, -1000.0])
    Vector([0, -1000])
    """
    shifted = subtract_max(logits)
    return shifted - autograd.sum(shifted.exp()).log()
