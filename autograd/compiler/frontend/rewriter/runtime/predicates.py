"""Which rows a path stands for. Both arms of a branch, once joined, are again their parent."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

from autograd.core import ops
from autograd.core.conditions import Condition
from autograd.core.value import Value


class Region:
    """One outcome of a traced condition, within the rows of `parent`."""

    __slots__ = ("condition", "has_failed", "parent", "predicate", "sibling")

    def __init__(self, predicate: Any, parent: RowSet | None = None, condition: Any = None) -> None:
        self.predicate = predicate  # a Value that is true in these rows, or None for all rows
        self.parent, self.condition = parent, condition  # only a true outcome has `condition`
        self.sibling: Region | None = None
        self.has_failed = False  # these rows raise an error, so their results do not matter


class RowSet(NamedTuple):
    """A union of disjoint regions."""

    regions: tuple[Region, ...]
    predicate: Any

    @classmethod
    def from_region(cls, region: Region) -> RowSet:
        return cls((region,), region.predicate)

    def split(self, condition: Any) -> tuple[RowSet, RowSet]:
        """The rows in which `condition` holds, and the others."""
        taken = Region(conjoin(self.predicate, condition), self, condition)
        other = Region(conjoin(self.predicate, ops.logical_not(condition)), self)
        taken.sibling, other.sibling = other, taken
        return RowSet.from_region(taken), RowSet.from_region(other)

    def mark_failed(self) -> bool:
        """Record that these rows raise an error. Return whether every row now does."""
        has_all_failed = False
        for region in self.regions:
            region.has_failed = True
            if region.parent is None:
                has_all_failed = True
            elif region.sibling is not None and region.sibling.has_failed:
                has_all_failed |= region.parent.mark_failed()
        return has_all_failed


def is_predicate(value: Any) -> bool:
    """Whether `value` is a traced comparison, which Python would hold as a bool."""
    return isinstance(value, Value) and value.op is not None and value.op.is_predicate


def is_boolean(value: Any) -> bool:
    return isinstance(value, bool | Condition) or is_predicate(value)


def conjoin(predicate: Any, condition: Any) -> Any:
    return condition if predicate is None else ops.logical_and(predicate, condition)


def unite_rows(row_sets: Sequence[RowSet]) -> RowSet:
    """The union, in which two sibling regions are replaced by their parent."""
    regions: dict[Region, None] = {}
    pending = [region for rows in row_sets for region in rows.regions]
    parent = row_sets[0]
    while pending:
        region = pending.pop()
        sibling = region.sibling
        if region.parent and sibling and (sibling in regions or sibling.has_failed):
            regions.pop(sibling, None)
            parent = region.parent
            pending += parent.regions
        else:
            regions[region] = None
    if regions.keys() == set(parent.regions):
        return parent
    return RowSet(tuple(regions), reduce(ops.logical_or, [x.predicate for x in regions]))
