"""The native half of the thread pool: threads claim a task's chunks from a shared descriptor.

Any idle thread claims the next chunk, so none waits for a thread that the system has not scheduled.
A chunk's result does not depend on the thread that runs it.
"""

from __future__ import annotations

from autograd.compiler.cpu.codegen.signals import emit_signal_poll
from autograd.compiler.llvm.builder import INT, POINTER, FunctionBuilder, SSAValue, vector
from autograd.compiler.llvm.linker import kernel
from autograd.compiler.llvm.target import Target

# The 64-bit fields of the task descriptor. Those that several threads write are in separate cache
# lines. UNCLAIMED packs the range of unclaimed chunks: its start in the low half, its stop above.
UNCLAIMED, TASK, ENVIRONMENT, SCRATCH, SCRATCH_BYTES, FINISHED, SHUTDOWN = 0, 1, 2, 3, 4, 16, 32
SPINS_BEFORE_YIELD, SPINS_BEFORE_SLEEP = 300, 3000
SPIN_COST = 500  # instructions, for a spin that yields


def _load_acquire(pointer: SSAValue) -> SSAValue:
    return pointer.code.emit(INT, f"load atomic i64, {pointer} acquire, align 8")


def _emit_claim_chunk(
    target: Target, descriptor: SSAValue, thread_index: SSAValue, spin_count: list[SSAValue]
) -> None:
    """Run a chunk if one can be claimed. Otherwise pause, and increment `spin_count[0]`."""
    code, is_caller = descriptor.code, thread_index.equals(0)
    unclaimed = descriptor.gep(UNCLAIMED, INT)
    bounds = _load_acquire(unclaimed)
    start, stop = bounds & 0xFFFFFFFF, bounds >> 32
    spin_count[0] += 1
    with code.if_then(start < stop, spin_count):
        # The caller claims from the start and the workers from the stop, so that a chunk tends to
        # run on the same core, with its data in cache, at every step.
        remaining = bounds + is_caller.select(thread_index.like(1), -(2**32))
        exchange = code.emit(INT, f"cmpxchg {unclaimed}, {bounds}, {remaining} acq_rel acquire")
        spin_count[0] = thread_index.like(0)
        with code.if_then(code.emit(vector("i1"), f"extractvalue {{i64, i1}} {exchange.text}, 1")):
            scratch_offset = thread_index * descriptor.gep(SCRATCH_BYTES, INT).load(INT)
            code.call_void(
                descriptor.gep(TASK, INT).load(POINTER).text,
                descriptor.gep(ENVIRONMENT, INT).load(POINTER),
                is_caller.select(start, stop - 1),
                descriptor.gep(SCRATCH, INT).load(POINTER).gep(scratch_offset, vector("i8")),
            )
            code.emit(INT, f"atomicrmw add {descriptor.gep(FINISHED, INT)}, i64 1 release")
    if target.triple.startswith("x86"):
        code.call_void("@llvm.x86.sse2.pause")
    with code.if_then(spin_count[0] > SPINS_BEFORE_YIELD):
        code.call_void("@SwitchToThread" if "windows" in target.triple else "@sched_yield")


@kernel
def build_parallel_for(target: Target) -> FunctionBuilder:
    """Call task(environment, chunk, scratch) for each chunk; serially if `descriptor` is null."""
    code = FunctionBuilder(POINTER, POINTER, POINTER, INT, POINTER, INT)
    descriptor, task, environment, chunk_count, scratch, scratch_bytes = code.parameters
    is_serial = descriptor.cast("ptrtoint", "i64").equals(0) | (chunk_count < 2)
    with code.if_then(is_serial):
        for chunk in code.range(0, chunk_count):
            code.call_void(task.text, environment, chunk, scratch)
    with code.if_then(is_serial ^ 1):
        for field, value in enumerate([task, environment, scratch, scratch_bytes], TASK):
            descriptor.gep(field, INT).store(value)
        descriptor.gep(FINISHED, INT).store(code.integer(0))
        bounds, unclaimed = chunk_count << 32, descriptor.gep(UNCLAIMED, INT)
        code.append_instruction(f"store atomic {bounds}, {unclaimed} release, align 8")
        spin_count = [code.integer(0)]
        with code.do_while(spin_count) as condition:
            _emit_claim_chunk(target, descriptor, code.integer(0), spin_count)
            emit_signal_poll(environment, SPIN_COST)  # a worker's loop cannot run the handlers
            condition.append(_load_acquire(descriptor.gep(FINISHED, INT)) < chunk_count)
    return code


@kernel
def build_worker_loop(target: Target) -> FunctionBuilder:
    """Run chunks until shutdown, or until none has been available for SPINS_BEFORE_SLEEP spins."""
    code = FunctionBuilder(POINTER, INT)
    descriptor, thread_index = code.parameters
    spin_count = [code.integer(0)]
    with code.do_while(spin_count) as condition:
        _emit_claim_chunk(target, descriptor, thread_index, spin_count)
        is_running = _load_acquire(descriptor.gep(SHUTDOWN, INT)).equals(0)
        condition.append((spin_count[0] < SPINS_BEFORE_SLEEP) & is_running)
    return code
