"""Speculatively replace `multiply_no_nan` with `multiply`.

The two differ only where 0 meets an infinity or a NaN, and there the plain product is NaN. A NaN
propagates, so it suffices to check the outputs and the operands in which it could vanish. If one
is found, the caller deoptimizes to the program without this pass.
"""

from __future__ import annotations

from autograd.compiler.ir.loops import get_parameters, list_all_nodes, rewrite_body
from autograd.compiler.ir.node import IRNode, check_finite
from autograd.compiler.ir.opcodes import ContractionSpec, MatmulSpec, Opcode, StatusFlag
from autograd.compiler.ir.program import IRProgram
from autograd.compiler.ir.shape_ops import concat, get_parts
from autograd.compiler.ir.verifier import compiler_pass
from autograd.core import ops

# (opcode, operand index): a NaN there can cause a wrong finite result, or a spurious error.
_NAN_HIDING_OPERANDS = {
    (Opcode.TAKE, 1),
    (Opcode.SCATTER_ADD, 1),
    (Opcode.FIXED_POINT, 0),
    (Opcode.FIXED_POINT_STATE, 0),
}


@compiler_pass
def speculate_no_nan(program: IRProgram) -> IRProgram:
    speculation = NanSpeculation()
    program = program.rewrite(speculation.rewrite_node)
    outputs = {}
    for name, node in program.outputs:
        # Checked part by part, an output without an axis is still computed in place.
        parts = get_parts(node) if node.axis is None else [node]
        outputs[name] = concat(list(map(speculation.insert_nan_check, parts)))
    return program.with_outputs(outputs)


class NanSpeculation:
    def __init__(self) -> None:
        self.speculated_nodes: set[IRNode] = set()  # those that may hold a spurious NaN

    def insert_nan_check(self, node: IRNode) -> IRNode:
        if node in self.speculated_nodes:
            return check_finite(StatusFlag.SPECULATED_NAN, node)
        return node

    def rewrite_node(self, node: IRNode) -> IRNode:
        if _is_zero_safe(node):
            spec = node.attributes
            if isinstance(spec, MatmulSpec | ContractionSpec):
                node = node.with_attributes(spec._replace(zero_safe=False))
            else:
                node = node.with_attributes(ops.multiply)
        elif node.opcode is Opcode.LOOP and (
            any(map(_is_zero_safe, list_all_nodes(node.body.roots)))
            or not self.speculated_nodes.isdisjoint(node.operands)
        ):
            node = self._rewrite_loop(node)
        elif self.speculated_nodes.isdisjoint(node.operands):
            return node
        elif node.opcode is Opcode.CHECK_FINITE:  # which detects a NaN anyway
            return node.with_attributes(node.flag | StatusFlag.SPECULATED_NAN)
        else:
            operands = [
                self.insert_nan_check(operand) if _hides_nan(node, index) else operand
                for index, operand in enumerate(node.operands)
            ]
            node = node.with_operands(tuple(operands))
            if self.speculated_nodes.isdisjoint(operands):
                return node
        self.speculated_nodes.add(node)
        return node

    def _rewrite_loop(self, loop: IRNode) -> IRNode:
        speculation, state_count = NanSpeculation(), len(loop.body.next_states)
        for index, parameter in enumerate(get_parameters(loop), 1):
            if index <= state_count or loop.operands[index] in self.speculated_nodes:
                speculation.speculated_nodes.add(parameter)
        return loop.with_attributes(rewrite_body(loop, speculation.rewrite_node))


def _is_zero_safe(node: IRNode) -> bool:
    if isinstance(node.attributes, MatmulSpec | ContractionSpec):
        return node.attributes.zero_safe
    return node.applies(ops.multiply_no_nan)


def _hides_nan(node: IRNode, index: int) -> bool:
    if node.opcode is Opcode.ELEMENTWISE:
        op = node.op
        is_condition = op.is_predicate or (op, index) in ((ops.where, 0), (ops.copysign, 1))
        return is_condition or not isinstance(op, ops.BuiltinOp)
    return (node.opcode, index) in _NAN_HIDING_OPERANDS
