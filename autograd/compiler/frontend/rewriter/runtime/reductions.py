"""`sum`, `any` and `all`, also over a comprehension with a traced filter."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from autograd.compiler.frontend.rewriter.runtime.branches import (
    join_paths,
    run_path,
    select,
    to_condition,
)
from autograd.compiler.frontend.rewriter.runtime.mutation import (
    check_iterable,
    record_allocation,
)
from autograd.compiler.frontend.rewriter.runtime.operators import (
    may_be_integer,
)
from autograd.compiler.frontend.rewriter.runtime.paths import Path
from autograd.compiler.frontend.rewriter.runtime.predicates import is_boolean
from autograd.compiler.frontend.rewriter.runtime.session import get_session
from autograd.compiler.frontend.sum_terms import ABSORBABLE
from autograd.core import ops
from autograd.core.context import is_tracing
from autograd.core.errors import TraceError
from autograd.core.graph import MAX_TRACED_OPS
from autograd.core.op import Op
from autograd.core.user_code import call_user_function
from autograd.core.value import Value
from autograd.core.vector import Vector
from autograd.core.vector_ops import ReductionNode
from autograd.functional import math as vector_functions

Function = Callable[..., Any]
_SKIPPED: Any = object()


def bind_user_function(function: Any) -> Any:
    """`function` as an argument of a function that is not rewritten, such as `map`."""
    return function and functools.partial(call_user_function, function)


def holds_traced(items: Iterable[Any]) -> bool:
    return is_tracing() and any(isinstance(item, Value) for item in items)


def reduce_columns(op: Op, *vectors: Vector) -> Value:
    """One node at any length, so that reductions of different lengths are packed together."""
    return Vector.from_node(ReductionNode(vectors, 1), op)[0]


def compute_sum(iterable: Iterable[Any], /, start: Any = 0) -> Any:
    if not is_tracing():
        return sum(iterable, start)
    if type(iterable) is not Vector:
        iterable = list(check_iterable(iterable))
        # The packer finds dot products among the terms of scalar additions.
        if not all(isinstance(x, Value) and x.op not in ABSORBABLE for x in iterable):
            return sum(iterable, start)
    if not iterable or type(start) is not int or start:
        return sum(iterable, start)
    total = reduce_columns(ops.total, Vector(iterable))
    is_count = is_boolean(iterable[0]) or may_be_integer(iterable[0])
    return get_session().mark_integer(total) if is_count else total


def _is_temporary(iterator: Iterator[Any]) -> bool:
    return isinstance(iterator, map) or getattr(iterator, "__name__", None) == "<genexpr>"


def make_quantifier(builtin: Function) -> Function:
    stops_at: bool = builtin is any

    def quantify(iterable: Iterable[Any]) -> Any:
        """A generator's later items are evaluated only in the rows that are still undecided."""
        if not is_tracing():
            return builtin(iterable)
        session, ends = get_session(), list[Path]()

        def find_decisive_item() -> Any:
            for condition in map(to_condition, check_iterable(iterable)):
                if isinstance(condition, Value):
                    if isinstance(iterable, Iterator) and not _is_temporary(iterable):
                        raise TraceError("an iterator cannot stop at a traced condition; list it")
                    undecided = session.fork(condition if stops_at else ops.logical_not(condition))
                    ends.append(session.capture(stops_at))
                    session.resume(undecided)
                elif condition is stops_at:
                    return stops_at
            return not stops_at

        if isinstance(iterable, Sequence) and holds_traced(iterable):
            conditions = Vector(map(to_condition, check_iterable(iterable)))
            return to_condition(conditions._reduce(ops.maximum if stops_at else ops.minimum)[0])
        run_path(session, find_decisive_item, ends)
        return join_paths(session, ends)

    return quantify


def reduce_filtered(function: Function, build_items: Callable[[Function], Any]) -> Any:
    """`function(element for ... if condition)`, where `build_items(keep)` is that comprehension.

    With a traced condition, a skipped element counts as the identity of the reduction.
    """
    identities = {sum: 0, vector_functions.sum: 0, len: 0, any: False, all: True}
    traced_conditions = []

    def keep(condition: Any, get_element: Callable[[], Any]) -> Any:
        if not isinstance(condition, Value) or function not in identities:
            return get_element() if condition else _SKIPPED
        traced_conditions.append(condition)
        if function is len:
            select(condition, lambda: (get_element(), None)[1], lambda: None)
            return _SKIPPED
        if function in (any, all):
            return select(condition, lambda: to_condition(get_element()), lambda: function is all)
        return select(condition, get_element, lambda: 0)

    items = build_items(keep)
    kept: Any = record_allocation(item for item in items if item is not _SKIPPED)
    result = call_user_function(function, list(kept) if isinstance(items, list) else kept)
    if function is len and traced_conditions:
        return get_session().mark_integer(ops.total(result, *traced_conditions))
    return result


def sum_products(function: Function, pairs: Iterator[tuple[Any, Any]]) -> Any:
    """`function(a * b for a, b in pairs)`. Tracing a `dot` is several times as fast."""
    head = list(islice(pairs, MAX_TRACED_OPS)) if function is sum else []
    if 0 < len(head) < MAX_TRACED_OPS:
        vectors = get_session().vectors
        left, right = (_get_vector(column, vectors) for column in zip(*head))
        if left and right and (left._owner is None or right._owner is None):  # not both constant
            return reduce_columns(ops.dot, left, right)
    return call_user_function(function, record_allocation(a * b for a, b in chain(head, pairs)))


def _get_vector(items: tuple[Any, ...], vectors: dict[tuple[int, ...], Vector]) -> Vector | None:
    """`items` as a Vector, if all are Values or all are floats. Equal rows share one Vector."""
    if (vector := vectors.get(key := tuple(map(id, items)))) is None:
        types = set(map(type, items))
        if not all(issubclass(kind, Value) for kind in types):
            return Vector(items) if types == {float} else None
        vector = vectors[key] = Vector._of_values(list(items))
    return vector
