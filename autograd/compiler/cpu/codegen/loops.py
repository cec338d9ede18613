"""The loops that store a node's elements, or reduce them over the rows of a tile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from autograd.compiler.cpu.codegen.context import StageContext
from autograd.compiler.cpu.codegen.elementwise import (
    ACCUMULATOR_COUNT,
    PERMUTING_OPCODES,
    ElementwiseEmitter,
    fold_lanes,
)
from autograd.compiler.cpu.codegen.kernels import reduce_horizontal
from autograd.compiler.cpu.schedule import Schedule
from autograd.compiler.ir.node import IRNode
from autograd.compiler.ir.opcodes import Opcode
from autograd.compiler.ir.shape_ops import is_slice
from autograd.compiler.llvm.builder import SSAValue
from autograd.compiler.llvm.op_lowering import CHEAP_OPS, FOLDS

_REDUCTION_OPCODES = Opcode.REDUCE_COLUMNS, Opcode.PARTIAL_REDUCE_ROWS
MIN_BLOCKED_TERMS = 256  # in each row; a smaller reduction does not repay a second function


class StoreSpec(NamedTuple):
    """Store `source` in `target` from `first_column`. They differ only if `target` is a CONCAT."""

    target: IRNode
    first_column: int
    source: IRNode

    def is_contiguous(self, schedule: Schedule) -> bool:
        """Whether consecutive columns are computed from consecutive columns."""

        def reads_contiguously(node: IRNode) -> bool:
            # A slice of an equally wide node broadcasts one column, which must be complete.
            is_offset = is_slice(node) and node.operands[0].width != self.source.width
            if node.opcode in PERMUTING_OPCODES and not is_offset:
                return False
            return all(reads_contiguously(x) for x in node.operands if x in schedule.fused)

        is_copy = self.source is not self.target and self.source not in schedule.fused
        return is_copy or reads_contiguously(self.source)


def _emit_stores(
    emitter: ElementwiseEmitter, stores: Sequence[StoreSpec], column: SSAValue | None
) -> None:
    """Store one column of each, or all. A node that only these stores read stays in registers."""
    schedule = emitter.context.schedule
    local_nodes = {x.target for x in stores if x.source is x.target and x.is_contiguous(schedule)}
    for target, first_column, source in stores:
        escapes = not local_nodes.issuperset(schedule.readers.get(target) or [None])
        for j in range(source.width) if column is None else [column]:
            if source is target:
                emitter.emitted[source, j] = emitter.compute_element(source, j)
            if escapes or source is not target:
                emitter.get_address(target, j, first_column).store(emitter.get_float(source, j))


def iterate_row_vectors(
    emitter: ElementwiseEmitter, carry: list[SSAValue] | None = None
) -> Iterator[None]:
    """Emit a loop over the vectors of the tile's rows, if the stage has an axis."""
    if emitter.context.stage.axis is None:
        yield
        return
    start, stop = (x if isinstance(x, int) else emitter.code.capture(x) for x in emitter.row_range)
    for row in emitter.code.range(start, stop, emitter.lanes, carry):
        emitter.row = row
        yield


def _iterate_columns(emitter: ElementwiseEmitter, width: int) -> Iterator[SSAValue]:
    return emitter.code.range(0, emitter.code.add_parameter(emitter.code.integer(width)))


def get_row_lanes(context: StageContext) -> int:
    return context.target.lanes if context.stage.axis else 1


def _create_emitters(
    context: StageContext, stores: Sequence[StoreSpec], lanes: int
) -> list[ElementwiseEmitter]:
    """An emitter for the tile's rows; or for a long reduction, first one for blocks of vectors.

    A block has independent accumulators, and shares each load of a column index or a weight.
    """
    emitter = ElementwiseEmitter(context, lanes)
    if not (context.stage.axis and all(_is_long_reduction(x, context.schedule) for x in stores)):
        return [emitter]
    block_emitter = ElementwiseEmitter(context, ACCUMULATOR_COUNT * lanes)
    blocked_rows = context.row_count & -block_emitter.lanes
    block_emitter.row_range = 0, blocked_rows
    emitter.row_range = blocked_rows, context.row_count
    return [block_emitter, emitter]


def _is_long_reduction(store: StoreSpec, schedule: Schedule) -> bool:
    if store.source is not store.target and store.source not in schedule.fused:
        return False  # a copy
    expression = schedule.list_expression(store.source)
    reductions = [x for x in expression if x.opcode in _REDUCTION_OPCODES]
    others = [x for x in expression if x.opcode not in (*_REDUCTION_OPCODES, Opcode.SELECT_COLUMNS)]
    is_long = any(x.operands[0].width >= MIN_BLOCKED_TERMS for x in reductions)
    return is_long and all(x.applies(*CHEAP_OPS) for x in others)


