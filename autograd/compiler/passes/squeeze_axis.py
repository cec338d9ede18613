"""Remove an axis that has a single row, so that vector lanes run along the columns."""

from __future__ import annotations

from autograd.compiler.ir.loops import rewrite_body
from autograd.compiler.ir.node import IRNode, intern_node
from autograd.compiler.ir.opcodes import Opcode
from autograd.compiler.ir.program import IRProgram
from autograd.compiler.ir.row_ops import gather, rows_to_columns, segment_reduce
from autograd.compiler.ir.verifier import compiler_pass

# These always produce rows. One row, converted to columns, is a copy without the axis.
_ROW_SOURCES = {Opcode.INPUT, Opcode.COLUMNS_TO_ROWS, Opcode.GATHER, Opcode.SEGMENT_REDUCE}


@compiler_pass
def squeeze_axis(program: IRProgram, axis: str) -> IRProgram:
    def remove_axis(node: IRNode) -> IRNode:
        # The constructors broadcast an operand that has lost the axis.
        if node.opcode is Opcode.GATHER:
            node = gather(node.operands[0], node.index)
        elif node.opcode is Opcode.SEGMENT_REDUCE:
            reduction, index = node.segment_reduction
            node = segment_reduce(node.operands[0], index, reduction)
        elif node.opcode is Opcode.LOOP:
            node = node.with_attributes(rewrite_body(node, remove_axis))
        if node.axis != axis:
            return node
        if node.opcode in _ROW_SOURCES:
            return rows_to_columns(node, node.width)
        return intern_node(node.opcode, node.operands, node.attributes, None, node.width)

    return program.rewrite(remove_axis)
