"""`jit`: a function of scalars, run as native code."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from itertools import repeat
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from autograd.batch.buffers import collect_buffer_updates
from autograd.batch.ragged import MAX_SHAPE_GROUPS, ShapeGroup
from autograd.batch.segment_ops import mean_over_rows
from autograd.batch.tables import Table
from autograd.compiler.api.row_groups import group_columns, merge_group_results
from autograd.compiler.api.specializations import (
    ROWS,
    CallSpecialization,
    GradientUsage,
    MapSpecialization,
    MeanSpecialization,
    Specialization,
)
from autograd.compiler.ir.printer import format_program
from autograd.compiler.pipeline import normalize_dtype
from autograd.core.context import MODE
from autograd.core.errors import DataError, TraceError
from autograd.core.pytree import flatten, flatten_to_vector, unflatten
from autograd.core.user_code import call_user_function
from autograd.core.vector import Array, Vector
from autograd.functional.math import dot

MAX_SPECIALIZATIONS = 2 * MAX_SHAPE_GROUPS  # enough for `map` and `mean` of ragged rows


class jit:
    """`function` as native code, traced again for new shapes or when something it names changes.

    It returns Values if an argument holds one or the function uses one from outside, and
    otherwise floats and arrays.

    >>> f = jit(lambda x, y: (x * y).tanh())
    >>> round(f(0.5, 2.0), 4), f.map([0.0, 0.5], [2.0, 2.0]).round(4)
    (0.7616, array([0.    , 0.7616]))
    """

    def __init__(self, function: Callable[..., Any], dtype: str = "float64") -> None:
        if not callable(function):
            raise TypeError(f"jit takes a function, not {function!r:.60}")
        self.__wrapped__, self.dtype = function, normalize_dtype(dtype)
        functools.update_wrapper(self, function, updated=())
        self._specializations: dict[Any, Any] = {}
        self._gradient_usage = GradientUsage()

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if _is_inlined():
            options = {name: _convert_to_values(option) for name, option in options.items()}
            result = call_user_function(
                self.__wrapped__, *map(_convert_to_values, arguments), **options
            )
            return _convert_to_values(result, is_argument=False)
        leaves: list[Any] = []
        treedefs = tuple(
            map(flatten, (*arguments, *options.values()), repeat(leaves), repeat(True))
        )
        return self._get_specialization(CallSpecialization, (treedefs, tuple(options)), {}).run(
            leaves
        )

    def __get__(self, instance: Any, owner: type | None = None) -> jit:
        """As a method. Each instance owns its specializations, so they are freed with it."""
        if instance is None or not isinstance(self.__wrapped__, FunctionType):
            return self
        method, attributes = (
            MethodType(self.__wrapped__, instance),
            getattr(instance, "__dict__", {}),
        )
        key = f"_jit {method.__qualname__} {self.dtype}"
        if (
            key not in attributes or attributes[key].__wrapped__ != method
        ):  # a copy has the original's
            attributes[key] = jit(method, self.dtype)
        bound: jit = attributes[key]
        return bound

    def map(self, *columns: Any) -> Any:
        """The result for each row of the arguments, as arrays with a row each.

        If rows of different shapes have results of different shapes, those are lists of arrays.
        """
        groups = group_columns(columns)
        if _is_inlined():
            return self._call_each_row(groups)
        results = []
        for group in groups:
            arrays = [
                Vector(x.flat).data.reshape(x.shape) if x.dtype == object else x
                for x in group.arrays
            ]
            results.append(self._run_group(MapSpecialization, group._replace(arrays=arrays)))
        return merge_group_results(groups, results)

    def mean(self, *columns: Any) -> Any:
        """The mean of the results for the rows, as one Value that `backward()` can start from."""
        groups = group_columns(columns)
        if not (row_count := sum(len(group.rows) for group in groups)):
            raise ValueError("there is no mean of no rows; pass at least one")
        if _is_inlined() or any(x.dtype.hasobject for group in groups for x in group.arrays):
            results = self._call_each_row(groups)
            # In a trace, a single row would stand for all of the caller's rows.
            return mean_over_rows(results * 2 if len(results) == 1 else results)
        if len(groups) == 1:
            return self._run_group(MeanSpecialization, groups[0])
        with collect_buffer_updates() as updates:
            means = [self._run_group(MeanSpecialization, group) for group in groups]
        if updates:
            raise TraceError(
                f"{next(iter(updates)).name} is a statistic of the whole batch, which cannot be "
                "compiled for rows of different shapes. Use LayerNorm, or call eval() on the model"
            )
        return dot(means, [len(group.rows) / row_count for group in groups])

    def program(self, *arguments: Any) -> str:
        """The vectorized program for one example like this, as `map`, `mean` and `fit` run it."""
        (group,) = group_columns([[argument] for argument in arguments or [0.0]])
        shapes = tuple([array.shape[1:] for array in group.arrays])
        feed = _make_feed([np.zeros(array.shape) for array in group.arrays])
        function = self.__wrapped__ if arguments else lambda _: call_user_function(self.__wrapped__)
        specialization = MapSpecialization(function, shapes, feed, self.dtype)
        return format_program(specialization.forward.ir.get_output())

    def _call_each_row(self, groups: Sequence[ShapeGroup]) -> list[Any]:
        rows = {row: x for group in groups for row, *x in zip(group.rows.tolist(), *group.arrays)}
        return [self(*rows[row]) for row in range(len(rows))]

    def _run_group(self, kind: type[Specialization], group: ShapeGroup) -> Any:
        feed, shapes = _make_feed(group.arrays), tuple([x.shape[1:] for x in group.arrays])
        try:
            return self._get_specialization(kind, shapes, feed).run(feed)
        except DataError as error:
            if error.axis == ROWS and error.row is not None:
                error.row = int(group.rows[error.row])
            raise

    def _get_specialization(self, kind: type[Specialization], treedefs: Any, feed: Any) -> Any:
        key = kind, treedefs, MODE.get().inference
        specialization = self._specializations.get(key)
        if specialization is None or specialization.is_stale():
            if len(self._specializations) >= MAX_SPECIALIZATIONS:
                self._specializations.clear()
            specialization = kind(self.__wrapped__, treedefs, feed, self.dtype)
            specialization.usage = self._gradient_usage
            self._specializations[key] = specialization
        return specialization

    def __reduce__(self) -> Any:
        module = sys.modules.get(self.__module__)
        if getattr(module, name := getattr(self, "__qualname__", ""), None) is self:
            return name  # as a decorator, this has taken the function's name
        return jit, (self.__wrapped__, self.dtype)

    def __repr__(self) -> str:
        name = getattr(self.__wrapped__, "__name__", type(self.__wrapped__).__name__)
        return f"jit({name}, dtype={self.dtype!r})"


def _is_inlined() -> bool:
    """Inside a trace or `grad`, the caller needs every op, so the function runs as it is."""
    mode = MODE.get()
    return mode.trace is not None or mode.differentiating


def _convert_to_values(tree: Any, is_argument: bool = True) -> Any:
    """What an argument or a result becomes in a compiled call: a list is a Vector, say."""
    elements, treedef = flatten_to_vector(tree, is_argument)
    return unflatten(treedef, elements)


def _make_feed(arrays: Sequence[Array]) -> dict[str, Table]:
    return {
        f"argument {number}": Table(array.reshape(len(array), math.prod(array.shape[1:])), ROWS)
        for number, array in enumerate(arrays)
    }
