"""`SparseTable`: a Table that stores only its nonzero entries."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from autograd.batch.tables import MAX_ROWS, Index, Table
from autograd.core.vector import Array, Vector

MAX_DENSE_SIZE = 2**26  # the most elements to which a sparse table is ever expanded


class SparseTable(Table):
    """A SciPy sparse matrix whose rows lie along `axis`. `array` is the matrix in CSR format.

    Compiled code multiplies it by a matrix through its entries. Any other use expands it.

    >>> import scipy.sparse
    >>> SparseTable(scipy.sparse.eye(3), "nodes")[1]
    Vector([0, 1, 0])
    """

    array: Any

    def __init__(self, matrix: Any, axis: str) -> None:
        if matrix.ndim != 2 or max(*matrix.shape, matrix.nnz) > MAX_ROWS:
            raise ValueError(
                f"a sparse table is a matrix of up to {MAX_ROWS:,} rows, columns and entries, not "
                f"of shape {matrix.shape} with {matrix.nnz:,} entries"
            )
        super().__init__(np.empty((0, matrix.shape[1])), axis)
        self.array = to_canonical_csr(matrix)

    def select_rows(self, rows: Array | slice, axis: str) -> SparseTable:
        """Return the table of these rows, along `axis`."""
        return SparseTable(self.array[rows], axis)

    def to_array(self, dtype: str) -> Array:
        if len(self) * self.width > MAX_DENSE_SIZE:
            raise ValueError(
                f"the model uses sparse data other than as the input of a linear layer, which "
                f"would expand {len(self):,} × {self.width:,} numbers at once; the limit is "
                f"{MAX_DENSE_SIZE:,}. Start the model with Linear, or use fewer rows at a time"
            )
        if dtype not in self._converted:
            self._converted[dtype] = self.array.astype(dtype).toarray(order="C")
        return self._converted[dtype]

    @cached_property
    def is_sparse(self) -> bool:
        return True

    def has_coo_entries(self) -> bool:
        return True

    @cached_property
    def coo_entries(self) -> dict[str, Table | Index]:
        rows = np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.array.indptr))
        return {
            "value": Table(self.array.data[:, None], "entries"),
            "row": Index(rows, "entries", self.axis, len(self)),
            "column": Index(self.array.indices, "entries", "columns", self.width),
        }

    def __len__(self) -> int:
        return int(self.array.shape[0])

    def __getitem__(self, row: Any) -> Any:
        """Return new Values at each call: keeping them would make the table dense."""
        numbers = self.array[[row]].toarray()[0].astype(float)
        return Vector.from_numbers(numbers.tolist(), is_detached=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseTable, (self.array, self.axis)


def is_sparse_matrix(data: Any) -> bool:
    """Whether `data` is a SciPy sparse matrix or array. SciPy is not imported."""
    return hasattr(data, "tocsr")


def to_canonical_csr(matrix: Any) -> Any:
    """Return `matrix` in CSR format with sorted, distinct entries, and leave it unchanged."""
    csr = matrix.tocsr()
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return csr
