"""Emit a schedule as LLVM IR: a function for each stage, and a main function that runs them."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import accumulate, groupby

from autograd.compiler.cpu.buffer_assignment import BufferAssignment
from autograd.compiler.cpu.codegen import deferred_outer, kernel_calls, loops
from autograd.compiler.cpu.codegen.context import ModuleBuilder, StageContext, set_status_flag
from autograd.compiler.cpu.codegen.contraction import emit_contraction
from autograd.compiler.cpu.codegen.loop_node import emit_loop
from autograd.compiler.cpu.codegen.loops import StoreSpec
from autograd.compiler.cpu.codegen.parallel_for import build_parallel_for
from autograd.compiler.cpu.codegen.prefetch import Prefetcher
from autograd.compiler.cpu.deferred_outer import BLOCK_TILES
from autograd.compiler.cpu.schedule import CONCAT_OPCODES, Stage, WhileLoop
from autograd.compiler.ir.node import IRNode
from autograd.compiler.ir.opcodes import LOOP_RESULT_OPCODES, Opcode, StatusFlag
from autograd.compiler.llvm.approximation import FORMATS
from autograd.compiler.llvm.builder import INT, POINTER, FunctionBuilder, SSAValue
from autograd.compiler.llvm.op_lowering import EXPENSIVE_OPS
from autograd.compiler.llvm.target import Target

MAX_UNROLLED_WIDTH = 4  # nodes up to this wide become straight-line code
MAX_FUNCTION_COST = 400  # instructions; LLVM's time grows faster than a function's length
COLUMNS_PER_CHUNK = 8192  # of a wide node without an axis
MIN_PARALLEL_BYTES = 2**20  # a smaller node of cheap ops does not justify waking other threads

# Every other opcode is stored element by element; see ElementwiseEmitter.
EMITTERS: dict[Opcode, Callable[[StageContext, IRNode], None]] = {
    Opcode.INPUT: kernel_calls.emit_input,
    Opcode.GATHER: kernel_calls.emit_gather,
    Opcode.STORE_ROWS: kernel_calls.emit_store_rows,
    Opcode.SEGMENT_KERNEL: kernel_calls.emit_segment_kernel,
    Opcode.MATMUL: kernel_calls.emit_matmul,
    Opcode.CONTRACTION: emit_contraction,
    Opcode.OUTER: kernel_calls.emit_outer,
    Opcode.PARTIAL_OUTER: kernel_calls.emit_outer,
    Opcode.PARTIAL_REDUCE_ROWS: loops.emit_reduce_rows,
    Opcode.SCATTER_ADD: loops.emit_scatter_add,
    Opcode.PARTIAL_SCATTER_ADD: loops.emit_scatter_add,
    Opcode.PARTIAL_ROWS_TO_COLUMNS: loops.emit_rows_to_columns,
    Opcode.LOOP: lambda context, node: emit_loop(context, node, _emit_nodes),
}


def emit_module(buffers: BufferAssignment, target: Target) -> ModuleBuilder:
    module, main = ModuleBuilder(target, buffers), FunctionBuilder(POINTER)
    _emit_steps(module, main, buffers.schedule.steps)
    module.entry_name = module.define_function(main, is_straight_line=True).removeprefix("@")
    return module


def _emit_steps(
    module: ModuleBuilder, main: FunctionBuilder, steps: Sequence[Stage | WhileLoop]
) -> None:
    for step in steps:
        if isinstance(step, WhileLoop):
            _emit_fixed_point_loop(module, main, step)
        elif step.axis is None:
            _emit_nodes(StageContext(module, main, step))
        else:
            _emit_row_stage(StageContext(module, main, step))


def _emit_row_stage(context: StageContext) -> None:
    module, stage = context.module, context.stage
    row_task, chunk_count = _emit_row_task(module, stage), context.load_argument(("chunks", stage))
    if not module.buffers.deferred_outers[stage]:
        _emit_parallel_for(context, row_task, chunk_count)
        return
    product_task, chunk = _begin_task(module, stage)
    product_key = "product_chunks", stage
    deferred_outer.emit_product_chunk(product_task, chunk, product_task.load_argument(product_key))
    tile_count = _load_tile_count(context).call(
        "smax", 1
    )  # without rows, the sums are still zeroed
    for first_tile in context.code.range(0, tile_count, BLOCK_TILES):
        context.get_slot_pointer("first_tile").store(first_tile)
        _emit_parallel_for(context, row_task, chunk_count)
        _emit_parallel_for(context, product_task, context.load_argument(product_key))


def _load_tile_count(context: StageContext) -> SSAValue:
    tile_rows = context.load_argument(("tile_rows", context.stage.axis))
    return (context.load_argument(("size", context.stage.axis)) + tile_rows - 1) // tile_rows


def _begin_task(module: ModuleBuilder, stage: Stage) -> tuple[StageContext, SSAValue]:
    """Begin a function task(environment, chunk, scratch). Return its context and its chunk."""
    context = StageContext(module, FunctionBuilder(POINTER, INT, POINTER), stage)
    _, chunk, context.buffer_pointers["scratch"] = context.code.parameters
    return context, chunk


def _emit_parallel_for(context: StageContext, task: StageContext, chunks: SSAValue | int) -> None:
    name = context.module.define_function(task.code, is_straight_line=True)
    context.code.call_void(
        build_parallel_for(context.target),
        *(context.get_buffer_pointer("task_descriptor"), SSAValue(context.code, POINTER, name)),
        *(context.environment, chunks),
        *(context.get_buffer_pointer("scratch"), context.load_argument("scratch_bytes")),
    )


def _emit_row_task(module: ModuleBuilder, stage: Stage) -> StageContext:
    """Emit the task that computes all nodes of `stage` for each tile of one chunk."""
    (context, chunk), buffers = _begin_task(module, stage), module.buffers
    axis_size = context.load_argument(("size", stage.axis))
    tile_rows = context.load_argument(("tile_rows", stage.axis))
    first_tile, tiles = context.code.integer(0), _load_tile_count(context)
    if buffers.deferred_outers[stage]:  # the task runs once for each block of tiles
        first_tile = context.load_argument("first_tile")
        tiles = (tiles - first_tile).call("smin", BLOCK_TILES)
    chunks = context.load_argument(("chunks", stage))
    if size := buffers.sizes["partials", stage]:  # zero also suits MAX, whose terms are ≥ 0
        context.advance_buffer(("partials", stage), chunk * size)
        with context.code.if_then(first_tile.equals(0)):
            context.emit_zero_fill(context.get_buffer_pointer(("partials", stage)), size)
    start, stop = (first_tile + tiles * index // chunks for index in (chunk, chunk + 1))
    for tile in context.code.range(start, stop):
        context.first_row = tile * tile_rows
        remaining_rows = axis_size - context.first_row
        context.row_count = remaining_rows.call("smin", tile_rows)
        if size := buffers.sizes["saved", stage.axis]:
            context.advance_buffer(("saved", stage.axis), tile * size)
        for node in stage.nodes:
            if node.opcode is Opcode.STORE_ROWS:
                buffer = buffers.get_slice(node, stage).buffer
                context.advance_buffer(buffer, context.first_row * node.width)
        next_row_count = (remaining_rows - tile_rows).call("smin", tile_rows)
        prefetched_rows = next_row_count * context.load_argument("prefetch")
        _emit_nodes(context, Prefetcher(context, tile_rows, prefetched_rows))
    return context


def _emit_nodes(context: StageContext, prefetcher: Prefetcher | None = None) -> None:
    """Emit the stored nodes of the context's stage, for one tile."""

    def get_fusion_key(item: IRNode | StoreSpec) -> Hashable:
        """Consecutive items with equal keys share a loop."""
        if isinstance(item, IRNode):
            return item
        if item.source.width <= MAX_UNROLLED_WIDTH:
            return None
        opcode = item.target.opcode
        if opcode is Opcode.FIXED_POINT_STATE or not item.is_contiguous(context.schedule):
            return item
        # A CONCAT may reuse the memory of a node whose later columns other stores have yet to read.
        return item.source.width, item.target if opcode is Opcode.CONCAT else None

    work_items = (item for node in context.stage.nodes for item in _get_work_items(context, node))
    for key, items in groupby(work_items, get_fusion_key):
        if isinstance(key, IRNode):
            if key.opcode in (Opcode.OUTER, Opcode.SCATTER_ADD):
                context.emit_zero_fill(context.get_node_pointer(key), key.width)
            if prefetcher:
                prefetcher.prefetch_for(key)
            if context.buffers.is_deferred(key):
                deferred_outer.emit_store_operands(context, key)
            else:
                EMITTERS[key.opcode](context, key)
            continue
        for stores in _split_by_cost(context, [x for x in items if isinstance(x, StoreSpec)]):
            if key is None:
                loops.emit_straight_line(context, stores)
                continue
            if prefetcher:
                for store in stores:
                    prefetcher.prefetch_for(store.target)
            _emit_wide_stores(context, stores)


