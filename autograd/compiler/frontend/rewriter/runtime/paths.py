"""Suspended paths, and the merging of their states where they meet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from autograd.compiler.frontend.locations import UNBOUND, Contents, Location, Variable
from autograd.compiler.frontend.rewriter.runtime.merging import Merger
from autograd.compiler.frontend.rewriter.runtime.predicates import RowSet, is_boolean
from autograd.compiler.frontend.rewriter.runtime.structures import StructureMismatch
from autograd.core import ops
from autograd.core.errors import TraceError
from autograd.core.value import Value

RUN_EAGERLY = "or run eagerly (without jit, or with compiled=False)"
ANY_VALUE: Any = object()  # a path's payload that merges with every other


class Path(NamedTuple):
    """A suspended path."""

    rows: RowSet
    lineage: int  # a bit for each segment, between two forks or joins, that led here
    snapshots: dict[Any, Any]  # by the key of each tracked location
    payload: Any  # the returned value, the raised exception or the value of an expression


class Allocation(NamedTuple):
    owner: Any
    segment: int
    rows: RowSet


class StateMerger:
    """Merges the snapshots and payloads of `paths`, which belong to `session`."""

    def __init__(self, session: Any, paths: Sequence[Path]) -> None:
        self.session, self.paths = session, paths
        self.mergers: dict[tuple[int, ...], Merger] = {}  # by the indices of the paths merged
        self.unsettled: set[int] = set()

    def _get_merger(self, indices: tuple[int, ...]) -> Merger:
        if indices not in self.mergers:
            conditions = _get_conditions([self.paths[index].rows for index in indices])
            merger = self.mergers[indices] = Merger(lambda xs: self._select(conditions, xs))
            merger.unsettled = self.unsettled
        return self.mergers[indices]

    def _select(self, conditions: Sequence[Any], candidates: Sequence[Any]) -> Any:
        result = candidates[-1]
        for condition, candidate in reversed(list(zip(conditions, candidates))):
            if candidate is not result:
                result = _select_number(condition, candidate, result)
        if all(map(is_boolean, candidates)):
            return ops.logical_and(result, 1.0)
        if any(type(x) is int or id(x) in self.session.integers for x in candidates):
            self.session.mark_integer(result)
        return result

    def merge_locations(self, dead_keys: set[Any]) -> None:
        differing = []
        for key, location in self.session.tracked.items():
            snapshots = {
                index: path.snapshots.get(key, location.original)
                for index, path in enumerate(self.paths)
                if not location.segment or location.segment & path.lineage
            }
            first, *others = snapshots.values() or [location.original]
            if all(location.is_same(first, other) for other in others):
                location.restore(first)
            elif key in dead_keys:
                location.write(UNBOUND)
            else:
                differing.append((location, snapshots))
        # A variable may choose between containers whose items differ too, so those come first.
        differing.sort(key=lambda item: isinstance(item[0], Variable))
        self.unsettled.update(id(location.owner) for location, _ in differing)
        for location, snapshots in differing:
            location.write(self._merge_snapshots(location, snapshots))
            self.unsettled.discard(id(location.owner))

    def _merge_snapshots(self, location: Location, snapshots: dict[int, Any]) -> Any:
        merger = self._get_merger(tuple(snapshots))
        merge = merger.merge_children if isinstance(location, Contents) else merger.merge
        try:
            return merge(list(snapshots.values()))
        except StructureMismatch as mismatch:
            message = _describe_conflict(str(location), mismatch)
        if not isinstance(location, Variable):
            raise TraceError(message)
        self.session.conflicts[location.name] = message  # an error only if it is read
        return UNBOUND

    def merge_payloads(self) -> Any:
        """Each path's payload is a value, or a `Payloads` of values that merge separately."""
        payloads = [path.payload for path in self.paths]
        if isinstance(payloads[0], Payloads):
            return Payloads(map(self._merge_payload, zip(*payloads)))
        return self._merge_payload(payloads)

    def _merge_payload(self, payloads: Sequence[Any]) -> Any:
        indices = tuple(index for index, x in enumerate(payloads) if x is not ANY_VALUE)
        if not indices:
            return ANY_VALUE
        try:
            return self._get_merger(indices).merge([payloads[index] for index in indices])
        except StructureMismatch as mismatch:
            raise TraceError(_describe_conflict("the result", mismatch)) from None

    def find_aliases(self) -> Iterator[Any]:
        for indices, merger in self.mergers.items():

            def is_private(index: int, source: Any, indices: tuple[int, ...] = indices) -> bool:
                """Whether only this path knows `source`, which it allocated."""
                allocation = self.session.allocations.get(id(source))
                if allocation is None or id(source) in self.session.frozen:
                    return False
                others = [x for k, x in enumerate(self.paths) if k != indices[index]]
                return not any(allocation.segment & path.lineage for path in others)

            yield from merger.find_aliases(is_private)


class Payloads(tuple[Any, ...]):
    """Several payloads of one path."""


def _select_number(condition: Any, if_true: Any, if_false: Any) -> Any:
    """`if c: total += term` stays a sum, whose terms can be packed into vectors."""
    if type(if_true) is Value and if_true.op is ops.add and if_true._left is if_false:
        return if_false + ops.where(condition, if_true._right, -0.0)  # x + -0.0 is x, even for -0.0
    return ops.where(condition, if_true, if_false)


def _get_conditions(row_sets: Sequence[RowSet]) -> list[Any]:
    """A condition that selects each of `row_sets` but the last."""
    if len(row_sets) == 2 and all(len(rows.regions) == 1 for rows in row_sets):
        (first,), (second,) = (rows.regions for rows in row_sets)
        if first.sibling is second and first.condition is not None:
            return [first.condition]
    return [rows.predicate for rows in row_sets[:-1]]


def _describe_conflict(subject: str, mismatch: StructureMismatch) -> str:
    return (
        f"depending on a traced condition, {subject} is one of {mismatch}. Compiled code can "
        "choose only between numbers, or containers of one shape. Make both outcomes alike, "
        f"{RUN_EAGERLY}"
    )
