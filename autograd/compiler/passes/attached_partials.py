"""After differentiation, drop the partial derivatives that were attached to inlined user Ops."""

from __future__ import annotations

from autograd.compiler.ir.loops import list_all_nodes, rewrite_body
from autograd.compiler.ir.node import IRNode, broadcast
from autograd.compiler.ir.opcodes import Opcode
from autograd.compiler.ir.program import IRProgram
from autograd.compiler.ir.verifier import compiler_pass
from autograd.core import ops


@compiler_pass
def drop_attached_partials(program: IRProgram) -> IRProgram:
    """`attach_partial(y, x, partial)` is y, so a program without gradients computes no partial."""
    if not any(node.applies(ops.attach_partial) for node in list_all_nodes(program.roots)):
        return program
    return program.rewrite(_drop_partial)


def _drop_partial(node: IRNode) -> IRNode:
    if node.opcode is Opcode.LOOP:
        return node.with_attributes(rewrite_body(node, _drop_partial))
    if node.applies(ops.attach_partial):
        return broadcast(node.operands[0], node.axis, node.width)
    return node
