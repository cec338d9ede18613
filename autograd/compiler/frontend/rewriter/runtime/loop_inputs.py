"""The numbers that differ between the iterations of a native loop and are known before it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.compiler.frontend.rewriter.runtime.session import get_session
from autograd.compiler.frontend.rewriter.runtime.structures import (
    MAX_EXACT_INTEGER,
    StructureMismatch,
    is_mutable,
)
from autograd.compiler.frontend.rewriter.runtime.templates import (
    Invariant,
    SlotReader,
    Template,
    extract_numbers,
    generalize,
)
from autograd.core import ops
from autograd.core.array_protocol import ArrayMixin
from autograd.core.errors import TraceError
from autograd.core.value import Value
from autograd.core.value_array import make_indices, reshape_vector, select_elements
from autograd.core.vector import Array, Vector
from autograd.functional.loops import TracedLoop

_INDEX_ARITHMETIC: dict[Any, Any] = {
    ops.add: np.add,
    ops.subtract: np.subtract,
    ops.multiply: np.multiply,
    ops.negative: np.negative,
    ops.mod: np.mod,
    ops.floor_divide: np.floor_divide,
}


@np.errstate(all="ignore")
def evaluate_index(expression: Any, index: Value, count: int, depth: int = 8) -> Any:
    """The value of `expression` in each iteration, or None unless it depends on `index` alone."""
    if expression is index:
        return np.arange(float(count))
    if type(expression) is float:
        return expression
    if not depth or expression.op not in _INDEX_ARITHMETIC:
        return None
    operands = [evaluate_index(x, index, count, depth - 1) for x in expression._inputs]
    if any(operand is None for operand in operands):
        return None
    result = _INDEX_ARITHMETIC[expression.op](*operands)
    if not np.all(abs(result) <= MAX_EXACT_INTEGER):
        raise TraceError("an integer computed from the loop's index is too large for a float")
    return result


class LoopInputs:
    """Passes items of sequences into the body of one TracedLoop."""

    def __init__(self, loop: TracedLoop, first_serial: int) -> None:
        self.loop, self.first_serial = loop, first_serial
        self.has_weights = False

    def read_items(self, sequence: Any, indices: Array) -> Any:
        """`sequence[indices[k]]` in iteration k."""
        session = get_session()
        session.freeze([sequence] if is_mutable(sequence) else [])
        if isinstance(sequence, np.ndarray) and sequence.dtype.kind in "fiu" and sequence.ndim < 3:
            row = self.loop.read(sequence[indices].astype(float).ravel())
            if sequence.ndim == 2:
                return row
            return row[0] if sequence.dtype.kind == "f" else session.mark_integer(row[0])
        if isinstance(sequence, ArrayMixin):
            offsets = make_indices(sequence.shape)[indices]
            row = self._read(select_elements(sequence.flatten(), offsets))
            return reshape_vector(row, sequence.shape[1:])
        return self._read_objects([sequence[k] for k in indices.tolist()])

    def _read_objects(self, items: Sequence[Any]) -> Any:
        try:
            template: Template = functools.reduce(generalize, items, Invariant(items[0]))  # type: ignore[arg-type]
        except StructureMismatch as mismatch:
            raise TraceError(f"the items of a loop differ in form: {mismatch}") from None
        numbers: list[Any] = []
        for item in items:
            extract_numbers(template, item, numbers)
        return SlotReader(self._read(Vector(numbers)) if numbers else Vector()).build(template)

    def _read(self, numbers: Vector) -> Vector:
        serials = [node._serial for node in numbers._get_nodes() if node.op is not None]
        if max(serials, default=0) > self.first_serial:
            raise TraceError("a native loop cannot index a sequence of its own by its counter")
        start = get_session().trace.start
        self.has_weights |= any(node._serial < start for node in numbers._get_nodes())
        return self.loop.read(numbers)
