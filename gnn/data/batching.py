"""Batches: feeds that select rows of a larger feed, with no Python loop over graphs."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from autograd.extend import Array, Feed, Index, Rows, SparseTable, Table, gather
from gnn.data.storage import EDGES, GRAPHS, LOOPED_EDGES, NODES, get_feed_key


def get_selection_key(axis: str) -> str:
    """Return the key of the Index that selects a batch's rows from the tables on `axis`."""
    return f"batch of {axis}"


# In a batch, the axis of the tables from which each of its own axes is selected.
FULL_AXES = {axis: f"all {axis}" for axis in (NODES, EDGES, LOOPED_EDGES, GRAPHS)}
SELECTED_AXES = {get_selection_key(full_axis): axis for axis, full_axis in FULL_AXES.items()}


def read_rows(feed: Feed, key: str) -> Rows:
    """Return a table of a feed, or in a batch, the batch's rows of it."""
    table: Table = feed[key]
    selection_key = get_selection_key(table.axis)
    return gather(table, feed[selection_key]) if selection_key in feed else table


class MergedFeed(Mapping[str, Any]):
    """A lazy feed with more items."""

    _unguarded_attributes = ("_items", "_feed")  # compiled code reads a feed at each run

    def __init__(self, items: dict[str, Any], feed: Feed) -> None:
        self._items, self._feed = items, feed

    def __getitem__(self, key: str) -> Any:
        return self._items[key] if key in self._items else self._feed[key]

    def __contains__(self, key: object) -> bool:
        return key in self._items or key in self._feed

    def __iter__(self) -> Iterator[str]:
        return iter({*self._items, *self._feed})

    def __len__(self) -> int:
        return len({*self._items, *self._feed})


class FullFeed:
    """The feed from which batches are selected, with its tables on the axes `FULL_AXES`."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self._tables: dict[str, Table] = {}

    def get_table(self, key: str) -> Table:
        if key not in self._tables:  # shared by all batches, so that it is converted once
            self._tables[key] = Table(self.feed[key].array, FULL_AXES[self.feed[key].axis])
        return self._tables[key]

    def count_rows(self, axis: str) -> int:
        if axis in (NODES, GRAPHS):
            return len(self.feed["graph"]) if axis == NODES else int(self.feed["graph"].count)
        return len(self.feed[get_feed_key(axis, "target")])


class Batch(Mapping[str, Any]):
    """A lazy feed: the full feed's tables, Indices that select from them, and its own topology."""

    def __init__(self, full: FullFeed) -> None:
        self.full = full
        self._items: dict[str, Table | Index] = {}

    @abstractmethod
    def select_rows(self, axis: str) -> Array:
        """Return the batch's rows of `axis`, as indices into the full feed."""

    @abstractmethod
    def create_index(self, key: str) -> Index:
        """Return the Index `key` between the batch's own rows."""

    def _create_item(self, key: str) -> Table | Index:
        if (axis := SELECTED_AXES.get(key)) is not None:
            return Index(self.select_rows(axis), axis, FULL_AXES[axis], self.full.count_rows(axis))
        item = self.full.feed[key]
        if isinstance(item, SparseTable):  # products read its entries, which a gather would hide
            return item.select_rows(self.select_rows(item.axis), item.axis)
        return self.create_index(key) if isinstance(item, Index) else self.full.get_table(key)

    def __getitem__(self, key: str) -> Any:
        if key not in self._items:
            self._items[key] = self._create_item(key)
        return self._items[key]

    def __contains__(self, key: object) -> bool:
        return key in SELECTED_AXES or key in self.full.feed

    def __iter__(self) -> Iterator[str]:
        return iter(self.full.feed)

    def __len__(self) -> int:
        return len(self.full.feed)


