"""Estimates of the work in a stage, from which the runtime chooses its number of chunks."""

from __future__ import annotations

from collections import defaultdict

from autograd.compiler.cpu.schedule import Schedule, Stage
from autograd.compiler.ir.contraction import count_terms, get_blocks
from autograd.compiler.ir.node import IRNode
from autograd.compiler.ir.opcodes import LOOP_RESULT_OPCODES, Axis, Opcode

_OPERAND_SIZED = {Opcode.SCATTER_ADD, Opcode.PARTIAL_SCATTER_ADD, Opcode.PARTIAL_ROWS_TO_COLUMNS}
ASSUMED_ITERATIONS = 4  # of a loop whose count depends on the data


def estimate_instructions(node: IRNode, schedule: Schedule) -> int:
    """The instructions that `node` takes for one vector of rows."""
    if node.opcode is Opcode.LOOP:
        is_counted = node.operands[0].opcode is Opcode.CONSTANT and not node.body.spec.has_condition
        count = node.body.spec.length if is_counted else ASSUMED_ITERATIONS
        return count * estimate_body_instructions(schedule.bodies[node])
    if node.opcode in LOOP_RESULT_OPCODES:
        return 0
    if node.opcode is Opcode.MATMUL:
        return node.width * node.matmul.sizes[0]
    if node.opcode is Opcode.CONTRACTION:
        return 2 * count_terms(get_blocks(node.contraction))
    if node.opcode in (Opcode.OUTER, Opcode.PARTIAL_OUTER):
        return sum(right.width for right in node.operands[1::2]) * node.matmul.rows
    if node.opcode is Opcode.OUTPUT:
        return sum(part.width * (2 + schedule.fused.get(part, 0)) for part in node.operands)
    width = node.operands[0].width if node.opcode in _OPERAND_SIZED else node.width
    return width * (2 + schedule.estimate_cost(node))


def estimate_body_instructions(body: Schedule) -> int:
    """The instructions of one iteration, for one vector of rows."""
    return sum(estimate_instructions(x, body) for step in body.iterate_stages() for x in step.nodes)


def estimate_cycles(stage: Stage, schedule: Schedule, lanes: int) -> dict[Axis, float]:
    """The cycles that `stage` takes for each row of each axis."""
    cycles: dict[Axis, float] = defaultdict(float)
    cycles[stage.axis] = sum(estimate_instructions(x, schedule) for x in stage.nodes) / (2 * lanes)
    for node in stage.nodes:
        if node.opcode is Opcode.SEGMENT_KERNEL:
            cycles[stage.axis] += 8  # the mispredicted branch at the end of a segment
            cycles[node.segment_kernel.segment_ids.axis] += 2 + node.width // lanes
    return cycles
