"""Run a loop again in a later stage, rather than store its history for every row until then."""

from __future__ import annotations

from autograd.compiler.cpu.schedule import Schedule
from autograd.compiler.ir.node import IRNode
from autograd.compiler.ir.opcodes import Opcode
from autograd.compiler.ir.program import IRProgram
from autograd.compiler.ir.rewrite import topological_sort
from autograd.compiler.ir.verifier import compiler_pass

MAX_SAVED_WIDTH = 512  # numbers in each row; a narrower history is cheaper to store


@compiler_pass
def rematerialize_histories(program: IRProgram) -> IRProgram:
    """Take each wide LOOP_STACK that only later stages read from a copy of its LOOP.

    The copy is scheduled with those readers, so the history needs memory for one tile only.
    """
    stacks = [
        node
        for node in topological_sort(program.roots)
        if node.opcode is Opcode.LOOP_STACK and node.axis and node.width > MAX_SAVED_WIDTH
    ]
    if not stacks:
        return program
    schedule = Schedule(program.roots)
    stage_of = {node: stage for stage in schedule.iterate_stages() for node in stage.nodes}
    remote_stacks = {
        stack
        for stack in stacks
        if all(stage_of[reader] is not stage_of[stack] for reader in schedule.readers[stack])
    }
    return program.rewrite(_read_from_copy, only=remote_stacks)


def _read_from_copy(stack: IRNode) -> IRNode:
    (loop,) = stack.operands
    spec = loop.body.spec._replace(is_rematerialized=True)
    return stack.with_operands((loop.with_attributes(loop.body._replace(spec=spec)),))
