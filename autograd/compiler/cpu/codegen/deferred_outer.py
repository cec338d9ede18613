"""Emit the two halves of a deferred PARTIAL_OUTER; see `cpu.deferred_outer`."""

from __future__ import annotations

from itertools import accumulate
from math import prod

from autograd.compiler.cpu.codegen import kernel_calls, kernels
from autograd.compiler.cpu.codegen.context import StageContext
from autograd.compiler.cpu.deferred_outer import BLOCK_TILES, StoredOperand
from autograd.compiler.ir.node import IRNode
from autograd.compiler.llvm.builder import SSAValue

# Output tiles are multiples of every target's panel. A taller one rereads its operands less often.
TILE_HEIGHTS, TILE_WIDTH = (24, 48, 96), 64
MIN_TILE_COUNT = 32
MAX_DEPTH = 128  # terms in one kernel call, so that a panel of the right operand stays in cache


def _get_block_start(context: StageContext) -> SSAValue:
    tile_rows = context.load_argument(("tile_rows", context.stage.axis))
    first_row: SSAValue = context.load_argument("first_tile") * tile_rows
    return first_row


def _get_operand_pointer(context: StageContext, operand: StoredOperand) -> SSAValue:
    row_capacity = context.load_argument(("operand_rows", context.stage.axis))
    pointer = context.get_buffer_pointer("operands")
    return pointer.gep(row_capacity * operand.offset, context.target.scalar)


def emit_store_operands(context: StageContext, node: IRNode) -> None:
    """Transpose the current tile of each operand of `node` into the buffer "operands"."""
    scalar, row = context.target.scalar, context.first_row - _get_block_start(context)
    for operand in context.buffers.deferred_outers[context.stage][node]:
        size = operand.node.width // operand.segment_count
        tile = context.get_node_pointer(operand.node)
        table = _get_operand_pointer(context, operand).gep(row * operand.row_size, scalar)
        for segment in context.code.range(0, operand.segment_count):
            source = tile.gep(segment * (size * context.buffers.tile_stride), scalar)
            destination = table.gep(segment * operand.stride, scalar), operand.row_size
            kernel_calls.emit_tile_to_rows(context, source, destination, size)


def emit_product_chunk(context: StageContext, chunk: SSAValue, chunk_count: SSAValue) -> None:
    """Add the current block's products to one chunk of the output tiles of all deferred outers."""
    code, axis = context.code, context.stage.axis
    block_rows = context.load_argument(("tile_rows", axis)) * BLOCK_TILES
    remaining_rows = context.load_argument(("size", axis)) - _get_block_start(context)
    context.row_count = remaining_rows.call("smin", block_rows)
    context.get_buffer_pointer("operands")  # loaded here, where it dominates all the loops
    nodes = list(context.buffers.deferred_outers[context.stage])
    outputs = list(map(context.get_node_pointer, nodes))
    tile_height = max(
        (x for x in TILE_HEIGHTS if sum(map(prod, _get_grids(nodes, x))) >= MIN_TILE_COUNT),
        default=TILE_HEIGHTS[0],
    )
    grids = _get_grids(nodes, tile_height)
    *offsets, tile_count = accumulate(map(prod, grids), initial=0)
    start, stop = tile_count * chunk // chunk_count, tile_count * (chunk + 1) // chunk_count
    for node, output, grid, offset in zip(nodes, outputs, grids, offsets):
        bounds = (start - offset).call("smax", 0), (stop - offset).call("smin", prod(grid))
        for tile in code.range(*bounds):
            column = tile // grid[0]
            top = (tile - column * grid[0]) * tile_height
            _emit_output_tile(context, node, output, (top, top + tile_height), column * TILE_WIDTH)


def _get_grids(nodes: list[IRNode], tile_height: int) -> list[tuple[int, int]]:
    """The number of output tiles along the rows and along the columns of each node."""
    return [(-(-x.matmul.rows // tile_height), -(-x.matmul.columns // TILE_WIDTH)) for x in nodes]


def _emit_output_tile(
    context: StageContext,
    node: IRNode,
    output: SSAValue,
    row_bounds: tuple[SSAValue, SSAValue],
    left: SSAValue,
) -> None:
    code, target, scalar = context.code, context.target, context.target.scalar
    rows, columns, _, zero_safe = node.matmul
    operands = context.buffers.deferred_outers[context.stage][node]
    column_count = (columns - left).call("smin", TILE_WIDTH)
    for pair_index, (a, b) in enumerate(zip(operands[::2], operands[1::2])):
        depth = context.row_count * a.segment_count
        # The first call overwrites the output, so it also runs if the axis has no rows.
        for k in code.range(0, depth.call("smax", 1), MAX_DEPTH):
            is_accumulating = context.load_argument("first_tile") | k | pair_index
            a_rows = _get_operand_pointer(context, a).gep(k * a.stride, scalar)
            b_rows = _get_operand_pointer(context, b).gep(k * b.stride + left, scalar)
            for first, count, height in kernel_calls.split_remainder(rows, target.panel[0]):
                start = row_bounds[0].call("smax", first)
                stop = row_bounds[1].call("smin", first + count)
                code.call_void(
                    kernels.build_gemm_kernel(target, height, zero_safe),
                    *(a_rows.gep(start, scalar), 1, a.stride, b_rows, b.stride),
                    *(output.gep(start * columns + left, scalar), columns),
                    *(stop - start, column_count, (depth - k).call("smin", MAX_DEPTH)),
                    *(is_accumulating, target.lanes, target.lanes),
                )
