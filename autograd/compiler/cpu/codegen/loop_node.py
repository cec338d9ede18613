"""Emit a LOOP node: all of its iterations for one tile, inside the stage's function.

The body finds its parameters and outputs through pointers that each iteration sets. Each state has
two buffers, which swap roles, so an iteration never overwrites what it has yet to read.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable

from autograd.compiler.cpu.codegen.context import StageContext, set_status_flag
from autograd.compiler.cpu.codegen.prefetch import build_prefetch_range_kernel
from autograd.compiler.cpu.codegen.signals import emit_signal_poll
from autograd.compiler.cpu.cost_model import estimate_body_instructions
from autograd.compiler.ir.node import IRNode
from autograd.compiler.ir.opcodes import Opcode, StatusFlag
from autograd.compiler.llvm.builder import INT, SSAValue, vector

ITERATION_OVERHEAD = 20  # instructions
PREFETCHED_SLICE_BYTES = range(2**10, 2**17)
MIN_PREFETCHED_BYTES = 2**19  # a shorter sequence stays in cache


def emit_loop(
    context: StageContext, loop: IRNode, emit_nodes: Callable[[StageContext], None]
) -> None:
    code, scalar, spec = context.code, context.target.scalar, loop.body.spec
    buffers, scratch = context.buffers.bodies[loop], context.get_buffer_pointer("scratch")
    results = {x: context.get_node_pointer(x) for x in context.schedule.get_loop_results(loop)}
    operands = [context.get_node_pointer(operand) for operand in loop.operands[1:]]
    pairs = [[scratch.gep(offset, scalar) for offset in pair] for pair in buffers.state_offsets]
    for (state, _), initial, node in zip(pairs, operands, loop.operands[1:]):
        context.emit_copy(state, initial, node)
    for result, pointer in results.items():
        if result.opcode is Opcode.LOOP_SUM:
            context.emit_zero_fill(pointer, result.width)
    trip_count = _load_trip_count(context, loop)

    def get_states(step: SSAValue) -> list[SSAValue]:
        return [(step & 1).equals(0).select(even, odd) for even, odd in pairs]

    def should_continue(step: SSAValue) -> SSAValue:
        result: SSAValue = (step < trip_count) & (_is_abandoned(context, loop) ^ 1)
        return (
            result & _is_any_active(context, get_states(step)[0]) if spec.has_condition else result
        )

    step = [code.integer(0)]
    with code.if_then(should_continue(step[0]), step), code.do_while(step) as condition:
        counter = trip_count - 1 - step[0] if spec.is_reversed else step[0]
        pointers = _bind_iteration(context, loop, counter, operands, results)
        _prefetch_next_slices(context, loop, pointers)
        pointers |= {"scratch": scratch, "shared": scratch.gep(buffers.shared_offset, scalar)}
        for index, states in enumerate(zip(get_states(step[0]), get_states(step[0] + 1))):
            pointers["parameter", index + 1], pointers["output", ("state", index)] = states
        for stage in buffers.schedule.iterate_stages():
            body_context = context.enter_body(loop, stage, counter)
            body_context.buffer_pointers |= pointers
            emit_nodes(body_context)
        instruction_count = ITERATION_OVERHEAD + estimate_body_instructions(buffers.schedule)
        emit_signal_poll(context.environment, instruction_count)
        step[0] += 1
        condition.append(should_continue(step[0]))

    final_states = get_states(step[0])
    for result, pointer in results.items():
        if result.opcode is Opcode.LOOP_FINAL:
            context.emit_copy(pointer, final_states[result.number], result)
    context.get_node_pointer(loop).store(step[0].cast("sitofp", scalar.scalar))
    if spec.length_is_limit:
        with code.if_then(_is_any_active(context, final_states[0])):
            _report_iteration_limit(context)


def _load_trip_count(context: StageContext, loop: IRNode) -> SSAValue:
    """A LOOP stores its count of iterations in the tile's first row, for its reverse loop."""
    if loop.operands[0].opcode is Opcode.CONSTANT:
        return context.code.integer(loop.body.spec.length)
    count = context.get_node_pointer(loop.operands[0]).load(context.target.scalar)
    return count.cast("fptosi", "i64")


