"""NumPy's dispatch protocols and array methods, for Values and their containers.

The implementations are built on those classes, so `functional.numpy_api` registers them here.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from autograd.core import ops

# The keys are "ufunc", "function", "getitem", "bitwise", "broadcast" and "scalar_with_array".
HANDLERS: dict[str, Callable[..., Any]] = {}


def _make_method(function: Any) -> Callable[..., Any]:
    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        return function(self, *arguments, **options)

    method.__name__ = function.__name__
    method.__doc__ = f"`np.{function.__name__}(self, ...)`"
    return method


class NumpyDispatchMixin:
    """Makes `np.exp(x)` and `np.stack([x, y])` record ops."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return HANDLERS["ufunc"](ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return HANDLERS["function"](function, arguments, options)

    # On a plain object array, a ufunc calls the elements' method of its own name.
    arcsin, arccos, arctan, arctan2 = map(_make_method, (np.asin, np.acos, np.atan, np.atan2))
    arcsinh, arccosh, arctanh, cbrt = map(_make_method, (np.asinh, np.acosh, np.atanh, np.cbrt))
    conjugate, fabs, hypot, rint = map(_make_method, (np.conjugate, np.fabs, np.hypot, np.rint))


class ArrayMixin(NumpyDispatchMixin):
    """The attributes and methods of an ndarray, each defined by NumPy's function of that name."""

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def flatten(self) -> Any:
        """All the elements as one Vector, in row-major order."""
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return len(self.flatten())

    @property
    def T(self) -> Any:
        return self.transpose()

    def __setitem__(self, index: Any, item: Any) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} is immutable. Assign to x.copy(), build a new array with "
            "np.where or np.concatenate, or set a weight's number through .data"
        )

    def __matmul__(self, other: Any) -> Any:
        return HANDLERS["ufunc"](np.matmul, "__call__", (self, other), {})

    def __rmatmul__(self, other: Any) -> Any:
        return HANDLERS["ufunc"](np.matmul, "__call__", (other, self), {})

    def __and__(self, other: Any) -> Any:
        return HANDLERS["bitwise"](ops.logical_and, self, other)

    def __or__(self, other: Any) -> Any:
        return HANDLERS["bitwise"](ops.logical_or, self, other)

    __rand__, __ror__ = __and__, __or__

    def reshape(self, *shape: Any) -> Any:
        return HANDLERS["function"](np.reshape, (self, shape[0] if len(shape) == 1 else shape), {})

    def transpose(self, *axes: Any) -> Any:
        order = axes[0] if len(axes) == 1 else axes or None
        return HANDLERS["function"](np.transpose, (self, order), {})

    def tolist(self) -> list[Any]:
        """Nested lists of the Values."""
        return [row.tolist() if self.ndim > 1 else row for row in self]  # type: ignore[attr-defined]

    sum, mean, prod, cumsum = map(_make_method, (np.sum, np.mean, np.prod, np.cumsum))
    var, std, dot, astype = map(_make_method, (np.var, np.std, np.dot, np.astype))
    max, min, argmax, argmin = map(_make_method, (np.max, np.min, np.argmax, np.argmin))
    any, all, round, trace = map(_make_method, (np.any, np.all, np.round, np.trace))
    ravel, squeeze, copy = map(_make_method, (np.ravel, np.squeeze, np.copy))
    swapaxes, repeat, diagonal = map(_make_method, (np.swapaxes, np.repeat, np.diagonal))
