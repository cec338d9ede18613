"""A feed with the batches of many steps end to end, so that one native call takes them all."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from autograd.batch.tables import Feed, Index, Table
from autograd.core.vector import Array


class Slices(NamedTuple):
    """The rows of one axis that each step reads."""

    starts: Array
    sizes: Array


class BlockIndex(Index):
    """An Index between two sliced axes, renumbered so that each step's rows count from 0.

    Each step's slice must point into that step's slice, as the edges of a batch of graphs do.
    The starts of `csr_segments` are still offsets into the whole order, which is not sliced.

    >>> slices = Slices(np.array([0, 2]), np.array([2, 2]))
    >>> BlockIndex(Index([1, 0, 3, 3], "edges", "nodes", 4), slices, slices).rows.tolist()
    [1, 0, 1, 1]
    """

    def __init__(self, index: Index, slices: Slices, into_slices: Slices) -> None:
        local_rows = index.rows - into_slices.starts.astype(np.int32).repeat(slices.sizes)
        if (local_rows >= into_slices.sizes.astype(np.int32).repeat(slices.sizes)).any():
            raise ValueError(f"a slice of the {index.axis} points into another step's {index.into}")
        super().__init__(local_rows, index.axis, index.into, index.count)
        self._global, self._slices = index, slices

    @cached_property
    def csr_segments(self) -> tuple[Array, Array]:
        starts, order = self._global.csr_segments
        return starts, order - self._slices.starts.astype(np.int32).repeat(self._slices.sizes)

    def compose_sorted(self, other: Index) -> Array:
        return self._global.compose_sorted(other)


class BlockFeed(dict[str, Any]):
    """The feed of all steps, with a BlockIndex for each Index into a sliced axis."""

    def __init__(self, feed: Feed, slices: Mapping[str, Slices]) -> None:
        self.feed, self.slices = feed, slices

    def __missing__(self, name: str) -> Any:
        part = self.feed[name]
        if isinstance(part, Index) and part.into in self.slices:
            part = BlockIndex(part, self.slices[part.axis], self.slices[part.into])
        return self.setdefault(name, part)


class StepFeed(dict[str, Any]):
    """The feed of one step of a BlockFeed."""

    def __init__(self, feed: BlockFeed, step: int) -> None:
        self.feed, self.step = feed, step

    def __missing__(self, name: str) -> Any:
        part, slices = self.feed[name], self.feed.slices
        if part.axis not in slices:
            return part
        starts, sizes = slices[part.axis]
        rows = slice(starts[self.step], starts[self.step] + sizes[self.step])
        if isinstance(part, Table):
            return Table(part.array[rows], part.axis)
        count = int(slices[part.into].sizes[self.step]) if part.into in slices else part.count
        return Index(part.rows[rows], part.axis, part.into, count)
