"""Constructors of the nodes that move or combine data between rows."""

from __future__ import annotations

from autograd.compiler.ir.node import IRNode, broadcast, intern_node
from autograd.compiler.ir.opcodes import (
    Axis,
    IndexRef,
    MatmulSpec,
    Opcode,
    Reduction,
    SegmentReduction,
)
from autograd.compiler.ir.shape_ops import reduce_columns


def axis_size(axis: Axis) -> IRNode:
    return intern_node(Opcode.AXIS_SIZE, (), axis, None, 1)


def gather(x: IRNode, index: IndexRef) -> IRNode:
    source = broadcast(x, index.into, x.width)
    return intern_node(Opcode.GATHER, (source,), index, index.axis, x.width)


def segment_reduce(x: IRNode, index: IndexRef, reduction: Reduction = Reduction.SUM) -> IRNode:
    terms, attributes = broadcast(x, index.axis, x.width), SegmentReduction(reduction, index)
    return intern_node(Opcode.SEGMENT_REDUCE, (terms,), attributes, index.into, x.width)


def reduce_rows(x: IRNode, reduction: Reduction = Reduction.SUM) -> IRNode:
    return intern_node(Opcode.REDUCE_ROWS, (x,), reduction, None, x.width)


def sum_all(x: IRNode) -> IRNode:
    """The sum over all rows and columns."""
    return reduce_columns(reduce_rows(x), [x.width])


def outer(spec: MatmulSpec, *operands: IRNode) -> IRNode:
    return intern_node(Opcode.OUTER, operands, spec, None, spec.rows * spec.columns)


def scatter_add(x: IRNode, offsets: IRNode, width: int) -> IRNode:
    return intern_node(Opcode.SCATTER_ADD, (x, offsets), None, None, width)


def columns_to_rows(matrix: IRNode, axis: Axis, width: int) -> IRNode:
    return intern_node(Opcode.COLUMNS_TO_ROWS, (matrix,), None, axis, width)


def rows_to_columns(x: IRNode, width: int) -> IRNode:
    return intern_node(Opcode.ROWS_TO_COLUMNS, (x,), None, None, width)
