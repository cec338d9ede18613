"""Choose how nodes are computed on a CPU, and make each transfer between rows explicit."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from autograd.compiler.ir.loops import rewrite_body
from autograd.compiler.ir.node import IRNode, broadcast, intern_node
from autograd.compiler.ir.opcodes import (
    PARTIAL_OPCODES,
    BufferRef,
    MatmulSpec,
    Opcode,
    Reduction,
    SegmentKernelSpec,
)
from autograd.compiler.ir.program import IRProgram
from autograd.compiler.ir.rewrite import find_dependents, substitute
from autograd.compiler.ir.row_ops import outer, reduce_rows
from autograd.compiler.ir.shape_ops import (
    concat,
    get_parts,
    is_slice,
    reduce_columns,
    select_columns,
)
from autograd.compiler.ir.verifier import compiler_pass
from autograd.core import ops
from autograd.core.op import Op

MAX_SLICES, MIN_SLICE_WIDTH = 8, 8  # the width is an average
MIN_NORM = 1e-37  # near the smallest normal float32


@compiler_pass
def lower_for_cpu(program: IRProgram) -> IRProgram:
    """Each output becomes a node that writes the caller's buffer."""
    outputs = {}
    for name, node in program.rewrite(_Lowering().lower_node).outputs:
        if node.axis is None:
            outputs[name] = _store_output(node, name)
        else:
            outputs[name] = _store_rows(node, BufferRef(name))
    return replace(program.with_outputs(outputs), is_lowered=True)


def _store_output(node: IRNode, name: Hashable) -> IRNode:
    parts = tuple(get_parts(node))
    return intern_node(Opcode.OUTPUT, parts, BufferRef(name), node.axis, node.width)


class _Lowering:
    """Lowers loops, whose sums become partial results that all iterations accumulate in place."""

    def __init__(self) -> None:
        self.loop_sums: dict[IRNode, list[IRNode]] = {}  # what replaces each LOOP_SUM of a loop

    def lower_node(self, node: IRNode) -> IRNode:
        if node.opcode is Opcode.LOOP_SUM:
            return self.loop_sums[node.operands[0]][node.number]
        return self._lower_loop(node) if node.opcode is Opcode.LOOP else _lower_node(node)

    def _lower_loop(self, node: IRNode) -> IRNode:
        body = rewrite_body(node, self.lower_node)
        partials = list(map(_get_partial, body.sums))
        lowered = body._replace(
            next_states=tuple(
                _store_output(x, ("state", k)) for k, x in enumerate(body.next_states)
            ),
            outputs=tuple(_store_output(x, ("stack", k)) for k, x in enumerate(body.outputs)),
            sums=tuple(dict.fromkeys(partials)),
        )
        loop = node.with_attributes(lowered)
        opcode = Opcode.PARTIAL_LOOP_SUM if loop.axis else Opcode.LOOP_SUM
        self.loop_sums[loop] = []
        for term, partial in zip(body.sums, partials):
            index = lowered.sums.index(partial)
            total = intern_node(opcode, (loop,), index, loop.axis, partial.width)
            total = substitute([term], {partial: total})[term] if loop.axis else total
            self.loop_sums[loop].append(total)
        return loop


def _get_partial(term: IRNode) -> IRNode:
    """The node that adds a lowered sum to a buffer, rather than overwriting it."""
    if term.opcode in PARTIAL_OPCODES:  # without an axis, it was not split
        opcode = PARTIAL_OPCODES[term.opcode]
        return intern_node(opcode, term.operands, term.attributes, None, term.width)
    while term.opcode not in PARTIAL_OPCODES.values():
        (term,) = term.operands
    return term


def _lower_node(node: IRNode) -> IRNode:
    match node.opcode:
        case Opcode.INPUT if node.axis and node.width == 1:
            return intern_node(Opcode.COLUMN_INPUT, (), node.buffer, node.axis, 1)
        case Opcode.SELECT_COLUMNS if node.axis is None and not is_slice(node):
            return _split_into_slices(node)
        case Opcode.GATHER:
            return node.with_operands((_store_rows(node.operands[0]),))
        case Opcode.SEGMENT_REDUCE:
            return _lower_segment_reduce(node)
        case Opcode.REDUCE_ROWS | Opcode.SCATTER_ADD | Opcode.ROWS_TO_COLUMNS:
            return _split_into_partials(node)
        case Opcode.MATMUL if node.operands[1].width == 1:  # as a product, it fuses with its users
            return broadcast(_get_multiply_op(node.matmul)(*node.operands), node.axis, node.width)
        case Opcode.OUTER:
            return _lower_outer(node)
        case Opcode.FIXED_POINT:
            return _lower_fixed_point(node)
    return node


