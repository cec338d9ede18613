"""Sums of products of two nodes' columns, in strided blocks. Attention is made of these.

A block is a double loop, in which each of three columns advances by fixed strides:

    out[c + i·cᵢ + j·cⱼ] += a[a + i·aᵢ + j·aⱼ] × b[b + i·bᵢ + j·bⱼ],   i < m, j < n

The gradient by an operand is the same blocks, with that operand and the output exchanged.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autograd.compiler.ir.node import IRNode, intern_node
from autograd.compiler.ir.opcodes import ContractionSpec, Opcode
from autograd.core.vector import Array

# A table of blocks has the shape (count, 4, 3). Its first three rows are (start, stride by i,
# stride by j) for the output, a and b; the last is (unused, m, n).
OUTPUT, A, B, SIZES = range(4)
MIN_BLOCK_TERMS = 8  # on average; smaller blocks are faster as elementwise code


def get_blocks(spec: ContractionSpec) -> Array:
    return np.frombuffer(spec.blocks, np.int32).reshape(-1, 4, 3)


def count_terms(blocks: Array) -> int:
    return int(blocks[:, SIZES, 1].astype(np.int64) @ blocks[:, SIZES, 2])


def get_column_bounds(blocks: Array, role: int) -> tuple[int, int]:
    """The smallest and the largest column that the blocks access in OUTPUT, A or B."""
    spans = blocks[:, role, 1:] * (blocks[:, SIZES, 1:] - 1)
    starts = blocks[:, role, 0]
    lowest, highest = starts + spans.clip(max=0).sum(axis=1), starts + spans.clip(0).sum(axis=1)
    return int(lowest.min()), int(highest.max())


def find_blocks(dots: Sequence[tuple[Sequence[int], Sequence[int]]]) -> Array | None:
    """Blocks for out[k] = Σ a[columns] × b[columns], or None if the dots are too irregular."""
    blocks: list[list[int]] = []  # each flat, in the order of a table's row
    for output, (a, b) in enumerate(dots):
        if (a_stride := _get_stride(a)) is None or (b_stride := _get_stride(b)) is None:
            return None
        if blocks and (last := blocks[-1])[5::3] == [a_stride, b_stride, len(a)]:
            if (m := last[10]) == 1:
                last[4], last[7] = a[0] - last[3], b[0] - last[6]
            if (a[0], b[0]) == (last[3] + m * last[4], last[6] + m * last[7]):
                last[10] += 1
                continue
        blocks.append([output, 1, 0, a[0], 0, a_stride, b[0], 0, b_stride, 0, 1, len(a)])
    table = np.array(blocks, np.int32).reshape(-1, 4, 3)
    return table if count_terms(table) >= MIN_BLOCK_TERMS * len(table) else None


def _get_stride(columns: Sequence[int]) -> int | None:
    if type(columns) is range or len(columns) == 1:
        return 1
    stride = columns[1] - columns[0]
    if not stride:
        return 0 if columns.count(columns[0]) == len(columns) else None
    expected = range(columns[0], columns[0] + stride * len(columns), stride)
    return stride if tuple(columns) == tuple(expected) else None


def contract(a: IRNode, b: IRNode, blocks: Array, width: int, zero_safe: bool) -> IRNode:
    """In each block that sums terms into one output, j is made the index of that sum."""
    blocks = blocks.copy()
    is_transposed = (blocks[:, OUTPUT, 1] == 0) & (blocks[:, OUTPUT, 2] != 0)
    blocks[is_transposed] = blocks[is_transposed][:, :, [0, 2, 1]]
    spec = ContractionSpec(blocks.tobytes(), zero_safe)
    return intern_node(Opcode.CONTRACTION, (a, b), spec, a.axis, width)


def compute_contraction_vjp(node: IRNode, gradient: IRNode) -> tuple[IRNode, IRNode]:
    (a, b), blocks = node.operands, get_blocks(node.contraction)
    return (
        contract(gradient, b, blocks[:, [A, OUTPUT, B, SIZES]], a.width, zero_safe=True),
        contract(gradient, a, blocks[:, [B, OUTPUT, A, SIZES]], b.width, zero_safe=True),
    )