def _bind_iteration(
    context: StageContext,
    loop: IRNode,
    counter: SSAValue,
    operands: list[SSAValue],
    results: dict[IRNode, SSAValue],
) -> dict[Hashable, SSAValue]:
    """The pointers to the invariants, the sums, and this iteration's slices."""

    def get_slice(pointer: SSAValue, node: IRNode) -> SSAValue:
        size = node.width // loop.body.spec.length * context.buffers.get_stride(node)
        return pointer.gep(counter * size, context.target.scalar)

    pointers: dict[Hashable, SSAValue] = {}
    for index, pointer in enumerate(operands, 1):
        is_sequence = index in loop.body.sequence_indices
        pointers["parameter", index] = (
            get_slice(pointer, loop.operands[index]) if is_sequence else pointer
        )
    for result, pointer in results.items():
        if result.opcode is Opcode.LOOP_STACK:
            pointers["output", ("stack", result.number)] = get_slice(pointer, result)
        elif result.opcode is not Opcode.LOOP_FINAL:
            pointers["sum", result.number] = pointer
    return pointers


def _prefetch_next_slices(
    context: StageContext, loop: IRNode, pointers: dict[Hashable, SSAValue]
) -> None:
    """A matrix product reads its slice in an order that the hardware prefetcher cannot follow."""
    spec, target = loop.body.spec, context.target
    for index in loop.body.sequence_indices:
        sequence = loop.operands[index]
        size = sequence.width // spec.length * context.buffers.get_stride(sequence)
        byte_count = size * target.scalar.bytes
        if byte_count in PREFETCHED_SLICE_BYTES and byte_count * spec.length > MIN_PREFETCHED_BYTES:
            start = pointers["parameter", index].gep(
                -size if spec.is_reversed else size, target.scalar
            )
            context.code.call_void(build_prefetch_range_kernel(target, False), start, byte_count)


def _is_any_active(context: StageContext, flags: SSAValue) -> SSAValue:
    code, target = context.code, context.target
    if context.stage.axis is None:
        return flags.load(target.scalar).differs(0.0)
    is_active = [code.constant(vector("i1"), 0)]
    for row in code.range(0, context.row_count, target.lanes, is_active):
        mask = code.lanes_below(context.row_count - row, target.lanes)
        lanes = flags.gep(row, target.scalar).load(target.vector).differs(0.0)
        is_active[0] |= (lanes & mask).any()
    return is_active[0]


def _is_abandoned(context: StageContext, loop: IRNode) -> SSAValue:
    """Whether the run has failed so that this tile's result is not needed.

    Tiles before one that reached an iteration limit still finish, so the first such row is found.
    """
    status = _load_atomic(context.environment)
    has_failed: SSAValue = (status & (StatusFlag.INTERRUPTED | StatusFlag.EXCEPTION)).differs(0)
    if loop.body.spec.length_is_limit:
        is_later = context.first_row > _load_atomic(context.get_slot_pointer("limit_row"))
        has_failed |= (status & StatusFlag.ITERATION_LIMIT).differs(0) & is_later
    return has_failed


def _report_iteration_limit(context: StageContext) -> None:
    is_first = (_load_atomic(context.environment) & StatusFlag.ITERATION_LIMIT).equals(0)
    slot = context.get_slot_pointer("limit_row")
    with context.code.if_then(is_first):
        context.code.append_instruction(
            f"store atomic {context.first_row}, {slot} seq_cst, align 8"
        )
        set_status_flag(context.environment, StatusFlag.ITERATION_LIMIT)
    # Workers start from the last rows, so the first tile to report may not be the earliest one.
    context.code.emit(INT, f"atomicrmw min {slot}, {context.first_row} seq_cst")


def _load_atomic(address: SSAValue) -> SSAValue:
    return address.code.emit(INT, f"load atomic i64, {address} acquire, align 8")
