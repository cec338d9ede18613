"""Decide each marked 0 × ∞ by the rule of `core/singularities.py`."""

from __future__ import annotations

from autograd.compiler.ir.loops import list_all_nodes, rewrite_body
from autograd.compiler.ir.node import IRNode, as_number, broadcast
from autograd.compiler.ir.opcodes import Opcode
from autograd.compiler.ir.program import IRProgram
from autograd.compiler.ir.rewrite import Rule
from autograd.compiler.ir.verifier import compiler_pass
from autograd.core import ops
from autograd.core.singularities import is_at_pole, perturb_output

# Recomputing these has no side effect, and does not repeat a loop.
# fmt: off
_RECOMPUTED_OPCODES = {
    Opcode.ELEMENTWISE, Opcode.SELECT_COLUMNS, Opcode.CONCAT, Opcode.REDUCE_COLUMNS, Opcode.MATMUL,
    Opcode.OUTER, Opcode.REDUCE_ROWS, Opcode.GATHER, Opcode.SEGMENT_REDUCE, Opcode.TAKE,
    Opcode.SCATTER_ADD, Opcode.COLUMNS_TO_ROWS, Opcode.ROWS_TO_COLUMNS, Opcode.CONTRACTION,
}
# fmt: on


@compiler_pass
def resolve_singularities(program: IRProgram, assume_no_nan: bool) -> IRProgram:
    """Under `assume_no_nan` the marks are dropped, since any 0 × ∞ then deoptimizes the program."""
    if not any(node.applies(ops.mark_indeterminate) for node in list_all_nodes(program.roots)):
        return program
    return program.rewrite(_make_rule(assume_no_nan))


def _make_rule(assume_no_nan: bool) -> Rule:
    """The rule for one graph. A loop's body is a graph of its own."""
    perturbed: dict[IRNode, IRNode] = {}  # each node that follows a pole, with the poles perturbed

    def resolve_mark(node: IRNode) -> IRNode:
        if node.opcode is Opcode.LOOP:
            return node.with_attributes(rewrite_body(node, _make_rule(assume_no_nan)))
        if assume_no_nan:
            return _drop_mark(node)
        if node.applies(ops.mark_indeterminate):
            term, factor, is_singular = node.operands
            if factor not in perturbed:  # the zero does not depend on any pole
                node = _drop_mark(node)
            else:
                is_indeterminate = ops.logical_and(is_singular, perturbed[factor])
                node = node.with_operands((term, factor, is_indeterminate))
        if (copy := _perturb_node(node, perturbed)) is not node:
            perturbed[node] = broadcast(copy, node.axis, node.width)
        return node

    return resolve_mark


def _drop_mark(node: IRNode) -> IRNode:
    if node.applies(ops.mark_indeterminate):
        return broadcast(node.operands[0], node.axis, node.width)
    return node


def _perturb_node(node: IRNode, perturbed: dict[IRNode, IRNode]) -> IRNode:
    if node.opcode not in _RECOMPUTED_OPCODES:
        return node
    copy = _drop_mark(node.with_operands(tuple([perturbed.get(x, x) for x in node.operands])))
    if node.opcode is not Opcode.ELEMENTWISE:
        return copy
    if node.op.is_predicate or not isinstance(node.op, ops.BuiltinOp):
        return node
    at_pole = is_at_pole(node.op, [as_number(operand) for operand in node.operands])
    return copy if at_pole is False else ops.where(at_pole, perturb_output(node), copy)
