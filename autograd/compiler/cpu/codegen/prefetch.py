"""Prefetch the next tile's memory while the current tile is computed.

A tile touches each array in a burst too short for the hardware prefetcher to detect a pattern.
"""

from __future__ import annotations

from autograd.compiler.cpu.codegen.context import StageContext
from autograd.compiler.cpu.codegen.kernel_calls import get_term_rows
from autograd.compiler.cpu.codegen.kernels import load_index
from autograd.compiler.ir.node import IRNode
from autograd.compiler.ir.opcodes import Opcode
from autograd.compiler.llvm.builder import INDEX, INT, POINTER, FunctionBuilder, SSAValue, vector
from autograd.compiler.llvm.linker import kernel
from autograd.compiler.llvm.target import Target

BYTE, CACHE_LINE_BYTES = vector("i8"), 64
MAX_PREFETCHED_WIDTH = 4096  # a wider tile, such as a loop's history, would evict itself
MAX_PREFETCHED_TERMS = 4096  # of a long segment, so that the last do not evict the first


def _emit_prefetch(start: SSAValue, byte_count: SSAValue, for_write: bool) -> None:
    code = start.code
    options = [code.constant(INDEX, x) for x in (int(for_write), 2, 1)]  # as data, into L2
    for offset in code.range(0, byte_count, CACHE_LINE_BYTES):
        code.call_void("@llvm.prefetch", start.gep(offset, BYTE), *options)


@kernel
def build_prefetch_range_kernel(target: Target, for_write: bool) -> FunctionBuilder:
    code = FunctionBuilder(POINTER, INT)
    _emit_prefetch(code.parameters[0], code.parameters[1], for_write)
    return code


@kernel
def build_prefetch_rows_kernel(target: Target) -> FunctionBuilder:
    code = FunctionBuilder(POINTER, INT, POINTER, INT)
    table, row_bytes, index, count = code.parameters
    for t in code.range(0, count):
        row = table.gep(load_index(index, t) * row_bytes, BYTE)
        _emit_prefetch(row, row_bytes, for_write=False)
    return code


class Prefetcher:
    def __init__(self, context: StageContext, tile_rows: SSAValue, row_count: SSAValue) -> None:
        """The next tile starts `tile_rows` rows later and has `row_count` rows; 0 disables this."""
        self.context, self.tile_rows, self.row_count = context, tile_rows, row_count
        self.first_row, self.prefetched = context.first_row + tile_rows, set[IRNode]()

    def prefetch_for(self, node: IRNode) -> None:
        """Prefetch the memory that `node` is the first in its stage to read or write."""
        context, scalar = self.context, self.context.target.scalar
        for x in [*context.schedule.reads[node], node]:
            is_tiled = x.axis == context.stage.axis and x.opcode is not Opcode.TABLE
            if x in self.prefetched or not is_tiled or not 4 <= x.width <= MAX_PREFETCHED_WIDTH:
                continue
            self.prefetched.add(x)
            buffer = context.buffers.get_slice(x, context.stage).buffer
            if x.opcode is Opcode.INPUT:
                table = context.get_buffer_pointer(("table", x.buffer.name))
                self._prefetch_range(table.gep(self.first_row * x.width, scalar), x)
            elif x.opcode is Opcode.GATHER:
                index = context.get_buffer_pointer(("index", x.index.name))
                self._prefetch_rows(x.operands[0], index.gep(self.first_row, INDEX), self.row_count)
            elif x.opcode is Opcode.SEGMENT_KERNEL and x is node:
                self._prefetch_terms(x)
            elif x.opcode is Opcode.STORE_ROWS and x is node:
                start = context.get_node_pointer(x).gep(self.tile_rows * x.width, scalar)
                self._prefetch_range(start, x, for_write=True)
            elif buffer == ("saved", x.axis):
                start = context.get_node_pointer(x).gep(context.buffers.sizes[buffer], scalar)
                stride = self.row_count.like(context.buffers.tile_stride)
                self._prefetch_range(start, x, x is node, (self.row_count > 0).select(stride, 0))

    def _prefetch_range(
        self, start: SSAValue, node: IRNode, for_write: bool = False, rows: SSAValue | None = None
    ) -> None:
        target = self.context.target
        size = (rows or self.row_count) * (node.width * target.scalar.bytes)
        self.context.code.call_void(build_prefetch_range_kernel(target, for_write), start, size)

    def _prefetch_terms(self, node: IRNode) -> None:
        context = self.context
        starts = context.get_buffer_pointer(("starts", node.segment_kernel.segment_ids.name))
        axis_size = context.load_argument(("size", node.axis))
        bounds = self.first_row, self.first_row + self.tile_rows
        start, stop = (load_index(starts, row.call("smin", axis_size)) for row in bounds)
        count = (self.row_count > 0).select((stop - start).call("smin", MAX_PREFETCHED_TERMS), 0)
        self._prefetch_rows(node.operands[0], get_term_rows(context, node).gep(start, INDEX), count)

    def _prefetch_rows(self, table: IRNode, index: SSAValue, count: SSAValue) -> None:
        context, row_bytes = self.context, table.width * self.context.target.scalar.bytes
        name = build_prefetch_rows_kernel(context.target)
        context.code.call_void(name, context.get_node_pointer(table), row_bytes, index, count)
