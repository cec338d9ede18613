"""Initialisation and argument checks that the layers share."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

import autograd
from autograd import Vector
from autograd.extend import Array, as_vector
from nn.module import Module


def sample_weights(fan_in: int, *shape: int) -> Array:
    """Sample uniformly within ±1/√fan_in, which keeps a sum of `fan_in` terms at input scale."""
    return autograd.generator().uniform(-(fan_in**-0.5), fan_in**-0.5, shape)


def check_sizes(minimum: int = 1, /, **sizes: Any) -> None:
    """Raise ValueError unless each keyword argument is an integer of at least `minimum`."""
    for name, size in sizes.items():
        if not (isinstance(size, Integral) and int(size) >= minimum):
            raise ValueError(f"{name} must be an integer of at least {minimum}, not {size!r}")


def check_range(maximum: float, /, **settings: Any) -> None:
    """Raise ValueError unless each keyword argument is a number from 0 to `maximum`."""
    for name, setting in settings.items():
        if not (isinstance(setting, Real) and 0 <= float(setting) <= maximum):
            raise ValueError(f"{name} must be a number from 0 to {maximum:g}, not {setting!r}")


def get_layer_name(layer: Module) -> str:
    return layer._name or type(layer).__name__


def as_input_vector(layer: Module, x: Any, size: int) -> Vector:
    """Return `x` as a Vector, and raise ValueError unless it has `size` elements."""
    vector = as_vector(x)
    if len(vector) != size:
        raise ValueError(
            f"{get_layer_name(layer)} takes {size} inputs, but got {len(vector)}. "
            f"Pass one example of {size} numbers, or build the layer for {len(vector)}"
        )
    return vector
