"""Packs: sets of traced nodes that apply one op to the same source packs, and slots in them."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, groupby, repeat
from operator import itemgetter
from typing import Any

from autograd.core.context import Scope


class PackKind(enum.Enum):
    """What the members of a pack compute. The comments say what its `attributes` hold."""

    CONSTANT = enum.auto()
    SCALAR_PARAMETER = enum.auto()  # Values from outside the trace
    ARRAY_PARAMETER = enum.auto()  # the ParameterArray
    INPUT = enum.auto()  # the InputNode
    UNIFORM = enum.auto()  # (axis, scope, the slots of the loop counters)
    ELEMENTWISE = enum.auto()  # (op, the offset of a constant exponent)
    CONCAT = enum.auto()
    REDUCE_COLUMNS = enum.auto()  # "sum", "max" or "min"
    DOT = enum.auto()  # the op of each product
    AFFINE = enum.auto()  # (arrays, is_transposed, is_zero_safe)
    MATMUL = enum.auto()  # (the matrix's segments, MatmulSpec)
    TAKE = enum.auto()  # (the table's segments, the width of a row)
    GATHER = enum.auto()  # the IndexRef
    SEGMENT_REDUCE = enum.auto()  # (reduction, IndexRef)
    REDUCE_ROWS = enum.auto()  # (axis, whether to divide by the row count)
    FIXED_POINT_STATE = enum.auto()  # the FixedPointState
    FIXED_POINT = enum.auto()  # (ConvergenceCriteria, width)
    LOOP_PLACEHOLDER = enum.auto()  # the PlaceholderNode
    LOOP = enum.auto()  # the LoopDefinition
    LOOP_RESULT = enum.auto()  # the ResultKind

    __hash__ = object.__hash__  # Enum's own is a Python function, and packing hashes often


class Pack:
    """One future IR node. `members` maps each member's operands to the offset of its outputs."""

    __slots__ = ("attributes", "axis", "kind", "members", "number", "scope", "sources", "width")

    def __init__(
        self,
        kind: PackKind,
        attributes: Any,
        sources: tuple[Pack, ...],
        axis: str | None,
        number: int,
        scope: Scope | None,
    ) -> None:
        self.kind, self.attributes, self.sources, self.axis = kind, attributes, sources, axis
        self.number, self.scope = number, scope
        self.members: dict[Any, int] = {}
        self.width = 0

    def add_member(self, key: Hashable, width: int = 1) -> int:
        """The member's offset. Two nodes that compute the same number become one member."""
        offset = self.members.setdefault(key, self.width)
        if offset == self.width:
            self.width += width
        return offset


Offsets = range | tuple[int, ...]
PackSlot = tuple[Pack, int]  # where one scalar lies
Segment = tuple[Pack, Offsets]  # where consecutive elements of a vector lie
Segments = tuple[Segment, ...]


def compact_offsets(offsets: Sequence[int]) -> Offsets:
    """Consecutive offsets as a range, which takes constant time to hash, slice and join."""
    if type(offsets) is range and offsets.step == 1:
        return offsets
    consecutive = range(offsets[0], offsets[0] + len(offsets))
    is_consecutive = offsets[-1] == consecutive[-1] and list(offsets) == list(consecutive)
    return consecutive if is_consecutive else tuple(offsets)


def join_offsets(parts: Sequence[Sequence[int]]) -> Offsets:
    end = parts[0][0]
    for part in parts:
        if type(part) is not range or part.start != end:
            return compact_offsets(list(chain.from_iterable(parts)))
        end = part.stop
    return range(parts[0][0], end)


def join_segments(segments: Iterable[Segment]) -> Segments:
    """Merge neighboring segments of one pack."""
    runs = groupby(segments, itemgetter(0))
    return tuple([(pack, join_offsets([offsets for _, offsets in run])) for pack, run in runs])


def slots_to_segments(slots: Iterable[PackSlot]) -> Segments:
    if len(slots := list(slots)) == 1:
        return ((slots[0][0], range(slots[0][1], slots[0][1] + 1)),)
    runs = groupby(slots, itemgetter(0))
    return tuple([(pack, compact_offsets(list(map(itemgetter(1), run)))) for pack, run in runs])


def segments_to_slots(segments: Iterable[Segment]) -> list[PackSlot]:
    return [slot for pack, offsets in segments for slot in zip(repeat(pack), offsets)]


def slice_segments(segments: Segments, start: int, stop: int) -> Segments:
    """The segments of elements `start` to `stop`."""
    parts = []
    for pack, offsets in segments:
        if part := offsets[max(start, 0) : max(stop, 0)]:
            parts.append((pack, compact_offsets(part)))
        start, stop = start - len(offsets), stop - len(offsets)
    return tuple(parts)


def count_elements(segments: Iterable[Segment]) -> int:
    return sum([len(offsets) for _, offsets in segments])
