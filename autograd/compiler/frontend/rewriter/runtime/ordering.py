"""`max`, `min`, `sorted`, `index` and `bisect`, which compare their items."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from autograd.compiler.frontend.rewriter.runtime.branches import (
    select,
    to_condition,
)
from autograd.compiler.frontend.rewriter.runtime.failures import DeferredError
from autograd.compiler.frontend.rewriter.runtime.jumps import raise_if
from autograd.compiler.frontend.rewriter.runtime.lookups import compare_keys, holds_value
from autograd.compiler.frontend.rewriter.runtime.mutation import (
    check_iterable,
    record_allocation,
)
from autograd.compiler.frontend.rewriter.runtime.operators import (
    may_be_integer,
)
from autograd.compiler.frontend.rewriter.runtime.reductions import (
    bind_user_function,
    holds_traced,
    reduce_columns,
)
from autograd.compiler.frontend.rewriter.runtime.session import get_session
from autograd.compiler.frontend.rewriter.runtime.structures import is_number
from autograd.core import ops
from autograd.core.context import is_tracing, override_mode
from autograd.core.user_code import call_user_function
from autograd.core.value import Value
from autograd.core.vector import Vector
from autograd.functional.checks import add_runtime_check

Function = Callable[..., Any]


def _choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    if is_number(if_true) and is_number(if_false) and isinstance(condition, Value):
        with override_mode(recording=True):
            result = ops.where(condition, if_true, if_false)
        is_integer = any(type(x) is int or may_be_integer(x) for x in (if_true, if_false))
        return get_session().mark_integer(result) if is_integer else result
    return select(condition, lambda: if_true, lambda: if_false)


def _is_less(left: Any, right: Any) -> Any:
    """`left < right` as a bool or a predicate. Tuples compare by their first unequal items."""
    if not (isinstance(left, tuple) and type(left).__lt__ is type(right).__lt__ is tuple.__lt__):
        return to_condition(left < right)
    if not (left and right):
        return len(left) < len(right)
    is_tie = compare_keys(left[0], right[0])
    return select(
        is_tie, lambda: _is_less(left[1:], right[1:]), lambda: _is_less(left[0], right[0])
    )


def make_extremum(builtin: Function) -> Function:
    def is_better(candidate: Any, best: Any) -> Any:
        return _is_less(best, candidate) if builtin is max else _is_less(candidate, best)

    def find_extremum(*arguments: Any, key: Any = None, **options: Any) -> Any:
        if len(arguments) != 1 and options or not is_tracing():
            return builtin(*arguments, key=bind_user_function(key), **options)
        items = list(check_iterable(arguments[0])) if len(arguments) == 1 else arguments
        keys = items if key is None else [call_user_function(key, item) for item in items]
        if not (is_tracing() and any(map(holds_value, keys))):
            if key is None or not items:
                return builtin(items, **options)
            return items[builtin(range(len(items)), key=keys.__getitem__)]
        is_detached = all(getattr(item, "op", None) is ops.detach for item in items)
        if key is None and (is_detached or len(items) > 8) and all(map(is_number, items)):
            return _find_extremum_in_parallel(Vector(items), builtin is max, is_detached)
        best, best_key = items[0], keys[0]
        for item, item_key in zip(items[1:], keys[1:]):
            is_chosen = is_better(item_key, best_key)
            best = _choose(is_chosen, item, best)
            best_key = best if key is None else _choose(is_chosen, item_key, best_key)
        return best

    return find_extremum


@override_mode(recording=True)
def _find_extremum_in_parallel(items: Vector, is_maximum: bool, is_detached: bool) -> Any:
    """As in Python, the first of equal items is chosen, and a NaN only if it is the first item."""
    worst = -math.inf if is_maximum else math.inf
    is_nan = ops.isnan(items)
    cleaned = ops.where(is_nan, worst, items)
    best = reduce_columns(ops.maximum if is_maximum else ops.minimum, cleaned)
    if not is_detached:  # only the chosen item gets a gradient
        positions = Vector(range(len(items)))
        first = ops.where(ops.equal(cleaned, best), positions, len(items))._reduce(ops.minimum)[0]
        best = ops.where(ops.equal(positions, first), items, 0.0)._reduce(ops.total)[0]
    return ops.where(is_nan[0], items[0], best)


def sort_items(iterable: Iterable[Any], *, key: Any = None, reverse: bool = False) -> list[Any]:
    """With traced keys, a stable odd-even transposition sort."""
    items = list(check_iterable(iterable))
    keys = items.copy() if key is None else [call_user_function(key, item) for item in items]
    if not (is_tracing() and any(map(holds_value, keys))):
        order = sorted(range(len(items)), key=keys.__getitem__, reverse=reverse)
        return record_allocation([items[index] for index in order])
    numbers = [
        x for key in keys for x in (key if isinstance(key, tuple) else [key]) if is_number(x)
    ]
    is_ordered = Vector(numbers) == Vector(numbers)
    raise_unordered = ValueError("the order of sorted numbers is undefined, since one is NaN")
    add_runtime_check(to_condition(is_ordered), 0.0, DeferredError(raise_unordered))
    for phase in range(len(items)):
        for k in range(phase % 2, len(items) - 1, 2):
            is_swapped = _is_less(*keys[k : k + 2][:: 1 if reverse else -1])
            for column in [keys] if key is None else [keys, items]:
                a, b = column[k : k + 2]
                column[k : k + 2] = _choose(is_swapped, b, a), _choose(is_swapped, a, b)
    return record_allocation(keys if key is None else items)


def find_index(items: Sequence[Any], item: Any, *bounds: Any) -> Any:
    """`items.index(item)`."""
    if bounds or not (is_tracing() and any(map(holds_value, [item, *items]))):
        return items.index(item, *bounds)
    index: Any = -1
    for position, candidate in reversed(list(enumerate(items))):
        index = _choose(compare_keys(item, candidate), position, index)
    raise_if(index == -1, ValueError("the item is not in the sequence"))
    return index


def make_bisection(function: Function, is_right: bool) -> Function:
    def bisect(items: Sequence[Any], item: Any, *bounds: Any, **options: Any) -> Any:
        """In a sorted list of plain numbers, the position is a count of comparisons."""
        is_supported = not (bounds or options or holds_traced(items)) and holds_traced([item])
        if not (is_supported and len(items) and list(items) == sorted(items)):
            return function(items, item, *bounds, **options)
        table = Vector(items)
        is_before = ops.logical_not(ops.less(item, table)) if is_right else ops.less(table, item)
        return get_session().mark_integer(reduce_columns(ops.total, Vector(is_before)))

    return bisect
