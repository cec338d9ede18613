"""The data that code over rows reads: tables of numbers, and indices between their axes.

A feed is a mapping of names to these. Compiled code receives a new feed at each run, so sizes and
indices are never part of a program. Both check their arrays on construction, and never change.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from autograd.core.vector import Array, Vector

MAX_ROWS = 2**31 - 1  # native code counts rows in 32 bits


class Table(Sequence[Vector]):
    """A matrix of numbers, or of Values, whose rows lie along `axis`.

    >>> Table([[1.0, 2.0], [3.0, 4.0]], "nodes")[1]
    Vector([3, 4])
    """

    MIN_SPARSE_WIDTH = 64

    def __init__(self, array: ArrayLike, axis: str) -> None:
        self.array, self.axis = np.asarray(array), axis
        if self.array.ndim != 2 or len(self.array) > MAX_ROWS:
            raise ValueError(
                f"a table is a matrix of up to {MAX_ROWS:,} rows, not {self.array.shape}"
            )
        self.width: int = self.array.shape[1]
        self._rows: dict[int, Vector] = {}
        self._converted: dict[str, Array] = {}

    @property
    def holds_values(self) -> bool:
        return bool(self.array.dtype == object)

    def to_array(self, dtype: str) -> Array:
        """The matrix as native code reads it: contiguous, aligned, and of this type."""
        if self.holds_values:  # whose data may have changed since last time
            return Vector(self.array.flat).data.astype(dtype).reshape(self.array.shape)
        if dtype not in self._converted:
            with np.errstate(over="ignore"):
                array = np.ascontiguousarray(self.array, dtype)
            self._converted[dtype] = array if array.flags.aligned else array.copy()
        return self._converted[dtype]

    @cached_property
    def is_sparse(self) -> bool:
        """Whether it is faster to multiply by the non-zero entries alone."""
        if self.holds_values or self.width < self.MIN_SPARSE_WIDTH:
            return False
        sample = self.array[:: max(1, len(self) // 128)]
        return bool(np.count_nonzero(sample) < 0.06 * sample.size)

    def has_coo_entries(self) -> bool:
        return "coo_entries" in vars(self)

    @cached_property
    def coo_entries(self) -> dict[str, Table | Index]:
        """The non-zero entries, as a feed: each has a value, a row and a column."""
        rows, columns = np.divmod(np.flatnonzero(self.array != 0), self.width)
        return {
            "value": Table(self.array[rows, columns][:, None], "entries"),
            "row": Index(rows, "entries", self.axis, len(self)),
            "column": Index(columns, "entries", "columns", self.width),
        }

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Vector]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, row: Any) -> Any:
        if row not in self._rows:  # a row stays the same Values, so its gradients can be read
            self._rows[row] = (
                Vector(self.array[row])
                if self.holds_values
                else Vector.from_numbers(self.array[row].astype(float).tolist(), is_detached=True)
            )
        return self._rows[row]

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.array, self.axis)

    def __repr__(self) -> str:
        return f"Table({len(self):,} {self.axis} × {self.width})"


class Index:
    """For each row of `axis`, one of the `count` rows of `into`: an edge's source node, say.

    >>> Index([2, 0, 2], "edges", "nodes", 3)
    Index(3 edges → 3 nodes)
    """

    traced = False  # a traced index has only a name and its two axes
    name = ""

    def __init__(self, rows: ArrayLike, axis: str, into: str, count: int) -> None:
        rows = np.asarray(rows).reshape(-1)
        if max(len(rows), count) > MAX_ROWS:
            raise ValueError(f"an axis can have up to {MAX_ROWS:,} rows")
        if len(rows) and not 0 <= rows.min() <= rows.max() < count:
            raise ValueError(f"an index into {count} {into} runs from {rows.min()} to {rows.max()}")
        self.rows = rows.astype(np.int32)  # a copy, so nothing can change it after the check
        self.axis, self.into, self.count = axis, into, count
        self._composed: tuple[Index, Array] | None = None

    @cached_property
    def csr_segments(self) -> tuple[Array, Array]:
        """(starts, order): the rows that point at k are `order[starts[k]:starts[k + 1]]`."""
        starts = np.zeros(self.count + 1, np.int32)
        np.cumsum(np.bincount(self.rows, minlength=self.count), out=starts[1:])
        keys = self.rows.astype(np.int64) << 32 | np.arange(len(self.rows))  # no ties, so stable
        return starts, np.sort(keys).astype(np.int32)

    def compose_sorted(self, other: Index) -> Array:
        """`other`'s rows in the order of `csr_segments`: for each node, its in-neighbors, say."""
        cached = self._composed
        if cached is None or cached[0] is not other:
            cached = self._composed = other, other.rows.take(self.csr_segments[1])
        return cached[1]

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"Index({len(self):,} {self.axis} → {self.count:,} {self.into})"


Feed = Mapping[str, Any]  # of Tables and Indices; while tracing, of their symbolic forms
