"""The passes that implement `require`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

from autograd.compiler.ir.node import IRNode, check_finite
from autograd.compiler.ir.opcodes import Opcode, StateId, StatusFlag
from autograd.compiler.ir.program import IRProgram
from autograd.compiler.ir.rewrite import find_dependents, topological_sort
from autograd.compiler.ir.row_ops import sum_all
from autograd.compiler.ir.shape_ops import concat, get_parts
from autograd.compiler.ir.verifier import compiler_pass
from autograd.core import ops


@compiler_pass
def stop_fixed_points_on_failure(program: IRProgram) -> IRProgram:
    """Freeze a fixed point at the first iterate that fails a check inside its function.

    The check, which is evaluated on the last iterate, then fails as it does eagerly.
    """
    nodes = topological_sort(program.roots) if program.checks else []
    for state_id in [x.operands[1].state_id for x in nodes if x.opcode is Opcode.FIXED_POINT]:
        program = _stop_on_failure(program, state_id)
    return program


def _stop_on_failure(program: IRProgram, state_id: StateId) -> IRProgram:
    (loop,) = [
        node
        for node in topological_sort(program.roots)
        if node.opcode is Opcode.FIXED_POINT and node.operands[1].state_id == state_id
    ]
    next_state, state, *predecessors = loop.operands
    conditions = [x for check in program.checks for x in _split_conditions(check.conditions)]
    inside = find_dependents(conditions, state) - find_dependents(conditions, loop)
    if not (counts := [_count_failures(x) for x in conditions if x in inside]):
        return program
    frozen = ops.where(reduce(add, counts), ops.detach(state), next_state)
    stopping_loop = loop.with_operands((frozen, state, *predecessors))
    return program.rewrite(lambda _: stopping_loop, only={loop})


def _split_conditions(conditions: IRNode) -> Sequence[IRNode]:
    """The nodes from which the vectorizer assembled `conditions`, in any order."""
    if (
        conditions.opcode is Opcode.SELECT_COLUMNS
        and conditions.operands[0].opcode is Opcode.CONCAT
    ):
        return conditions.operands[0].operands
    return get_parts(conditions)


@compiler_pass
def lower_checks(program: IRProgram) -> IRProgram:
    """Add an output that sets a status flag. After a failure, a second run finds the row."""
    if not program.checks:
        return program
    flags = concat([_flag_failures(check.conditions) for check in program.checks])
    return replace(program, outputs=(*program.outputs, ("checks", flags)), checks=())


def _count_failures(conditions: IRNode) -> IRNode:
    return sum_all(ops.logical_not(conditions))


def _flag_failures(conditions: IRNode) -> IRNode:
    marker = ops.where(_count_failures(conditions) > 0.0, math.nan, 0.0)
    return check_finite(StatusFlag.CHECK_FAILED, marker)