def _get_work_items(context: StageContext, node: IRNode) -> Iterator[IRNode | StoreSpec]:
    """Yield `node` if it has an emitter of its own, or else the stores that compute it."""
    if node.opcode in CONCAT_OPCODES:
        buffers, stage = context.buffers, context.stage
        buffer, offset = buffers.get_slice(node, stage)
        starts = accumulate((part.width for part in node.operands), initial=0)
        for part, start in zip(node.operands, starts):
            is_stored = node.axis is None and part in buffers.stage_of
            if not (is_stored and buffers.get_slice(part, stage) == (buffer, offset + start)):
                yield StoreSpec(node, start, part)
    elif node.opcode in EMITTERS and (node.opcode, node.width) != (Opcode.STORE_ROWS, 1):
        yield node
    elif node.opcode not in LOOP_RESULT_OPCODES:  # which their LOOP writes
        yield StoreSpec(node, 0, node)


def _split_by_cost(context: StageContext, stores: list[StoreSpec]) -> Iterator[list[StoreSpec]]:
    """Split `stores` into groups of about MAX_FUNCTION_COST, each of which becomes a function."""
    costs = [
        (1 + context.schedule.estimate_cost(source)) * min(source.width, MAX_UNROLLED_WIDTH)
        for _, _, source in stores
    ]
    pairs = zip(stores, accumulate(costs))
    for _, group in groupby(pairs, lambda pair: pair[1] // MAX_FUNCTION_COST):
        yield [store for store, _ in group]


def _emit_wide_stores(context: StageContext, stores: list[StoreSpec]) -> None:
    width, code = stores[0].source.width, context.code
    chunks = 1 if context.stage.axis or context.loop_counter else width // COLUMNS_PER_CHUNK
    if chunks < 2:
        loops.emit_column_loop(context, stores, code.integer(0), code.integer(width))
        return
    task, chunk = _begin_task(context.module, context.stage)
    start = chunk * COLUMNS_PER_CHUNK
    stop = chunk.equals(chunks - 1).select(width, start + COLUMNS_PER_CHUNK)
    loops.emit_column_loop(task, stores, start, stop)
    expression = [x for store in stores for x in context.schedule.list_expression(store.source)]
    is_expensive = any(node.applies(*EXPENSIVE_OPS) for node in expression)
    is_large = width * context.target.scalar.bytes > MIN_PARALLEL_BYTES
    context.module.has_wide_loops |= is_large or is_expensive
    _emit_parallel_for(context, task, chunks)


def _emit_fixed_point_loop(module: ModuleBuilder, main: FunctionBuilder, loop: WhileLoop) -> None:
    """Iterate as `fixed_point.iterate` does, but never to more precision than the dtype has."""
    (_, state, residuals, *_), spec = loop.node.operands, loop.node.fixed_point
    context, scalar = StageContext(module, main, Stage(None, [])), module.target.scalar
    tol = max(spec.tol, 16 * 2.0 ** -FORMATS[scalar.scalar].mantissa_bits * (scalar.bytes == 4))
    carry = [main.integer(0), main.integer(0), main.constant(scalar, math.inf)]
    with main.do_while(carry) as condition:
        count, stalled, smallest = carry
        context.get_slot_pointer(("iteration", state)).store(count)
        _emit_steps(module, main, loop.steps)
        pointer, count = context.get_node_pointer(residuals), count + 1
        absolute, relative, final = (pointer.gep(k, scalar).load(scalar) for k in range(3))
        has_improved = absolute < smallest
        stalled = has_improved.select(0, stalled + 1)
        residual = count.equals(spec.max_iter).select(final, relative)
        residual = (stalled >= spec.max_stalled).select(absolute, residual)
        carry[:] = count, stalled, has_improved.select(absolute, smallest)
        condition.append((residual > tol) & (count < spec.max_iter))
    with main.if_then((residual <= tol) ^ 1):
        report = residual.cast("fpext", "double"), count, main.integer(int(spec.of_gradient))
        for key, value in zip(("residual", "iterations", "of_gradient"), report):
            context.get_slot_pointer(key).store(value)
        set_status_flag(context.environment, StatusFlag.NO_CONVERGENCE)
        main.emit_return()