def _split_into_slices(node: IRNode) -> IRNode:
    """Lanes run along these columns, so a few slices are faster than an index for each column."""
    starts = [0, *(np.flatnonzero(np.diff(node.columns) != 1) + 1).tolist(), node.width]
    if len(starts) - 1 > min(MAX_SLICES, node.width // MIN_SLICE_WIDTH):
        return node
    return concat(
        [select_columns(node.operands[0], node.columns[a:b]) for a, b in pairwise(starts)]
    )


def _get_multiply_op(spec: MatmulSpec) -> Op:
    return ops.multiply_no_nan if spec.zero_safe else ops.multiply


def _store_rows(node: IRNode, output: BufferRef | None = None) -> IRNode:
    if node.opcode in (Opcode.INPUT, Opcode.COLUMN_INPUT) and output is None:  # already row-major
        return intern_node(Opcode.TABLE, (), node.buffer, node.axis, node.width)
    return intern_node(Opcode.STORE_ROWS, (node,), output, node.axis, node.width)


def _lower_segment_reduce(node: IRNode) -> IRNode:
    """Fuse a gather, and a scale for each row, into the reduction, so that no row is copied."""
    (x,), spec = node.operands, SegmentKernelSpec(*node.segment_reduction)
    scales: tuple[IRNode, ...] = ()
    if x.applies(ops.multiply, ops.multiply_no_nan):
        for rows, scale in (x.operands, x.operands[::-1]):
            if rows.opcode is Opcode.GATHER and scale.width == 1 and scale.axis and not scales:
                spec, scales, x = spec._replace(scale_op=x.op), (_store_rows(scale),), rows
    if x.opcode is Opcode.GATHER:
        spec, operands = spec._replace(gather_index=x.index), (*x.operands, *scales)
    else:
        operands = (_store_rows(x),)
    return intern_node(Opcode.SEGMENT_KERNEL, operands, spec, node.axis, node.width)


def _split_into_partials(node: IRNode) -> IRNode:
    """Compute a reduction over all rows for each chunk of rows, then combine the chunks."""
    axis = node.operands[0].axis
    if axis is None:
        return node.operands[0] if node.opcode is Opcode.REDUCE_ROWS else node
    opcode = PARTIAL_OPCODES[node.opcode]
    partial = intern_node(opcode, node.operands, node.attributes, axis, node.width)
    return intern_node(Opcode.REDUCE_PARTIALS, (partial,), None, None, node.width)


def _lower_outer(node: IRNode) -> IRNode:
    """The kernel's vector lanes run along the matrix's rows, so short rows need another form."""
    rows, columns, _, zero_safe = node.matmul
    a, b, *other_pairs = node.operands
    is_small = min(rows, columns) < 3 or node.width <= 32
    if a.axis and not other_pairs and a.width == rows and is_small:
        left, right = zip(*[(i, j) for i in range(rows) for j in range(columns)])
        products = _get_multiply_op(node.matmul)(select_columns(a, left), select_columns(b, right))
        return _split_into_partials(reduce_rows(products))
    if a.axis and columns < 6 and rows >= 3 * columns:
        swapped = [node.operands[k ^ 1] for k in range(len(node.operands))]
        transpose = outer(MatmulSpec(columns, rows, zero_safe=zero_safe), *swapped)
        offsets = [j * rows + i for i in range(rows) for j in range(columns)]
        return select_columns(_split_into_partials(transpose), offsets)
    return _split_into_partials(node)


def _lower_fixed_point(node: IRNode) -> IRNode:
    """Add the three residuals of `ConvergenceCriteria` as an operand."""
    (next_state, state, *predecessors), spec = node.operands, node.fixed_point
    carry = intern_node(
        Opcode.FIXED_POINT_CARRY, (next_state,), state.state_id, node.axis, node.width
    )
    # Eagerly, independent rows are separate fixed points, and each has its own scale.
    norm = _max_all if _couples_rows(next_state, state) else _max_columns
    change, size, initial_norm = abs(carry - state), abs(carry), norm(abs(state.operands[0]))
    floor = ops.maximum(initial_norm, MIN_NORM) if spec.of_gradient else 1.0
    absolute = _max_all(change / ops.maximum(size, floor))
    magnitude = norm(ops.maximum(size, abs(state)))
    relative = [
        ops.maximum(absolute, _max_all(norm(change) / ops.maximum(magnitude, scale, MIN_NORM)))
        for scale in (spec.tol * initial_norm, initial_norm)
    ]
    operands = carry, state, concat([absolute, *relative]), *predecessors
    return intern_node(Opcode.FIXED_POINT_LOOP, operands, spec, node.axis, node.width)


def _couples_rows(next_state: IRNode, state: IRNode) -> bool:
    dependents = find_dependents([next_state], state)
    return any(node.opcode in (Opcode.GATHER, Opcode.SEGMENT_KERNEL) for node in dependents)


def _max_columns(x: IRNode) -> IRNode:
    return reduce_columns(x, [x.width], Reduction.MAX)


def _max_all(x: IRNode) -> IRNode:
    """The maximum of a non-negative `x` over all rows and columns."""
    return _split_into_partials(reduce_rows(_max_columns(x), Reduction.MAX))