def emit_straight_line(context: StageContext, stores: Sequence[StoreSpec]) -> None:
    """Store narrow nodes in one loop over the rows, with their columns unrolled."""
    emitter = ElementwiseEmitter(context, get_row_lanes(context), is_straight_line=True)
    for _ in iterate_row_vectors(emitter):
        _emit_stores(emitter, stores, None)
    emitter.emit_call()


def emit_column_loop(
    context: StageContext, stores: Sequence[StoreSpec], start: SSAValue, stop: SSAValue
) -> None:
    """Store columns `start` to `stop` of one wide node, or of contiguous nodes of equal width."""
    width, lanes, step = stores[0].source.width, get_row_lanes(context), 1
    if context.stage.axis is None and stores[0].is_contiguous(context.schedule):
        lanes = step = min(context.target.lanes, 1 << width.bit_length() - 1)
    for emitter in _create_emitters(context, stores, lanes):
        code = emitter.code
        for column in code.range(code.add_parameter(start), code.add_parameter(stop), step):
            if step > 1:  # the last vector overlaps the previous one, rather than passing the end
                column = column.call("smin", code.add_parameter(code.integer(width - step)))
            for _ in iterate_row_vectors(emitter):
                _emit_stores(emitter, stores, column)
        emitter.emit_call()


def emit_reduce_rows(context: StageContext, node: IRNode) -> None:
    """Reduce this tile's rows into the chunk's partial result for each column."""
    for emitter in _create_emitters(context, [StoreSpec(node, 0, node)], context.target.lanes):
        _emit_row_reduction(emitter, node)


def _emit_row_reduction(emitter: ElementwiseEmitter, node: IRNode) -> None:
    (combine, identity), code = FOLDS[node.reduction], emitter.code
    vector_type, lanes = emitter.context.target.vector, emitter.context.target.lanes
    group_size = min(8, lanes)  # columns, whose lanes are cheaper to reduce together
    group = code.alloca(vector_type, group_size)
    width = code.add_parameter(code.integer(node.width))
    for first in code.range(0, width, group_size):
        for column in code.range(first, (first + group_size).call("smin", width)):
            total = [code.constant(emitter.type, identity)]
            for _ in iterate_row_vectors(emitter, total):
                term = emitter.get_float(node.operands[0], column)
                if emitter.lanes == lanes:  # a block has no spare lanes
                    term = emitter.get_row_mask().select(term, identity)
                total[0] = combine(total[0], term)
            folded = fold_lanes(total[0], lanes, node.reduction)
            group.gep((column - first) * lanes, vector_type).store(folded)
        vectors = [group.gep(k * lanes, vector_type).load(vector_type) for k in range(group_size)]
        totals = reduce_horizontal(vectors, node.reduction)
        mask = code.lanes_below(width - first, group_size)
        address = emitter.get_base_pointer(node).gep(first, emitter.scalar)
        address.store_prefix(combine(address.load(totals.type, mask), totals), width - first)
    emitter.emit_call()


def emit_scatter_add(context: StageContext, node: IRNode) -> None:
    """Add each element to the table at its offset, lane by lane, since offsets may repeat."""
    emitter = ElementwiseEmitter(context, get_row_lanes(context))
    for column in _iterate_columns(emitter, node.operands[0].width):
        for _ in iterate_row_vectors(emitter):
            terms = emitter.get_float(node.operands[0], column)
            if context.stage.axis:
                terms = emitter.get_row_mask().select(terms, 0.0)
            offsets = emitter.get_offsets(node, column)
            for lane in range(emitter.lanes):
                address = emitter.get_base_pointer(node).gep(offsets.lane(lane), emitter.scalar)
                address.store(address.load(emitter.scalar) + terms.lane(lane))
    emitter.emit_call()


def emit_rows_to_columns(context: StageContext, node: IRNode) -> None:
    """Write this tile's rows as columns of a matrix."""
    emitter = ElementwiseEmitter(context, context.target.lanes)
    capture, (x,) = emitter.code.capture, node.operands
    for column in _iterate_columns(emitter, x.width):
        axis_size = capture(context.load_argument(("size", node.axis)))
        offset = axis_size * column + capture(context.first_row)
        for _ in iterate_row_vectors(emitter):
            address = emitter.get_base_pointer(node).gep(offset + emitter.row, emitter.scalar)
            address.store_prefix(
                emitter.get_float(x, column), capture(context.row_count) - emitter.row
            )
    emitter.emit_call()
