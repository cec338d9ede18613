"""Reductions over the whole batch, called from code that is written for one row.

Traced, one row stands for all, so the reduction is recorded on the spot. Eagerly, rows run one
after another, and the first row cannot know the others' values. So each row is suspended at the
call, the reduction runs once all have reached it, and then the rows are run again from the start.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from autograd.core.context import MODE
from autograd.core.errors import DataError, TraceError
from autograd.core.vector import Array, flatten_with_shape
from autograd.functional.random import fork_rng, generator

# Takes the values of all rows, and their axis.
BatchReduction = Callable[[Sequence[Any], str], Any]
# Identifies a call: a row index and a call index for each enclosing `evaluate_rows`.
CallSite = tuple[int, ...]


class _Suspended(BaseException):
    """Unwinds a row that needs a pending reduction. `except Exception` must not catch it."""


class _PendingCall(NamedTuple):
    site: CallSite
    frame: _Frame
    name: str
    reduction: BatchReduction
    operand: Any
    context: Context


@dataclass
class _Batch:
    """The state of one outermost `evaluate_rows`."""

    seed: int | None = None  # set once rows are repeated, so that they repeat their random samples
    pending: list[_PendingCall] = field(default_factory=list)
    results: dict[CallSite, tuple[Array, Any]] = field(default_factory=dict)  # with the operand

    def resolve_earliest_reduction(self) -> None:
        stage = min(call.site[1::2] for call in self.pending)  # a row with no edges can be ahead
        calls, self.pending = [call for call in self.pending if call.site[1::2] == stage], []
        first, counts = calls[0], Counter(call.frame for call in calls)
        is_complete = all(count == frame.row_count for frame, count in counts.items())
        if not is_complete or any(call.reduction != first.reduction for call in calls):
            raise ValueError(
                f"{first.name} takes statistics over the batch, but only some rows call it. Call "
                "it for every row, outside any condition"
            )
        operands = [call.operand for call in calls]
        result = first.context.run(first.reduction, operands, first.frame.axis)
        self.results.update({call.site: (_read_data(call.operand), result) for call in calls})


@dataclass(eq=False)
class _Frame:
    """One pass over the rows of an `evaluate_rows`."""

    batch: _Batch
    site: CallSite
    axis: str
    row_count: int
    has_several_rows: bool  # in this frame or in an enclosing one
    row: int = 0
    call_count: int = 0  # within the current row

    def allocate_site(self) -> CallSite:
        self.call_count += 1
        return *self.site, self.row, self.call_count

    def run(self, function: Callable[..., Any], rows: Sequence[Any]) -> list[Any]:
        results, seed, token = [], self.batch.seed, _FRAME.set(self)
        try:
            for self.row, arguments in enumerate(zip(*rows, strict=True)):  # noqa: B020
                self.call_count = 0
                if seed is None:
                    results.append(function(*arguments))
                    continue
                with suppress(_Suspended), fork_rng(hash((seed, self.site, self.row)) % 2**63):
                    results.append(function(*arguments))
        except DataError as error:
            if error.row is None:
                error.axis, error.row = self.axis, self.row
            raise
        finally:
            _FRAME.reset(token)
        if len(results) < self.row_count:
            raise _Suspended
        return results


_FRAME: ContextVar[_Frame | None] = ContextVar("row_frame", default=None)


def evaluate_rows(
    axis: str, function: Callable[..., Any], tables: Sequence[Sequence[Any]]
) -> list[Any]:
    """Return `function` of each row of `tables`, and serve its calls of `reduce_over_batch`."""
    parent, row_count = _FRAME.get(), len(tables[0])
    if parent is not None:
        has_several_rows = parent.has_several_rows or row_count > 1
        frame = _Frame(parent.batch, parent.allocate_site(), axis, row_count, has_several_rows)
        return frame.run(function, tables)
    batch = _Batch()
    while True:
        with suppress(_Suspended):
            return _Frame(batch, (), axis, row_count, row_count > 1).run(function, tables)
        if batch.seed is None:
            batch.seed, batch.pending = int(generator().integers(2**62)), []
        else:
            batch.resolve_earliest_reduction()


def reduce_over_batch(name: str, reduction: BatchReduction, operand: Any) -> Any:
    """Return `reduction(operands, axis)`, computed once from the `operand` of every row.

    Under nested `map_rows`, the batch is all innermost rows: the nodes of all graphs, for example.
    Errors call the caller `name`.
    """
    frame, mode = _FRAME.get(), MODE.get()
    if frame is None or (mode.trace is not None and mode.axis is None):
        raise ValueError(
            f"in training mode, {name} takes statistics over a batch, but it got a single example. "
            "Train it with fit or jit(f).mean, and use predict or call eval() on the model"
        )
    if mode.differentiating or mode.solving:
        raise ValueError(
            f"{name} takes statistics over the batch, so in training mode it cannot run inside "
            "grad or fixed_point. Use LayerNorm there"
        )
    if mode.trace is not None:
        is_conditional = mode.trace.predicate is not None or mode.trace.loop_counters
        if frame.has_several_rows or is_conditional:
            raise TraceError(
                f"{name} takes statistics over the batch, which cannot be compiled under a "
                "condition, in a while loop or scan, on examples of different shapes or on a "
                "constant graph. Use LayerNorm, or pass compiled=False"
            )
        return reduction([operand], str(mode.axis))
    site = frame.allocate_site()
    if site not in frame.batch.results:
        call = _PendingCall(site, frame, name, reduction, operand, copy_context())
        frame.batch.pending.append(call)
        raise _Suspended
    expected, result = frame.batch.results[site]
    if not np.array_equal(_read_data(operand), expected, equal_nan=True):
        raise ValueError(
            f"eager code runs the layers before {name} more than once, and they returned other "
            "numbers the second time. Take random numbers from uniform(), and keep no state"
        )
    return result


def _read_data(operand: Any) -> Array:
    return flatten_with_shape(operand)[0].data
