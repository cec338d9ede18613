"""The comparisons that Python evaluated while it built a graph, as further rows of its table."""

from __future__ import annotations

from bisect import bisect_left
from typing import Any, NamedTuple

from autograd.core.conditions import BranchCondition, OperandSnapshot, condition_log
from autograd.core.graph import get_serial
from autograd.core.value import Value
from autograd.view.page.node_table import NodeTable, expand_value

MAX_EXPANDED_VALUES = 20_000  # Values that only conditions use
MAX_EXPANSION_DEPTH = 200


class Condition(NamedTuple):
    row: int | None  # None if the page cannot evaluate it, so that any edit may change it
    first_affected: int  # the index of the first Value that was computed after it
    logged: BranchCondition


class _UnrecordedOperandError(Exception):
    """The computation of a compared Value has been freed, or is too large to repeat."""


def add_branch_conditions(table: NodeTable) -> list[Condition]:
    """Add rows to `table` for each logged comparison that an edit of a leaf could change."""
    values, log = table.program.tree.values, list(condition_log)
    if not values:
        return []
    resolver, conditions = _OperandResolver(table), []
    if len(log) == condition_log.maxlen and log[0].serial > values[0]._serial:
        conditions.append(Condition(None, 0, log[0]))  # the log has dropped earlier ones
    for logged in log:
        first_affected = bisect_left(values, logged.serial, key=get_serial)
        try:
            row = resolver.add_op(logged.op, logged.inputs, float(logged.outcome))
        except _UnrecordedOperandError:
            is_within_graph = 0 < first_affected < len(values)
            if is_within_graph or (
                not first_affected and _precedes_in_same_call(logged, values[0], table)
            ):
                conditions.append(Condition(None, first_affected, logged))
            continue
        if row is not None:
            conditions.append(Condition(row, first_affected, logged))
    return conditions


def _precedes_in_same_call(logged: BranchCondition, first: Value, table: NodeTable) -> bool:
    """Whether a comparison from before the graph chose its code, and is not of an earlier step."""
    if logged.source is None:
        return False
    call = first._call
    while call is not None and call is not logged.source.call:
        call = call.parent
    site = table.program.tree.sites.get_site(logged.source.code, logged.source.offset)
    return call is not None and site.loop is None


class _OperandResolver:
    """Maps an operand to a row, or to None if it depends on no node of the graph."""

    def __init__(self, table: NodeTable) -> None:
        self.table = table
        self.rows: dict[int, int | None] = {}

    def add_op(self, op: Any, snapshots: Any, data: float, depth: int = 0) -> int | None:
        numbers = [x if type(x) is float else x.data for x in snapshots]
        rows = [self._resolve_snapshot(x, depth) for x in snapshots]
        return self._add_row(op, rows, numbers, data, None)

    def _add_row(self, op: Any, rows: Any, operands: Any, data: float, partials: Any) -> int | None:
        if all(row is None for row in rows):
            return None
        inputs = [self.table.add_constant(x) if r is None else r for r, x in zip(rows, operands)]
        return self.table.add_row(op, inputs, data, partials=partials)

    def _resolve_snapshot(self, snapshot: OperandSnapshot | float, depth: int) -> int | None:
        if not isinstance(snapshot, OperandSnapshot):
            return None
        if (value := snapshot.reference()) is not None:
            return self._resolve_value(value, snapshot.data, depth)
        if snapshot.op is None:
            return None
        if snapshot.inputs is None:
            raise _UnrecordedOperandError
        return self.add_op(snapshot.op, snapshot.inputs, snapshot.data, depth + 1)

    def _resolve_value(self, value: Any, data: float, depth: int) -> int | None:
        if type(value) is float or value.op is None or id(value) in self.table.row_of:
            # A weight that held other data then was compared in an earlier training step.
            return self.table.find_row(value, data)
        if id(value) not in self.rows:
            if depth > MAX_EXPANSION_DEPTH or len(self.rows) > MAX_EXPANDED_VALUES:
                raise _UnrecordedOperandError
            op, sources, operands, partials = expand_value(value)
            rows = [self._resolve_value(x, y, depth + 1) for x, y in zip(sources, operands)]
            self.rows[id(value)] = self._add_row(op, rows, operands, data, partials)
        return self.rows[id(value)]
