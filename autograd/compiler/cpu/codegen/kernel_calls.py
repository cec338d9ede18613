"""Emit the nodes that shared kernels compute: matrix products, and transfers of whole rows."""

from __future__ import annotations

from collections.abc import Iterator

from autograd.compiler.cpu.buffer_assignment import round_up
from autograd.compiler.cpu.codegen import kernels
from autograd.compiler.cpu.codegen.context import StageContext
from autograd.compiler.ir.node import IRNode
from autograd.compiler.llvm.builder import INDEX, SSAValue

Count = SSAValue | int
RowMajor = tuple[SSAValue, int]  # the address of a matrix, and its row stride


def split_remainder(size: int, step: int) -> Iterator[tuple[int, int, int]]:
    """Yield (start, count, step) for the multiple of `step` in `size`, then for the remainder."""
    multiple = size - size % step
    yield from [(0, multiple, step)] if multiple else []
    yield from [(multiple, size - multiple, size - multiple)] if size > multiple else []


def _emit_gemm(
    context: StageContext,
    a: tuple[SSAValue, int, int],
    b: RowMajor,
    c: RowMajor,
    sizes: tuple[int, Count, Count],
    zero_safe: bool,
    accumulate: bool = False,
    vector_strides: tuple[int, int] | None = None,
) -> None:
    """C = AB. Each matrix is an address and its strides; `sizes` are rows, columns and depth."""
    scalar, (rows, columns, depth) = context.target.scalar, sizes
    for first, count, height in split_remainder(rows, context.target.panel[0]):
        context.code.call_void(
            kernels.build_gemm_kernel(context.target, height, zero_safe),
            *(a[0].gep(first * a[1], scalar), *a[1:]),
            *b,
            *(c[0].gep(first * c[1], scalar), c[1]),
            *(count, columns, depth, int(accumulate)),
            *(vector_strides or [context.target.lanes] * 2),
        )


def emit_tile_to_rows(context: StageContext, tile: SSAValue, table: RowMajor, width: int) -> None:
    scalar, stride = context.target.scalar, context.buffers.tile_stride
    for first, count, step in split_remainder(width, context.target.lanes):
        context.code.call_void(
            kernels.build_tile_to_rows_kernel(context.target, step),
            *(table[0].gep(first, scalar), table[1], context.row_count),
            *(tile.gep(first * stride, scalar), stride, count),
        )


def _emit_rows_to_tile(
    context: StageContext, node: IRNode, table: RowMajor, index: SSAValue | None = None
) -> None:
    """Fill the tile of `node` from the first rows of `table`, or from the rows in `index`."""
    scalar, stride = context.target.scalar, context.buffers.tile_stride
    tile = context.get_node_pointer(node)
    index = index or context.module.get_array_address(context.code, range(stride))
    for first, count, step in split_remainder(node.width, context.target.lanes):
        context.code.call_void(
            kernels.build_rows_to_tile_kernel(context.target, step),
            *(table[0].gep(first, scalar), table[1], index, context.row_count),
            *(tile.gep(first * stride, scalar), stride, count),
        )


def emit_input(context: StageContext, node: IRNode) -> None:
    table = context.get_buffer_pointer(("table", node.buffer.name))
    rows = table.gep(context.first_row * node.width, context.target.scalar)
    _emit_rows_to_tile(context, node, (rows, node.width))


def emit_gather(context: StageContext, node: IRNode) -> None:
    index = context.get_buffer_pointer(("index", node.index.name)).gep(context.first_row, INDEX)
    table = context.get_node_pointer(node.operands[0]), node.width
    _emit_rows_to_tile(context, node, table, index)


def emit_store_rows(context: StageContext, node: IRNode) -> None:
    table = context.get_node_pointer(node), node.width
    emit_tile_to_rows(context, context.get_node_pointer(node.operands[0]), table, node.width)


def get_term_rows(context: StageContext, node: IRNode) -> SSAValue:
    """The table row of each term of a SEGMENT_KERNEL, in segment order."""
    _, segment_ids, gather_index, _ = node.segment_kernel
    if gather_index is None:
        return context.get_buffer_pointer(("order", segment_ids.name))
    return context.get_buffer_pointer(("through", segment_ids.name, gather_index.name))


