"""Indices of a neighborhood that was grown hop by hop from some seed nodes.

The nodes at hop k are those within k hops of a seed, and come first on their axis. The edges at
hop k are those into these nodes. `passes.trim_rows` computes each table only up to its last hop.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from autograd.batch.tables import Index
from autograd.core.vector import Array


class Endpoint(enum.Enum):
    SEED = enum.auto()  # every row points to a node at hop 0
    TARGET = enum.auto()  # an edge at hop k points to a node at hop k
    SOURCE = enum.auto()  # an edge at hop k points to a node at hop k + 1


class HopIndex(Index):
    """An Index into the nodes. `select_hop(axis, k)` returns the ascending rows at hop k."""

    def __init__(
        self, index: Index, endpoint: Endpoint, select_hop: Callable[[str, int], Array]
    ) -> None:
        super().__init__(index.rows, index.axis, index.into, index.count)
        self.endpoint, self.select_hop = endpoint, select_hop


class HopAxis(NamedTuple):
    """The rows of an axis up to a hop, or all of them if `hop` is None."""

    full_axis: str
    hop: int | None

    @property
    def name(self) -> str:
        return self.full_axis if self.hop is None else f"{self.full_axis} at hop {self.hop}"


class TrimmedIndexKey(NamedTuple):
    """Names the composition of the feed's indices `path`, between two HopAxes."""

    path: tuple[Hashable, ...]
    axis: HopAxis
    into: HopAxis

    def create_index(self, parts: Mapping[Any, Any]) -> Index:
        select_hop = next(x.select_hop for x in parts.values() if isinstance(x, HopIndex))

        def select_rows(axis: HopAxis) -> Array | None:
            return None if axis.hop is None else select_hop(axis.full_axis, axis.hop)

        rows, into_rows = select_rows(self.axis), select_rows(self.into)
        for name in self.path:
            rows = parts[name].rows if rows is None else parts[name].rows.take(rows)
        assert rows is not None
        if into_rows is None:
            count = _count_rows(parts, self.into.full_axis)
        elif (count := len(into_rows)) and into_rows[-1] >= count:  # not a prefix
            rows = np.searchsorted(into_rows, rows)
        return Index(rows, self.axis.name, self.into.name, count)


def _count_rows(parts: Mapping[Any, Any], axis: str) -> int:
    indices = [part for part in parts.values() if isinstance(part, Index)]
    return next(len(x) if x.axis == axis else x.count for x in indices if axis in (x.axis, x.into))
