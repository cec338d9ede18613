"""Convert users' data to validated arrays with a row for each example."""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from autograd import Value, Vector
from autograd.extend import (
    Array,
    group_rows_by_shape,
    is_sequence,
    is_sparse_matrix,
    normalize_dtype,
    stack_examples,
    to_canonical_csr,
)

DescribeRow = Callable[[int], str]
MISSING_VALUE_ADVICE = "Fill in or drop such rows"


def resolve_dtype(dtype: Any, compiled: bool) -> str:
    """Return the dtype in which to store data. Eager code always computes in float64.

    >>> resolve_dtype(np.float32, compiled=True), resolve_dtype("float32", compiled=False)
    ('float32', 'float64')
    """
    name = normalize_dtype(dtype)
    return name if compiled else "float64"


def validate_examples(
    data: Any,
    name: str,
    dtype: str,
    describe_row: DescribeRow = "row {}".format,
    max_ndim: float = 2,
) -> Array:
    """Convert a list, an array, a DataFrame or a tensor to a rectangular array of finite numbers.

    An array of `dtype` is not copied, and one that holds Values keeps them. Errors call the data
    `name`, and row k `describe_row(k)`.

    >>> validate_examples([[1.0, 2.0], [3.0, None]], "X", "float64")
    Traceback (most recent call last):
    ValueError: X holds None in row 1, column 1. Fill in or drop such rows
    """
    array = _convert_to_array(data, name, describe_row, max_ndim)

    def make_cell_error(index: int, cell: str, advice: str) -> ValueError:
        row, *rest = map(int, np.unravel_index(index, array.shape))
        location = describe_row(row)
        if len(rest) == 1:
            location += f", column {list(getattr(data, 'columns', range(rest[0] + 1)))[rest[0]]!r}"
        elif rest:
            location += f", index {tuple(rest)}"
        return ValueError(f"{name} holds {cell} in {location}. {advice}")

    if array.dtype.kind not in "fiub":
        # One string makes NumPy convert every cell to a string, so read the original cells.
        array = np.asarray(data, dtype=object) if array.dtype.kind in "US" else array
        if array.ndim == 1 and len(array) and is_sequence(array[0]):  # a column of vectors
            return validate_examples(list(array), name, dtype, describe_row, max_ndim)
        for index, cell in enumerate(array.flat):
            if not _is_real_number(cell):
                advice = MISSING_VALUE_ADVICE if cell is None else "Encode it as real numbers"
                raise make_cell_error(index, f"{cell!r:.40}", advice)
        if any(isinstance(cell, Value) for cell in array.flat):
            numbers = Vector(array.flat).data.reshape(array.shape)
            validate_examples(numbers, name, dtype, describe_row, max_ndim)
            return array
    with np.errstate(all="ignore"):
        converted: Array = np.ascontiguousarray(array, dtype)
    if (index := _find_nonfinite(converted)) >= 0:
        number = float(array.flat[index])
        raise make_cell_error(index, f"{number:g}", _get_nonfinite_advice(number, dtype))
    return converted


def validate_sparse_matrix(
    matrix: Any, name: str, dtype: str, describe_row: DescribeRow = "row {}".format
) -> Any:
    """Return a SciPy sparse matrix in CSR format, after checking that it is real and finite."""
    if matrix.ndim != 2 or not matrix.shape[1] or matrix.dtype.kind not in "fiub":
        raise ValueError(
            f"a sparse {name} must be a matrix of real numbers, but has shape {matrix.shape} and "
            f"dtype {matrix.dtype}"
        )
    csr = to_canonical_csr(matrix)
    with np.errstate(all="ignore"):
        converted = csr.astype(dtype, copy=False)
    if (index := _find_nonfinite(converted.data)) >= 0:
        row, number = int(np.searchsorted(csr.indptr, index, "right")) - 1, float(csr.data[index])
        raise ValueError(
            f"{name} holds {number:g} in {describe_row(row)}, column {csr.indices[index]}. "
            + _get_nonfinite_advice(number, dtype)
        )
    return converted


def validate_dataset(data: Any, name: str, dtype: str) -> Any:
    """Validate examples of any shapes. Return an array, a CSR matrix or a list of arrays.

    >>> validate_dataset([[1, 2], [3], [4, float("inf")]], "X", "float64")
    Traceback (most recent call last):
    ValueError: X holds inf in row 2, column 1. Fill in or drop such rows
    """
    if is_sparse_matrix(data):
        return validate_sparse_matrix(data, name, dtype)
    try:
        examples = stack_examples(data)
    except ValueError as error:
        raise ValueError(f"in {name}, {error}") from None
    if not isinstance(examples, list):
        is_plain = examples.dtype.kind in "fiub" and isinstance(data, list | tuple)
        return validate_examples(examples if is_plain else data, name, dtype, max_ndim=math.inf)
    originals = list(data)
    for rows, (array,) in group_rows_by_shape(examples, max_groups=math.inf):
        if array.ndim - 1 != examples[0].ndim:
            raise ValueError(
                f"row {rows[0]} of {name} has shape {array.shape[1:]}, but row 0 has "
                f"{examples[0].shape}. Every example must have the same number of axes"
            )
        group = array if array.dtype.kind in "fiub" else [originals[row] for row in rows]
        describe_row = partial(_describe_grouped_row, rows)
        for row, example in zip(
            rows, validate_examples(group, name, dtype, describe_row, math.inf)
        ):
            examples[row] = example
    return examples


def _describe_grouped_row(rows: Array, index: int) -> str:
    return f"row {rows[index]}"


def _is_real_number(cell: Any) -> bool:
    numeric_types = (float, int, np.bool_, Value, Real, Decimal)
    return isinstance(cell, numeric_types) and not isinstance(cell, np.timedelta64)


def _find_nonfinite(array: Array) -> int:
    """Return the flat index of the first infinity or NaN, or -1."""
    if array.size > 4096:  # a sum needs one pass and no allocation, but is slow to set up
        with np.errstate(all="ignore"):
            if math.isfinite(np.einsum("i->", array.reshape(-1))):
                return -1
    is_finite = np.isfinite(array)
    return -1 if is_finite.all() else int(is_finite.argmin())


def _get_nonfinite_advice(number: float, dtype: str) -> str:
    return f"Scale it to fit {dtype}" if math.isfinite(number) else MISSING_VALUE_ADVICE


def _convert_to_array(data: Any, name: str, describe_row: DescribeRow, max_ndim: float) -> Array:
    if isinstance(data, np.ma.MaskedArray):  # np.asarray would silently drop the mask
        data = np.ma.filled(data.astype(float), math.nan)
    try:
        array = np.asarray(data)
    except ValueError:
        sizes = [f"{len(row)} numbers" if is_sequence(row) else "one bare number" for row in data]
        row = next((k for k, size in enumerate(sizes) if size != sizes[0]), None)
        if row is None:
            raise ValueError(f"the rows of {name} hold lists; flatten each one") from None
        raise ValueError(
            f"{describe_row(row)} of {name} has {sizes[row]}, but {describe_row(0)} has "
            f"{sizes[0]}. Make them equally long"
        ) from None
    if array.ndim == 0:
        raise TypeError(
            f"{name} must be a list, an array or a DataFrame with a row for each example, "
            f"not {type(data).__name__}"
        )
    if 0 in array.shape[1:]:
        raise ValueError(f"{describe_row(0)} of {name} is empty; an example needs a number")
    if array.ndim > max_ndim:
        raise ValueError(
            f"{name} has shape {array.shape}, but each row must be a number or a flat vector, "
            f"as in {name}.reshape(len({name}), -1)"
        )
    return array
