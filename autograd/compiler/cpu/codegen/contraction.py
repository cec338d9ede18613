"""Emit a CONTRACTION: one shared kernel interprets its table of blocks."""

from __future__ import annotations

from autograd.compiler.cpu.codegen.context import StageContext
from autograd.compiler.cpu.codegen.kernels import accumulate_product
from autograd.compiler.ir.contraction import get_blocks
from autograd.compiler.ir.node import IRNode
from autograd.compiler.llvm.builder import INDEX, INT, POINTER, FunctionBuilder, SSAValue, vector
from autograd.compiler.llvm.linker import kernel
from autograd.compiler.llvm.target import Target

ACCUMULATORS = 4  # sums in flight, which hide the latency of a multiply-add


def emit_contraction(context: StageContext, node: IRNode) -> None:
    target, code = context.target, context.code
    lanes, stride = (target.lanes, context.buffers.tile_stride) if node.axis else (1, 1)
    blocks = get_blocks(node.contraction)
    pointers = [context.get_node_pointer(x) for x in (node, *node.operands)]
    context.emit_zero_fill(pointers[0], node.width * stride)
    code.call_void(
        build_contraction_kernel(target, lanes, node.contraction.zero_safe),
        *pointers,
        *(context.module.get_array_address(code, blocks.ravel().tolist()), len(blocks)),
        *(context.row_count if node.axis else 1, stride),
    )


@kernel
def build_contraction_kernel(target: Target, lanes: int, zero_safe: bool) -> FunctionBuilder:
    """Add each block's products to the output, for `lanes` rows at a time."""
    code = FunctionBuilder(POINTER, POINTER, POINTER, POINTER, INT, INT, INT)
    *buffers, table, block_count, row_count, column_stride = code.parameters
    element = vector(target.scalar.scalar, lanes)

    def emit_block(block: SSAValue, row: SSAValue) -> None:
        fields = [block.gep(k, INDEX).load(INDEX).cast("sext", "i64") for k in range(12)]
        fields[:9] = [field * column_stride for field in fields[:9]]
        i_strides, j_strides, (m, n) = fields[1:9:3], fields[2:9:3], fields[10:]
        starts = [x.gep(start + row, element) for x, start in zip(buffers, fields[0:9:3])]

        def get_pointers(i: SSAValue) -> list[SSAValue]:
            return [x.gep(i * stride, element) for x, stride in zip(starts, i_strides)]

        def add_product(pointers: list[SSAValue], j: SSAValue, total: SSAValue) -> SSAValue:
            a, b = (pointers[k].gep(j * j_strides[k], element).load(element) for k in (1, 2))
            return accumulate_product(a, b, total, zero_safe)

        def emit_sums(first: SSAValue, count: int) -> None:
            pointers = [get_pointers(first + k) for k in range(count)]
            sums = [code.constant(element, 0.0)] * count
            for j in code.range(0, n, carry=sums):
                sums[:] = [add_product(x, j, total) for x, total in zip(pointers, sums)]
            for (output, *_), total in zip(pointers, sums):
                output.store(output.load(element) + total)

        is_sum = j_strides[0].equals(0)
        with code.if_then(is_sum):
            unrolled = m & -ACCUMULATORS
            for i in code.range(0, unrolled, ACCUMULATORS):
                emit_sums(i, ACCUMULATORS)
            for i in code.range(unrolled, m):
                emit_sums(i, 1)
        with code.if_then(is_sum ^ 1):  # each term has an output of its own
            for i in code.range(0, m):
                pointers = get_pointers(i)
                for j in code.range(0, n):
                    output = pointers[0].gep(j * j_strides[0], element)
                    output.store(add_product(pointers, j, output.load(element)))

    for row in code.range(0, row_count, lanes):
        for index in code.range(0, block_count):
            emit_block(table.gep(index * 12, INDEX), row)
    return code