def emit_segment_kernel(context: StageContext, node: IRNode) -> None:
    (reduction, segment_ids, _, scale_op), target = node.segment_kernel, context.target
    table, scales = map(context.get_node_pointer, (node.operands[0], node.operands[-1]))
    order, rows = (
        context.get_buffer_pointer(("order", segment_ids.name)),
        get_term_rows(context, node),
    )
    starts = context.get_buffer_pointer(("starts", segment_ids.name)).gep(context.first_row, INDEX)
    workspace, stride = context.get_buffer_pointer("scratch"), round_up(node.width, target.lanes)
    max_width, scale_name = 4 * target.lanes, scale_op.name if scale_op else None
    for first in range(0, node.width, max_width):
        width = min(max_width, node.width - first)
        context.code.call_void(
            kernels.build_segment_kernel(target, -(-width // target.lanes), reduction, scale_name),
            *(table.gep(first, target.scalar), node.width, width, starts, rows, scales, order),
            *(context.row_count, workspace.gep(first, target.scalar), stride),
        )
    _emit_rows_to_tile(context, node, (workspace, stride))


def emit_matmul(context: StageContext, node: IRNode) -> None:
    """Vector lanes run across the rows, unless there are too few rows to fill a vector."""
    (input_size, output_size), target, code = node.matmul.sizes, context.target, context.code
    matrix, x, y = map(context.get_node_pointer, (*node.operands, node))
    stride, segment_count = context.buffers.tile_stride, node.width // output_size
    if node.axis is None:
        _emit_row_major_matmul(context, node, (x, input_size), (y, output_size), segment_count)
        return
    row_major_limit = context.buffers.get_row_major_limit(node)
    has_few_rows = context.load_argument(("size", node.axis)) <= row_major_limit
    if row_major_limit:
        with code.if_then(has_few_rows):
            inputs = context.get_buffer_pointer("scratch"), input_size
            outputs = inputs[0].gep(target.lanes * input_size, target.scalar), output_size
            emit_tile_to_rows(context, x, inputs, input_size)
            _emit_row_major_matmul(context, node, inputs, outputs, context.row_count)
            _emit_rows_to_tile(context, node, outputs)
    with code.if_then(has_few_rows ^ 1):
        a = (matrix, 1, output_size) if node.matmul.transposed else (matrix, input_size, 1)
        sizes = output_size, (context.row_count + (target.lanes - 1)) & -target.lanes, input_size
        if stride == target.lanes:  # a tile is one vector, so a panel spans several segments
            tile_sizes = output_size, segment_count * stride, input_size
            b, c, strides = (x, stride), (y, stride), (input_size * stride, output_size * stride)
            _emit_gemm(context, a, b, c, tile_sizes, node.matmul.zero_safe, False, strides)
            return
        for k in _iterate_segments(context, segment_count):
            b = x.gep(k * (input_size * stride), target.scalar), stride
            c = y.gep(k * (output_size * stride), target.scalar), stride
            _emit_gemm(context, a, b, c, sizes, node.matmul.zero_safe)


def _emit_row_major_matmul(
    context: StageContext, node: IRNode, x: RowMajor, y: RowMajor, count: Count
) -> None:
    (input_size, output_size), zero_safe = node.matmul.sizes, node.matmul.zero_safe
    matrix, sizes = context.get_node_pointer(node.operands[0]), (output_size, input_size)
    if not node.matmul.transposed:
        kernel = kernels.build_gemm_nt_kernel(context.target, zero_safe)
        context.code.call_void(kernel, *x, matrix, *y, count, *sizes)
    elif isinstance(count, int):
        _emit_gemm(context, (*x, 1), (matrix, output_size), y, (count, *sizes), zero_safe)
    else:  # two rows at a time; if `count` is odd, a tile's spare lanes hold one more
        kernel = kernels.build_gemm_kernel(context.target, 2, zero_safe)
        context.code.call_void(
            kernel, *x, 1, matrix, output_size, *y, count, *sizes, 0, *[context.target.lanes] * 2
        )


def emit_outer(context: StageContext, node: IRNode) -> None:
    """Add the outer products to the buffer of `node`, which the caller has zeroed."""
    rows, columns, _, zero_safe = node.matmul
    scalar, stride = context.target.scalar, context.buffers.tile_stride
    c = context.get_node_pointer(node), columns
    workspace = context.get_buffer_pointer("scratch"), round_up(columns, context.target.lanes)
    for left, right in zip(node.operands[::2], node.operands[1::2]):
        a, b = context.get_node_pointer(left), context.get_node_pointer(right)
        if node.axis is None:
            sizes = rows, columns, left.width // rows
            _emit_gemm(context, (a, 1, rows), (b, columns), c, sizes, zero_safe, accumulate=True)
            continue
        for k in _iterate_segments(context, left.width // rows):
            emit_tile_to_rows(context, b.gep(k * (columns * stride), scalar), workspace, columns)
            segment = a.gep(k * (rows * stride), scalar), stride, 1
            tile_sizes = rows, columns, context.row_count
            _emit_gemm(context, segment, workspace, c, tile_sizes, zero_safe, accumulate=True)


def _iterate_segments(context: StageContext, count: int) -> Iterator[Count]:
    return context.code.range(0, count) if count > 1 else iter([0])
