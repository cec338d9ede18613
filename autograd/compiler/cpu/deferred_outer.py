"""Choose the weight gradients that are split by output tile, and lay out their operands.

Normally each chunk of rows accumulates its own copy of a PARTIAL_OUTER, which limits the chunk
count. For a large matrix, the chunks only store the operands in row-major order. After each block
of BLOCK_TILES tiles of rows, a second task adds their product to the only copy of the matrix. Each
element is summed in row order by one thread, so the result does not depend on the thread count.
"""

from __future__ import annotations

from typing import NamedTuple

from autograd.compiler.cpu.schedule import Stage
from autograd.compiler.ir.node import IRNode
from autograd.compiler.ir.opcodes import Opcode

BLOCK_TILES = 16  # bounds the memory of the stored operands
MIN_PRODUCTS_PER_OPERAND = 48  # with fewer, storing an element costs too much of its arithmetic
CACHE_LINE_ELEMENTS = 16  # also the maximum lane count


class StoredOperand(NamedTuple):
    """A row-major matrix with one row for each segment of each row of `node`."""

    node: IRNode
    segment_count: int
    stride: int
    offset: int  # in the buffer "operands", in units of the buffer's row capacity

    @property
    def row_size(self) -> int:
        """The elements that one row of `node` occupies."""
        return self.segment_count * self.stride


def find_deferred_outers(stage: Stage) -> dict[IRNode, list[StoredOperand]]:
    """Return each large PARTIAL_OUTER of `stage`, with the layout of its operands."""
    deferred: dict[IRNode, list[StoredOperand]] = {}
    offset = 0
    for node in stage.nodes:
        if node.opcode is not Opcode.PARTIAL_OUTER:
            continue
        segment_sizes = node.matmul.rows, node.matmul.columns
        if node.width >= MIN_PRODUCTS_PER_OPERAND * sum(segment_sizes):
            deferred[node] = []
            for index, operand in enumerate(node.operands):
                size = segment_sizes[index % 2]
                # Rows an odd number of cache lines apart use every cache set.
                stride = (-(-size // CACHE_LINE_ELEMENTS) | 1) * CACHE_LINE_ELEMENTS
                deferred[node].append(StoredOperand(operand, operand.width // size, stride, offset))
                offset += deferred[node][-1].row_size
    return deferred
