"""Constructors of the nodes that move or combine the columns within a row."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, groupby

from autograd.compiler.ir.node import (
    IRNode,
    broadcast,
    constant,
    get_common_axis,
    get_constants,
    intern_node,
)
from autograd.compiler.ir.opcodes import (
    Axis,
    ColumnReduction,
    Columns,
    MatmulSpec,
    Opcode,
    Reduction,
)


def normalize_columns(columns: Sequence[int]) -> Columns:
    """Consecutive columns as a range, which selects without a copy; others as a tuple."""
    span = range(columns[0], columns[0] + len(columns))
    if columns == span or (columns[-1] == span[-1] and list(columns) == list(span)):
        return span
    return tuple(columns)


def is_slice(node: IRNode) -> bool:
    return node.opcode is Opcode.SELECT_COLUMNS and type(node.attributes) is range


def select_columns(node: IRNode, columns: Sequence[int]) -> IRNode:
    columns = normalize_columns(columns)
    if node.width == 1 or columns == range(node.width):
        return broadcast(node, node.axis, len(columns))
    if node.opcode is Opcode.CONSTANT:
        numbers = map(get_constants(node).__getitem__, columns)
        return broadcast(constant(*numbers), None, len(columns))
    if node.opcode is Opcode.SELECT_COLUMNS:
        if type(columns) is range:
            return select_columns(node.operands[0], node.columns[columns.start : columns.stop])
        return select_columns(node.operands[0], list(map(node.columns.__getitem__, columns)))
    if node.opcode is Opcode.CONCAT and (parts := _select_from_parts(node, columns)):
        return broadcast(concat(parts), node.axis, len(columns))
    return intern_node(Opcode.SELECT_COLUMNS, (node,), columns, node.axis, len(columns))


def _select_from_parts(node: IRNode, columns: Columns) -> list[IRNode] | None:
    """Select from the operands of a CONCAT, unless `columns` alternates between them too often."""
    starts, parts = node.starts, node.operands
    segments: list[tuple[int, Sequence[int]]] = []
    if type(columns) is range:
        for k in range(bisect_right(starts, columns[0]) - 1, bisect_right(starts, columns[-1])):
            first, last = max(columns.start, starts[k]), min(columns.stop, starts[k + 1])
            segments.append((k, range(first - starts[k], last - starts[k])))
    else:
        for k, segment in groupby(columns, lambda column: bisect_right(starts, column) - 1):
            segments.append((k, [column - starts[k] for column in segment]))
            if len(segments) > len(parts):
                return None
    return [select_columns(parts[k], segment) for k, segment in segments]


def concat(nodes: Sequence[IRNode]) -> IRNode:
    parts = [part for node in nodes for part in get_parts(node)]
    if len(parts) == 1:
        return parts[0]
    starts = (0, *accumulate(part.width for part in parts))
    return intern_node(Opcode.CONCAT, tuple(parts), starts, get_common_axis(parts), starts[-1])


def get_parts(node: IRNode) -> Sequence[IRNode]:
    return node.operands if node.opcode is Opcode.CONCAT else (node,)


def zeros(width: int) -> IRNode:
    return broadcast(constant(0.0), None, width)


def reduce_columns(
    node: IRNode, sizes: Sequence[int], reduction: Reduction = Reduction.SUM
) -> IRNode:
    """Reduce consecutive segments of columns, of these sizes. An empty segment sums to 0."""
    if len(sizes) == node.width and all(sizes):
        return node
    attributes = ColumnReduction(reduction, (0, *accumulate(sizes)))
    return intern_node(Opcode.REDUCE_COLUMNS, (node,), attributes, node.axis, len(sizes))


def matmul(matrix: IRNode, x: IRNode, spec: MatmulSpec, axis: Axis) -> IRNode:
    """The matrix times each segment of `x`, in each row of `axis`."""
    input_size, output_size = spec.sizes
    operands = matrix, broadcast(x, axis, x.width)
    return intern_node(Opcode.MATMUL, operands, spec, axis, x.width // input_size * output_size)


def take(table: IRNode, offsets: IRNode) -> IRNode:
    return intern_node(Opcode.TAKE, (table, offsets), None, offsets.axis, offsets.width)