class Segments:
    """The rows of one axis, grouped by owner: owner k has `order[starts[k]:][:sizes[k]]`."""

    def __init__(self, owners: Array, owner_count: int) -> None:
        starts, order = Index(owners, "rows", "owners", owner_count).csr_segments
        self.order = order.astype(np.intp)  # which NumPy indexes by without a conversion
        self.owners, self.starts, self.sizes = owners, starts[:-1], np.diff(starts)
        self.ranks = np.empty_like(order)  # each row's offset in its segment
        self.ranks[self.order] = np.arange(len(owners)) - starts[owners[self.order]]

    def select(self, owners: Array) -> tuple[Array, Array]:
        """Return the rows of `owners`, in that order, and the offset at which each one's begin."""
        sizes = self.sizes[owners]
        offsets = sizes.cumsum(dtype=np.int32) - sizes
        shifts = (self.starts[owners] - offsets).repeat(sizes)
        return self.order.take(np.arange(len(shifts)) + shifts), offsets

    def count_batch_rows(self, owners: Array, batch_sizes: Array) -> Array:
        """Return the row count of each batch, if the batches take `owners` in order."""
        return np.add.reduceat(
            self.sizes[owners], batch_sizes.cumsum() - batch_sizes, dtype=np.int64
        )


class LocalIndex(NamedTuple):
    """An Index with the rows of each item numbered from 0, and sorted once for all batches."""

    rows: Array
    order: Array  # for each item, its part of `Index.csr_segments[1]`
    counts: Array  # how many rows point at each row of `into`


class CollatedGraphs(FullFeed):
    """The feed of a union of graphs, each of which belongs to one item of the user's list."""

    def __init__(self, feed: Feed, item_of_graph: Array) -> None:
        super().__init__(feed)
        self.item_count = int(item_of_graph[-1]) + 1
        self._segments = {GRAPHS: Segments(item_of_graph, self.item_count)}
        self._local_indices: dict[str, LocalIndex] = {}

    def get_segments(self, axis: str) -> Segments:
        if axis not in self._segments:
            parent = self.feed["graph" if axis == NODES else get_feed_key(axis, "target")]
            owners = self.get_segments(parent.into).owners[parent.rows]
            self._segments[axis] = Segments(owners, self.item_count)
        return self._segments[axis]

    def get_local_index(self, key: str) -> LocalIndex:
        if key not in self._local_indices:
            index = self.feed[key]
            segments = self.get_segments(index.axis)
            rows = self.get_segments(index.into).ranks[index.rows]
            order = np.empty_like(rows)
            order[segments.order] = segments.ranks[np.lexsort((rows, segments.owners))]
            self._local_indices[key] = LocalIndex(rows, order, np.diff(index.csr_segments[0]))
        return self._local_indices[key]


class GraphBatch(Batch):
    """The feed of some items of a list of graphs."""

    def __init__(self, collated: CollatedGraphs, items: Array) -> None:
        super().__init__(collated)
        self.collated, self.item_indices = collated, items
        self._selections: dict[str, tuple[Array, Array]] = {}

    def select_rows(self, axis: str) -> Array:
        return self._select(axis)[0]

    def renumber_rows(self, axis: str, rows: Array) -> Array:
        """Convert indices of the full feed to indices of this batch, which must contain them."""
        segments = self.collated.get_segments(axis)
        offsets = np.empty(self.collated.item_count, np.int32)
        offsets[self.item_indices] = self._select(axis)[1]
        renumbered: Array = offsets[segments.owners[rows]] + segments.ranks[rows]
        return renumbered

    def create_index(self, key: str) -> Index:
        return _BatchIndex(self, self.collated.feed[key], self.collated.get_local_index(key))

    def concatenate_local_rows(self, local_rows: Array, axis: str, into: str) -> Array:
        """Select an array on `axis` of item-local rows of `into`, and number those in the batch."""
        sizes = self.collated.get_segments(axis).sizes[self.item_indices]
        rows: Array = local_rows.take(self.select_rows(axis)) + self._select(into)[1].repeat(sizes)
        return rows

    def _select(self, axis: str) -> tuple[Array, Array]:
        if axis not in self._selections:
            self._selections[axis] = self.collated.get_segments(axis).select(self.item_indices)
        return self._selections[axis]


class _BatchIndex(Index):
    """An Index of a GraphBatch, whose `groups` need no sort."""

    def __init__(self, batch: GraphBatch, index: Index, local: LocalIndex) -> None:
        axis, into = index.axis, index.into
        rows, into_rows = (
            batch.concatenate_local_rows(local.rows, axis, into),
            batch.select_rows(into),
        )
        super().__init__(rows, axis, into, len(into_rows))
        starts = np.zeros(len(into_rows) + 1, np.int32)
        np.cumsum(local.counts.take(into_rows), out=starts[1:])
        self.csr_segments = starts, batch.concatenate_local_rows(local.order, axis, axis)
