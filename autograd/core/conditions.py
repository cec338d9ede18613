"""The result of an eager comparison, and a log of those that Python may have branched on."""

from __future__ import annotations

import weakref
from collections import deque
from typing import Any, NamedTuple

from autograd.core.context import MODE, next_serial
from autograd.core.op import Op
from autograd.core.provenance import Source, find_call

MAX_LOGGED_CONDITIONS = 10_000
MAX_SNAPSHOT_DEPTH = 3  # ops between a compared Value and those that stay in the graph


class Condition(int):
    """A comparison inside a model: a bool, except that `~` negates it as it does when traced."""

    __slots__ = ()

    def __invert__(self) -> Condition:
        return Condition(not self)

    def __and__(self, other: Any) -> Any:
        return _as_condition(int.__and__(self, other), other)

    def __or__(self, other: Any) -> Any:
        return _as_condition(int.__or__(self, other), other)

    def __xor__(self, other: Any) -> Any:
        return _as_condition(int.__xor__(self, other), other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __repr__(self) -> str:
        return repr(bool(self))


def _as_condition(result: Any, other: Any) -> Any:
    return Condition(result) if isinstance(other, bool | Condition) else result


class OperandSnapshot(NamedTuple):
    """A compared Value, held weakly. In `abs(e) < 1` it is freed at once, so its op is kept too."""

    reference: weakref.ref[Any]
    data: float
    op: Op | None
    inputs: tuple[OperandSnapshot | float, ...] | None  # None past MAX_SNAPSHOT_DEPTH


class BranchCondition(NamedTuple):
    """`op(*inputs)` evaluated to `outcome`, just before the node with this `serial` was created."""

    op: Op
    inputs: tuple[OperandSnapshot | float, ...]
    outcome: bool
    serial: int
    source: Source | None


# The log holds no Value, so a training loop that compares its loss keeps no graph alive.
condition_log: deque[BranchCondition] = deque(maxlen=MAX_LOGGED_CONDITIONS)


def log_condition(op: Op, inputs: tuple[Any, ...], outcome: bool, frame: Any) -> None:
    if MODE.get().recording:
        call, offset = find_call(frame)
        snapshots = tuple([_take_snapshot(x, MAX_SNAPSHOT_DEPTH) for x in inputs])
        source = None if call is None else Source(call, offset)
        condition_log.append(BranchCondition(op, snapshots, outcome, next_serial(), source))


def _take_snapshot(value: Any, depth: int) -> OperandSnapshot | float:
    if type(value) is float:
        return value
    inputs = value._get_scalar_inputs() if depth else None
    if inputs is not None:
        inputs = tuple([_take_snapshot(x, depth - 1) for x in inputs])
    return OperandSnapshot(weakref.ref(value), value._data, value.op, inputs)
