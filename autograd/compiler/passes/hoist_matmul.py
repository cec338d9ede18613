"""Multiply by a matrix once for each node of a graph, rather than once for each edge."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import add

from autograd.compiler.ir.node import IRNode, broadcast, check_finite, constant
from autograd.compiler.ir.opcodes import IndexRef, Opcode, Reduction, StatusFlag
from autograd.compiler.ir.program import IRProgram
from autograd.compiler.ir.row_ops import gather, segment_reduce
from autograd.compiler.ir.shape_ops import concat, get_parts, matmul, select_columns
from autograd.compiler.ir.verifier import compiler_pass
from autograd.core import ops

GATHER_COST = 12  # in multiplications: gathering one more number, and reducing its gradient


@compiler_pass
def hoist_matmuls(program: IRProgram, indices: Sequence[IndexRef]) -> IRProgram:
    """Move matrix products before gathers and after segment sums. `indices` are the feed's."""

    def hoist_matmul(node: IRNode) -> IRNode:
        if node.opcode is Opcode.SEGMENT_REDUCE:
            return _move_after_sum(node)
        return _move_before_gather(node, indices) if _is_linear_layer(node) else node

    return program.rewrite(hoist_matmul) if len(indices) > 1 else program


def _is_linear_layer(node: IRNode) -> bool:
    return (
        node.opcode is Opcode.MATMUL
        and not node.matmul.transposed
        and node.width == node.matmul.rows
    )


def _is_profitable(width_before: int, width_after: int) -> bool:
    """Whether the multiplications saved in each row outweigh moving a wider vector."""
    return width_before * width_after > GATHER_COST * max(width_after - width_before, 1)


def _move_after_sum(node: IRNode) -> IRNode:
    """Rewrite Σ (W·h + b) as W·Σ h + count·b.

    For an empty segment that is W·0 + 0·b, which is 0 only if W and b are finite.
    """
    (layer,), biases = node.operands, list[IRNode]()
    reduction, index = node.segment_reduction
    if layer.applies(ops.add) and layer.operands[1].axis is None:
        layer, *biases = layer.operands
    if not (reduction is Reduction.SUM and _is_linear_layer(layer) and layer.width == node.width):
        return node
    matrix, h = layer.operands
    if not _is_profitable(node.width, h.width):
        return node
    product = matmul(matrix, segment_reduce(h, index), layer.matmul, node.axis)
    result = reduce(add, [product, *[segment_reduce(constant(1.0), index) * b for b in biases]])
    return check_finite(StatusFlag.ASSUMED_FINITE, result)


def _move_before_gather(node: IRNode, indices: Sequence[IndexRef]) -> IRNode:
    """Rewrite W·[gather(a), e] as gather(W₁·a) + W₂·e."""
    (matrix, x), spec = node.operands, node.matmul

    def multiply_submatrix(part: IRNode, columns: Sequence[int]) -> IRNode:
        offsets = [row * spec.columns + column for row in range(spec.rows) for column in columns]
        submatrix = select_columns(matrix, offsets)
        return matmul(submatrix, part, spec._replace(columns=len(columns)), part.axis)

    terms, other_parts, other_columns, start = [], [], list[int](), 0
    for part in get_parts(x):
        columns, start = range(start, start + part.width), start + part.width
        gathered = part.operands[0] if part.opcode is Opcode.SELECT_COLUMNS else part
        if (
            gathered.opcode is Opcode.GATHER
            and _is_profitable(part.width, spec.rows)
            and _is_edge_endpoint(gathered.index, indices)
        ):
            source = gathered.operands[0]
            source = source if part is gathered else select_columns(source, part.columns)
            source = broadcast(source, gathered.index.into, part.width)
            terms.append(gather(multiply_submatrix(source, columns), gathered.index))
        else:
            other_parts.append(part)
            other_columns += columns
    if terms and other_parts:
        terms.append(multiply_submatrix(concat(other_parts), other_columns))
    return reduce(add, terms) if terms else node


def _is_edge_endpoint(index: IndexRef, indices: Sequence[IndexRef]) -> bool:
    """Whether a second index has the same axes. A batch has one index, and selects few rows."""
    return any(other != index and other[1:] == index[1:] for other in indices)
