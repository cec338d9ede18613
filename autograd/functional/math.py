"""The functions of numbers, Values and vectors that are more than one op of the table."""

from __future__ import annotations

import math
from typing import Any

from autograd.core import ops
from autograd.core.array_protocol import ArrayMixin
from autograd.core.context import MODE, is_tracing
from autograd.core.op import Op, is_sequence
from autograd.core.value import Value, as_value
from autograd.core.value_array import as_array, reshape_vector
from autograd.core.vector import Vector, as_vector
from autograd.functional.checks import require_index
from autograd.functional.linear import (
    MIN_MATMUL_PRODUCTS,
    EmbeddingLookupNode,
    MatmulNode,
    transpose,
)


def leaky_relu(x: Any, slope: Any = 0.2) -> Any:
    """x if x > 0, else slope·x.

    >>> leaky_relu([-1.0, 2.0])
    Vector([-0.2, 2])
    """
    return ops.leaky_relu(x, slope)


def elu(x: Any, alpha: Any = 1.0) -> Any:
    """α(eˣ − 1) if x < 0, else x.

    >>> elu([-1.0, 2.0])
    Vector([-0.6321, 2])
    """
    return ops.elu(x, alpha)


def clip(x: Any, low: Any = None, high: Any = None) -> Any:
    """min(max(x, low), high). A bound of None is omitted. At a bound, the derivative by x is 1.

    >>> clip([-1.0, 0.5, 2.0], 0, 1), clip(2.0, high=1)
    (Vector([0, 0.5, 1]), 1.0)
    """
    return ops.clip(x, -math.inf if low is None else low, math.inf if high is None else high)


def maximum(*candidates: Any) -> Any:
    """The largest of several operands, or of one vector. Ties share the gradient equally.

    >>> maximum([4, 4, 1]).data, maximum([1, 5], 3)
    (4.0, Vector([3, 5]))
    """
    return _extremum(ops.maximum, candidates)


def minimum(*candidates: Any) -> Any:
    """The smallest of several operands, or of one vector. Ties share the gradient equally.

    >>> minimum(2, -1)
    -1.0
    """
    return _extremum(ops.minimum, candidates)


def _extremum(op: Op, candidates: tuple[Any, ...]) -> Any:
    if len(candidates) > 1:
        return op(*candidates)
    return _check_not_empty(op.name, *candidates)._reduce(op)[0]


def _check_not_empty(name: str, items: Any = ()) -> Vector:
    vector = as_vector(items)
    if not len(vector):
        raise ValueError(f"{name} needs at least one element, but the vector is empty")
    return vector


def sum(vector: Any) -> Value:
    """Σ vᵢ, as one node.

    >>> sum([1, 2, 3]).data
    6.0
    """
    terms = as_vector(vector)
    return terms._reduce(ops.total)[0] if len(terms) else Value(0.0)


def mean(vector: Any) -> Value:
    """Σ vᵢ / n.

    >>> mean([1, 2, 3]).data
    2.0
    """
    vector = _check_not_empty("mean", vector)
    return sum(vector) / float(len(vector)) if len(vector) > 1 else vector[0]


def dot(a: Any, b: Any) -> Value:
    """Σ aᵢbᵢ, as one node.

    >>> dot([1, 2], [3, 4]).data
    11.0
    """
    a, b = as_vector(a), as_vector(b)
    if len(a) != len(b):
        raise ValueError(f"dot needs two vectors of one size, but got {len(a)} and {len(b)}")
    return a._reduce(ops.dot, b)[0] if len(a) else Value(0.0)


def logsumexp(vector: Any) -> Value:
    """ln Σ exp(vᵢ), without overflow.

    >>> round(logsumexp([1000, 1000]).data, 4)
    1000.6931
    """
    vector = _check_not_empty("logsumexp", vector)
    largest = maximum(vector).detach()
    shift: Value = as_value(ops.where(abs(largest) < math.inf, largest, 0.0))
    return shift + sum((vector - shift).exp()).log()


def norm(vector: Any) -> Value:
    """√Σ vᵢ², without overflow. Its gradient at the origin is 0.

    >>> norm([3, 4]).data
    5.0
    """
    vector = as_vector(vector)
    largest = maximum(abs(vector)).detach() if len(vector) else Value(0.0)
    scale: Value = as_value(ops.where((largest > 0.0) & (largest < math.inf), largest, 1.0))
    scaled = vector / scale
    length = scale * dot(scaled, scaled).sqrt()
    mode = MODE.get()
    if mode.forward_depth < 2 or not len(vector) or (mode.trace is None and length._data):
        return length
    # For a second derivative at the origin: forward mode can take the limits of hypot and abs.
    while len(vector) > 1:
        half = len(vector) // 2
        vector = Vector.concatenate(
            [ops.hypot(vector[:half], vector[half : 2 * half]), vector[2 * half :]]
        )
    return as_value(ops.where(ops.equal(length, 0.0), abs(vector[0]), length))


def take(entries: Any, index: Any) -> Any:
    """`entries[index]` for an index that may be a Value. The entries may be rows of a matrix.

    >>> take([10, 20, 30], Value(1.0)).data
    20.0
    """
    if is_tracing() and isinstance(index, Value):
        return reshape_vector(*take_traced_rows(entries, as_vector(index)))
    _require_entry(entries, index)
    return as_array(entries[index.__index__() if isinstance(index, Value) else int(index)])


def take_traced_rows(entries: Any, indices: Vector) -> tuple[Vector, tuple[int, ...]]:
    """While tracing: the entries at `indices`, end to end, and the shape of one entry."""
    for index in indices:
        _require_entry(entries, index)
    (table, shape), trace = _flatten_table(entries), MODE.get().trace
    count, width = len(entries), math.prod(shape)
    assert trace is not None
    if all(node.op is None or node._serial < trace.start for node in table._get_nodes()):
        nodes = [EmbeddingLookupNode(table, index, width) for index in indices]
        return Vector.concatenate([Vector.from_node(node, ops.take) for node in nodes]), shape
    # Computed entries may differ from row to row, so the result is Σₖ (index == k) · entryₖ.
    candidates = Vector(range(count))._select([*range(count)] * len(indices))
    one_hot = ops.equal(indices._repeat(count), candidates)
    if len(one_hot) * width >= MIN_MATMUL_PRODUCTS or len(indices) > 1:
        node = MatmulNode(one_hot, table, (len(indices), count, width), is_zero_safe=True)
        return node.compute_outputs(), shape
    terms = ops.where(one_hot._select([*range(count)] * width), transpose(table, count), 0.0)
    return terms._reduce(ops.total, count=width), shape


def _require_entry(entries: Any, index: Any) -> None:
    require_index(index, len(entries), f"index {{:g}} is not one of the {len(entries)} entries")


def _flatten_table(entries: Any) -> tuple[Vector, tuple[int, ...]]:
    """The entries end to end, and the shape of one of them."""
    if isinstance(entries, ArrayMixin):
        return entries.flatten(), entries.shape[1:]
    if not is_sequence(entries[0]):
        return as_vector(entries), ()
    rows = [as_vector(row) for row in entries]
    if len(sizes := set(map(len, rows))) > 1:
        raise ValueError(f"take needs rows of one length, but got the lengths {sorted(sizes)}")
    return Vector._of_values([value for row in rows for value in row]), (len(rows[0]),)
