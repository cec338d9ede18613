"""Multiply a sparse table by a matrix through its non-zero entries alone.

W·f(x) = Σ f(entry) · W[:, the entry's column] holds if f(0) = 0 and W is finite. The first is
proved here, and the second is checked at run time.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable
from dataclasses import replace
from itertools import product

from autograd.compiler.ir.node import (
    IRNode,
    as_number,
    check_finite,
    elementwise,
    input_node,
    intern_node,
)
from autograd.compiler.ir.opcodes import IndexRef, Opcode, RandomStream, StatusFlag
from autograd.compiler.ir.program import IRProgram
from autograd.compiler.ir.row_ops import columns_to_rows, gather, segment_reduce
from autograd.compiler.ir.verifier import compiler_pass
from autograd.core import ops
from autograd.core.op import Op

MAX_DEPTH = 8  # of the elementwise expression between the table and the product; dropout has 2
MAX_CASES = 16  # combinations of operand values that `_evaluate_at_zero` tries for one node


@compiler_pass
def sparsify_matmuls(program: IRProgram, table_names: Collection[Hashable]) -> IRProgram:
    """Rewrite the products of these tables as gathers and sums, which autodiff already handles."""
    rewritten_tables = set()

    def rewrite_sparse_matmul(node: IRNode) -> IRNode:
        if node.opcode is not Opcode.MATMUL or node.matmul.transposed or node.axis is None:
            return node
        matrix, x = node.operands
        table = _find_sparsity_source(x, table_names, MAX_DEPTH)
        if table is None or not x.width == table.width == node.matmul.columns:
            return node
        name = table.buffer.name
        entries, columns = f"entries of {name}", f"columns of {name}"
        values = _evaluate_at_entries(x, table, entries, MAX_DEPTH)
        if values is None or _evaluate_at_zero(x, table) != {0.0}:
            return node
        rewritten_tables.add(name)
        weights = columns_to_rows(matrix, columns, node.width)
        weights = check_finite(StatusFlag.ASSUMED_FINITE, weights)
        terms = gather(weights, IndexRef((name, "column"), entries, columns)) * values
        return segment_reduce(terms, IndexRef((name, "row"), entries, node.axis))

    if not table_names:
        return program
    program = program.rewrite(rewrite_sparse_matmul)
    return replace(program, sparse_tables=frozenset(rewritten_tables))


def _find_sparsity_source(node: IRNode, names: Collection[Hashable], depth: int) -> IRNode | None:
    """Return the first of the named tables that the elementwise expression `node` reads."""
    if node.opcode is Opcode.INPUT and node.axis is not None and node.buffer.name in names:
        return node
    if node.opcode is not Opcode.ELEMENTWISE or not depth:
        return None
    tables = [_find_sparsity_source(operand, names, depth - 1) for operand in node.operands]
    return next((table for table in tables if table is not None), None)


def _evaluate_at_entries(node: IRNode, table: IRNode, entries: str, depth: int) -> IRNode | None:
    """Return `node` on the axis of the table's entries, or None if it reads other data.

    A run-time scalar is checked to be finite, as `_evaluate_at_zero` assumes.
    """
    name = table.buffer.name
    if node is table:
        return input_node((name, "value"), entries, 1)
    if node.axis is None and node.width == 1:
        is_constant = node.opcode is Opcode.CONSTANT
        return node if is_constant else check_finite(StatusFlag.ASSUMED_FINITE, node)
    if node.opcode is Opcode.UNIFORM and (node.axis, node.width) == (table.axis, table.width):
        stream = RandomStream(node.stream.number, name, table.width)
        return None if node.operands else intern_node(Opcode.UNIFORM, (), stream, entries, 1)
    if node.opcode is not Opcode.ELEMENTWISE or not depth:
        return None
    operands = [_evaluate_at_entries(x, table, entries, depth - 1) for x in node.operands]
    present = [operand for operand in operands if operand is not None]
    return elementwise(node.op, *present) if len(present) == len(operands) else None


_ANY_FINITE, _ANY_FLOAT = "any finite number", "any float"


def _evaluate_at_zero(node: IRNode, table: IRNode) -> set[float | str]:
    """Abstract interpretation: the values that `node` can have where the table is zero."""
    if node is table:
        return {0.0}
    if isinstance(number := as_number(node), float):
        return {number}
    if node.opcode is not Opcode.ELEMENTWISE or (node.axis is None and node.width == 1):
        return {_ANY_FINITE}  # a random sample, or a checked scalar
    if not isinstance(node.op, ops.BuiltinOp):
        return {_ANY_FLOAT}
    operands = [_evaluate_at_zero(operand, table) for operand in node.operands]
    if node.op.is_predicate and any(isinstance(x, str) for values in operands for x in values):
        return {0.0, 1.0}
    if node.op is ops.where and len(operands[0]) == 1 and operands[0] <= {0.0, 1.0}:
        return operands[1 if 1.0 in operands[0] else 2]
    if node.op is ops.where:
        return operands[1] | operands[2]
    if math.prod(map(len, operands)) > MAX_CASES:
        return {_ANY_FLOAT}
    return {_apply_abstractly(node.op, values) for values in product(*operands)}


def _apply_abstractly(op: Op, values: tuple[float | str, ...]) -> float | str:
    if all(isinstance(value, float) for value in values):
        return float(op.function(*values))
    if op is ops.multiply and set(values) == {0.0, _ANY_FINITE}:
        return 0.0
    return values[0] if op is ops.identity else _ANY_FLOAT
