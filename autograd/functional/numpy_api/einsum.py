"""`einsum`, `tensordot` and `inner`: each pair of operands is one matrix product."""

from __future__ import annotations

import math
from collections.abc import Callable
from string import ascii_letters
from typing import Any

import numpy as np

from autograd.core.value_array import as_array, make_indices, reshape_vector, select_elements
from autograd.core.vector import flatten_with_shape
from autograd.functional.numpy_api.linear_algebra import multiply_matrices
from autograd.functional.numpy_api.reductions import compute_sum


def _parse_subscripts(subscripts: str, operands: list[Any]) -> tuple[list[str], str]:
    """The labels of each operand and of the output, with unused letters in place of `...`."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    unused = "".join(letter for letter in ascii_letters if letter not in subscripts)
    ranks = [np.ndim(x) - len(term.replace("...", "")) for term, x in zip(terms, operands)]
    broadcast = unused[: max(ranks)]
    if not arrow:
        output = "..." + "".join(sorted(x for x in inputs if x.isalpha() and inputs.count(x) == 1))
    terms = [x.replace("...", broadcast[len(broadcast) - rank :]) for x, rank in zip(terms, ranks)]
    return terms, output.replace("...", broadcast)


def _arrange(operand: Any, labels: str, groups: list[str], sizes: dict[str, int]) -> Any:
    """`operand` with one axis for each group of labels. A repeated label selects a diagonal."""
    elements, shape = flatten_with_shape(operand)
    offsets = np.einsum(f"{labels}->{''.join(groups)}", make_indices(shape))
    offsets = np.broadcast_to(offsets, [sizes[label] for group in groups for label in group])
    shape = tuple([math.prod(sizes[label] for label in group) for group in groups])
    return reshape_vector(select_elements(elements, offsets), shape)


def compute_einsum(subscripts: Any, *arrays: Any, optimize: Any = None) -> Any:
    if not isinstance(subscripts, str):
        raise TypeError('np.einsum on Values takes its subscripts as a string, such as "ij,j->i"')
    operands = list(map(as_array, arrays))
    # NumPy validates the subscripts and the shapes, without computing the product.
    np.einsum_path(subscripts, *[np.empty(np.shape(x)) for x in operands], optimize=False)
    terms, output = _parse_subscripts(subscripts, operands)
    sizes = dict.fromkeys("".join(terms), 1)
    for term, operand in zip(terms, operands):
        sizes |= {label: size for label, size in zip(term, np.shape(operand)) if size != 1}
    result, labels = operands[0], terms[0]
    for index, (operand, term) in enumerate(zip(operands[1:], terms[1:]), 2):
        required = output + "".join(terms[index:])
        batch = "".join(x for x in sizes if x in labels and x in term and x in required)
        summed = "".join(x for x in sizes if x in labels and x in term and x not in required)
        rows = "".join(x for x in sizes if x in labels and x not in term)
        columns = "".join(x for x in sizes if x in term and x not in labels)
        left = _arrange(result, labels, [*batch, rows, summed], sizes)
        right = _arrange(operand, term, [*batch, summed, columns], sizes)
        labels, product = batch + rows + columns, multiply_matrices(left, right)
        result = reshape_vector(product.flatten(), tuple([sizes[label] for label in labels]))
    if summed := "".join(x for x in sizes if x in labels and x not in output):
        return compute_sum(_arrange(result, labels, [*output, summed], sizes), axis=-1)
    return _arrange(result, labels, [*output], sizes)


def compute_tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = as_array(a), as_array(b)
    left = ascii_letters[: np.ndim(a)]
    right = list(ascii_letters[len(left) :][: np.ndim(b)])
    pairs = map(np.atleast_1d, axes) if np.iterable(axes) else (range(-axes, 0), range(axes))
    for a_axis, b_axis in zip(*pairs, strict=True):
        if a.shape[a_axis] != b.shape[b_axis]:
            raise ValueError(
                f"cannot contract axis {a_axis} of shape {a.shape} with axis {b_axis} of {b.shape}"
            )
        right[b_axis] = left[a_axis]
    return compute_einsum(f"{left},{''.join(right)}", a, b)


def compute_inner(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return compute_tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.einsum: compute_einsum,
    np.inner: compute_inner,
    np.tensordot: compute_tensordot,
}
