"""The kernels that all programs share: matrix products, transposes and segment reductions.

They take sizes and strides as arguments, so they are compiled once and serve any shape.
"""

from __future__ import annotations

from collections.abc import Sequence

from autograd.compiler.llvm.approximation import fma
from autograd.compiler.llvm.arithmetic import emit_multiply_no_nan
from autograd.compiler.llvm.builder import INDEX, INT, POINTER, FunctionBuilder, SSAValue, vector
from autograd.compiler.llvm.linker import kernel
from autograd.compiler.llvm.op_lowering import FOLDS
from autograd.compiler.llvm.target import Target


@kernel
def build_gemm_kernel(target: Target, height: int, zero_safe: bool) -> FunctionBuilder:
    """C = AB, or C += AB, for `rows` rows of A, a multiple of `height`.

    A panel of C stays in registers while each number of A is broadcast against vectors of B.
    B may be read up to one vector past its last column. The vectors of a row of B lie `b_vector`
    elements apart, and those of C `c_vector`.
    If `zero_safe`, each term is a `multiply_no_nan`.
    """
    code = FunctionBuilder(POINTER, INT, INT, POINTER, INT, POINTER, *[INT] * 7)
    a, a_row, a_step, b, b_row, c, c_row, rows, columns, depth, accumulate = code.parameters[:11]
    b_vector, c_vector = code.parameters[11:]
    vector_type, lanes, max_vectors = target.vector, target.lanes, target.panel[1]

    def emit_panels(first: SSAValue, vectors: int) -> None:
        remaining = (columns - first - (vectors - 1) * lanes).call("smin", lanes)
        masks = [*[None] * (vectors - 1), code.lanes_below(remaining, lanes)]
        b_panel, c_panel = (
            x.gep(first // lanes * y, vector_type) for x, y in ((b, b_vector), (c, c_vector))
        )
        for top in code.range(0, rows, height):
            a_rows = [a.gep((top + i) * a_row, vector_type) for i in range(height)]
            c_rows = [c_panel.gep((top + i) * c_row, vector_type) for i in range(height)]
            cells = [(i, v) for i in range(height) for v in range(vectors)]
            sums = [code.constant(vector_type, 0.0)] * len(cells)
            with code.if_then(accumulate.differs(0), sums):
                sums[:] = [
                    c_rows[i].gep(v * c_vector, vector_type).load(vector_type, masks[v])
                    for i, v in cells
                ]
            for k in code.range(0, depth, carry=sums):
                b_start, offset = b_panel.gep(k * b_row, vector_type), k * a_step
                bs = [
                    b_start.gep(v * b_vector, vector_type).load(vector_type) for v in range(vectors)
                ]
                for cell, (i, v) in enumerate(cells):
                    if v == 0:
                        x = a_rows[i].gep(offset, vector_type).load(target.scalar).splat(lanes)
                    sums[cell] = accumulate_product(x, bs[v], sums[cell], zero_safe)
            for (i, v), total in zip(cells, sums):
                address = c_rows[i].gep(v * c_vector, vector_type)
                address.store_prefix(total, remaining) if masks[v] else address.store(total)

    for first in code.range(0, columns, max_vectors * lanes):
        vector_count = ((columns - first + (lanes - 1)) // lanes).call("smin", max_vectors)
        for vectors in range(1, max_vectors + 1):
            with code.if_then(vector_count.equals(vectors)):
                emit_panels(first, vectors)
    return code


def reduce_horizontal(vectors: Sequence[SSAValue], reduction: str = "sum") -> SSAValue:
    """Lane k of the result is the sum or max of the lanes of vector k. They are a power of two."""
    count, lanes = len(vectors), vectors[0].type.lanes
    for _ in range(lanes.bit_length() - 1):
        pairs = zip(vectors[::2], vectors[1::2] or vectors)
        halves = range(0, 2 * lanes, 2), range(1, 2 * lanes, 2)
        vectors = [FOLDS[reduction][0](*(a.shuffle(b, half) for half in halves)) for a, b in pairs]
    return vectors[0].shuffle(vectors[0], range(count))


@kernel
def build_gemm_nt_kernel(target: Target, zero_safe: bool) -> FunctionBuilder:
    """C = ABᵀ, where A has few rows. Vectors run along the rows of both, which are `depth` long."""
    code = FunctionBuilder(POINTER, INT, POINTER, POINTER, INT, INT, INT, INT)
    a, a_row, b, c, c_row, rows, columns, depth = code.parameters
    vector_type, lanes, height = target.vector, target.lanes, min(8, target.lanes)
    vectorized_depth = depth & -lanes
    for first in code.range(0, columns, height):
        b_rows = [
            b.gep((first + j).call("smin", columns - 1) * depth, vector_type) for j in range(height)
        ]
        for i in code.range(0, rows):
            sums = [code.constant(vector_type, 0.0)] * height
            for start, stop, mask in (
                (0, vectorized_depth, None),
                (vectorized_depth, depth, code.lanes_below(depth - vectorized_depth, lanes)),
            ):
                for k in code.range(start, stop, lanes, sums):
                    x = a.gep(i * a_row + k, vector_type).load(vector_type, mask)
                    ys = [row.gep(k, vector_type).load(vector_type, mask) for row in b_rows]
                    sums[:] = [
                        accumulate_product(x, y, total, zero_safe) for y, total in zip(ys, sums)
                    ]
            address = c.gep(i * c_row + first, vector_type)
            address.store_prefix(reduce_horizontal(sums), columns - first)
    return code


def accumulate_product(a: SSAValue, b: SSAValue, total: SSAValue, zero_safe: bool) -> SSAValue:
    return total + emit_multiply_no_nan(a, b) if zero_safe else fma(a, b, total)


def _transpose(rows: Sequence[SSAValue], lanes: int) -> list[SSAValue]:
    """The columns of up to `lanes` rows of up to `lanes` numbers, by rounds of interleaving."""
    height, width = len(rows), rows[0].type.lanes
    square = [row.shuffle(row, [min(k, width - 1) for k in range(lanes)]) for row in rows]
    square += square[-1:] * (lanes - height)
    distance = lanes // 2
    while distance:  # swap the off-diagonal blocks of this size
        low = [k + lanes - distance if k & distance else k for k in range(lanes)]
        high = [k + lanes if k & distance else k + distance for k in range(lanes)]
        for i in range(lanes):
            if not i & distance:
                a, b = square[i], square[i + distance]
                square[i], square[i + distance] = a.shuffle(b, low), a.shuffle(b, high)
        distance //= 2
    return [column.shuffle(column, range(height)) for column in square[:width]]


@kernel
def build_rows_to_tile_kernel(target: Target, width: int) -> FunctionBuilder:
    """tile[j][t] = table[index[t]][j], for `columns` columns, a multiple of `width`.

    The last of the `count` rows fills the rest of its vector, so every lane holds real data.
    """
    code = FunctionBuilder(POINTER, INT, POINTER, INT, POINTER, INT, INT)
    table, stride, index, count, tile, tile_stride, columns = code.parameters
    scalar, last = target.scalar, count - 1
    for first in code.range(0, count, target.lanes):
        numbers = [load_index(index, (first + t).call("smin", last)) for t in range(target.lanes)]
        rows = [table.gep(number * stride, scalar) for number in numbers]
        for j in code.range(0, columns, width):
            pieces = [row.gep(j, scalar).load(vector(scalar.scalar, width)) for row in rows]
            cursor = tile.gep(j * tile_stride + first, scalar)
            for column in _transpose(pieces, target.lanes):
                cursor.store(column)
                cursor = cursor.gep(tile_stride, scalar)
    return code


@kernel
def build_tile_to_rows_kernel(target: Target, width: int) -> FunctionBuilder:
    """table[t][j] = tile[j][t], likewise. It writes rows up to the end of the last vector."""
    code = FunctionBuilder(POINTER, INT, INT, POINTER, INT, INT)
    table, stride, count, tile, tile_stride, columns = code.parameters
    scalar = target.scalar
    for first in code.range(0, count, target.lanes):
        for j in code.range(0, columns, width):
            cursor, pieces = tile.gep(j * tile_stride + first, scalar), []
            for _ in range(width):
                pieces.append(cursor.load(target.vector))
                cursor = cursor.gep(tile_stride, scalar)
            cursor = table.gep(first * stride + j, scalar)
            for row in _transpose(pieces, target.lanes):
                cursor.store(row)
                cursor = cursor.gep(stride, scalar)
    return code


@kernel
def build_segment_kernel(
    target: Target, vectors: int, reduction: str, scale_op_name: str | None
) -> FunctionBuilder:
    """result[t] = the sum or max of scale[order[k]] × table[index[k]] over the k of segment t.

    An empty segment returns zeros. `scale_op_name` is None, "multiply" or "chain". `width` may
    truncate only the last of the `vectors`.
    """
    code = FunctionBuilder(POINTER, INT, INT, POINTER, POINTER, POINTER, POINTER, INT, POINTER, INT)
    table, stride, width, starts, index, scale, order, count, result, result_row = code.parameters
    vector_type, lanes, (combine, identity) = target.vector, target.lanes, FOLDS[reduction]
    masks = [*[None] * (vectors - 1), code.lanes_below(width - (vectors - 1) * lanes, lanes)]
    for t in code.range(0, count):
        start, stop = load_index(starts, t), load_index(starts, t + 1)
        totals = [(start < stop).select(code.constant(vector_type, identity), 0.0)] * vectors
        for k in code.range(start, stop, carry=totals):
            row = table.gep(load_index(index, k) * stride, vector_type)
            terms = [
                row.gep(v * lanes, vector_type).load(vector_type, masks[v]) for v in range(vectors)
            ]
            if scale_op_name:
                factor = (
                    scale.gep(load_index(order, k), vector_type).load(target.scalar).splat(lanes)
                )
                terms = [
                    emit_multiply_no_nan(factor, x) if scale_op_name == "chain" else factor * x
                    for x in terms
                ]
            totals[:] = map(combine, totals, terms)
        for v, total in enumerate(totals):
            result.gep(t * result_row + v * lanes, vector_type).store(total)
    return code


def load_index(indices: SSAValue, offset: SSAValue) -> SSAValue:
    return indices.gep(offset, INDEX).load(INDEX).cast("zext", "i64")
