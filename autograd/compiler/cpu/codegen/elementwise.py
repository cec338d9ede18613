"""Emit one element of a node, with its fused operands: a vector of rows in one column.

A node without an axis has a single row. There a vector holds consecutive columns instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from copy import copy
from functools import reduce
from operator import add

from autograd.compiler.cpu.codegen.callbacks import emit_callback
from autograd.compiler.cpu.codegen.context import OutlinedFunction, StageContext, set_status_flag
from autograd.compiler.ir.node import IRNode, as_number, get_constants
from autograd.compiler.ir.opcodes import MissingRuleError, Opcode, Reduction, StatusFlag
from autograd.compiler.ir.shape_ops import is_slice
from autograd.compiler.llvm import arithmetic, op_lowering
from autograd.compiler.llvm.builder import INDEX, SSAValue, vector
from autograd.core import ops

Column = SSAValue | int
MAX_UNROLLED_TERMS = 16
ACCUMULATOR_COUNT = 4  # vectors that a long reduction adds side by side, to hide latency
PERMUTING_OPCODES = {Opcode.SELECT_COLUMNS, Opcode.REDUCE_COLUMNS, Opcode.TAKE}


class ElementwiseEmitter:
    """Emits elements into one outlined function, each at most once.

    In straight-line code, columns are Python integers and nodes are at constant offsets. In a loop,
    each node's address is a parameter, so that other nodes can share the function.
    """

    def __init__(self, context: StageContext, lanes: int, is_straight_line: bool = False) -> None:
        self.context, self.code = context, OutlinedFunction()
        self.is_straight_line, self.scalar = is_straight_line, context.target.scalar
        self.type, self.lanes = vector(self.scalar.scalar, lanes), lanes
        self.row: SSAValue | None = None  # the first row of the vector, within the tile
        self.row_range: tuple[SSAValue | int, SSAValue] = 0, context.row_count
        self.emitted: dict[tuple[IRNode, Column], SSAValue] = {}
        self._base_pointers: dict[tuple[IRNode, int], SSAValue] = {}

    def emit_call(self) -> None:
        """Define the outlined function, and call it from the stage's function."""
        name = self.context.module.define_function(self.code, self.is_straight_line)
        caller, (start, stop) = self.context.code, self.row_range
        is_whole_tile = stop is self.context.row_count and isinstance(start, int)
        with nullcontext() if is_whole_tile else caller.if_then(stop > start):
            caller.call_void(name, *self.code.arguments)

    def get_float(self, node: IRNode, column: Column) -> SSAValue:
        return self._as_float(self.get_element(node, column))

    def _as_float(self, x: SSAValue) -> SSAValue:
        return x if x.type.is_float else x.select(self.code.constant(self.type, 1.0), 0.0)

    def get_element(self, node: IRNode, column: Column) -> SSAValue:
        """Compute a fused node, or load a stored one. A fused predicate returns a mask."""
        key = node, (column := 0 if node.width == 1 else column)
        if key not in self.emitted:
            is_fused = node in self.context.schedule.fused
            self.emitted[key] = (self.compute_element if is_fused else self._load)(node, column)
        return self.emitted[key]

    def get_base_pointer(self, node: IRNode, first_column: int = 0) -> SSAValue:
        """The address of a stored node's `first_column`, in the tile's first row."""
        key, stride = (node, first_column), self.context.buffers.get_stride(node)
        if key in self._base_pointers:
            return self._base_pointers[key]
        buffer, offset = self.context.locate_node(node)
        offset += first_column * stride
        if self.is_straight_line:
            return self.code.capture(buffer).gep(offset, self.scalar)
        self._base_pointers[key] = self.code.add_parameter(buffer.gep(offset, self.scalar))
        return self._base_pointers[key]

    def get_address(self, node: IRNode, column: Column, first_column: int = 0) -> SSAValue:
        if isinstance(column, int):
            address = self.get_base_pointer(node, first_column + column)
        else:
            offset = column * self.context.buffers.get_stride(node)
            address = self.get_base_pointer(node, first_column).gep(offset, self.scalar)
        return address.gep(self.row, self.scalar) if node.axis and self.row else address

    def get_row_mask(self) -> SSAValue:
        """The mask of the lanes that are not past the tile's last row."""
        remaining_rows = self.code.capture(self.context.row_count) - self.row
        return self.code.lanes_below(remaining_rows, self.lanes)

    def _load(self, node: IRNode, column: Column) -> SSAValue:
        if node.opcode is Opcode.CONSTANT and isinstance(column, int):
            return self.code.constant(self.type, get_constants(node)[column])
        if node.opcode is Opcode.AXIS_SIZE:
            size = self.code.capture(self.context.load_argument(("size", node.sized_axis)))
            return size.cast("sitofp", self.scalar.scalar).splat(self.lanes)
        return self._load_lanes(self.get_address(node, column), column, node.axis is not None)

    def _load_lanes(self, address: SSAValue, column: Column, has_rows: bool = False) -> SSAValue:
        if has_rows or (self.row is None and not isinstance(column, int)):
            return address.load(self.type)
        return address.load(self.scalar).splat(self.lanes)

    def compute_element(self, node: IRNode, column: Column) -> SSAValue:
        operands, code, context = node.operands, self.code, self.context
        match node.opcode:
            case Opcode.ELEMENTWISE:
                return self._emit_op(node, column)
            case Opcode.SELECT_COLUMNS:
                return self.get_element(operands[0], self._look_up(node.columns, column))
            case Opcode.REDUCE_COLUMNS:
                return self._emit_reduce_columns(node, column)
            case Opcode.UNIFORM:
                return self._emit_uniform(node, column)
            case Opcode.REDUCE_PARTIALS:
                return self._emit_reduce_partials(operands[0], column)
            case Opcode.COLUMN_INPUT:
                table = context.get_buffer_pointer(("table", node.buffer.name))
                return self._load_rows(code.capture(table))
            case Opcode.COLUMNS_TO_ROWS:
                offset = code.capture(context.load_argument(("size", node.axis))) * column
                return self._load_rows(self.get_base_pointer(operands[0]).gep(offset, self.scalar))
            case Opcode.TAKE:
                table, offsets = self.get_base_pointer(operands[0]), self.get_offsets(node, column)
                entries = [table.gep(offsets.lane(k), self.scalar) for k in range(self.lanes)]
                return _pack_lanes([entry.load(self.scalar) for entry in entries])
            case Opcode.CHECK_FINITE:
                return self._emit_check([self.get_float(x, column) for x in operands], node.flag)
            case Opcode.LOOP_COUNTER if context.loop_counter is not None:
                counter = code.capture(context.loop_counter)
                return counter.cast("sitofp", self.scalar.scalar).splat(self.lanes)
            case Opcode.FIXED_POINT_STATE:
                return self._emit_fixed_point_state(node, column)
            case Opcode.STORE_ROWS | Opcode.FIXED_POINT_CARRY | Opcode.FIXED_POINT_LOOP:
                return self.get_element(operands[0], column)
        raise MissingRuleError("code generation", node.opcode)

    def get_offsets(self, node: IRNode, column: Column) -> SSAValue:
        """The offsets of a TAKE or a SCATTER_ADD. Out of bounds, they fail a check and become 0."""
        offsets = self.get_float(node.operands[1], column)
        size = node.operands[0].width if node.opcode is Opcode.TAKE else node.width
        is_in_bounds = (offsets >= 0.0) & (offsets < float(size))
        return is_in_bounds.select(offsets, 0.0).cast("fptosi", "i32")

    def _emit_check(self, numbers: list[SSAValue], flag: StatusFlag) -> SSAValue:
        only_nan = flag is StatusFlag.SPECULATED_NAN
        probe = numbers[0] if only_nan else reduce(add, [x - x for x in numbers])  # ∞ − ∞ is NaN
        with self.code.if_then(probe.differs(probe).any()):
            set_status_flag(self.code.capture(self.context.environment), flag)
        return numbers[0] + 0.0 if only_nan else numbers[0]  # multiply_no_nan never returns −0

    def _emit_fixed_point_state(self, node: IRNode, column: Column) -> SSAValue:
        initial, loop = node.operands[0], self.context.schedule.fixed_points[node]
        is_first = self.code.capture(self.context.load_argument(("iteration", node))).equals(0)
        carry = self.get_float(loop.operands[0], column)
        return is_first.select(self.get_float(initial, column), carry)

    def _look_up(self, table: Sequence[int], index: Column) -> Column:
        if isinstance(index, int):
            return table[index]
        if isinstance(table, range):
            return index + self.code.add_parameter(self.code.integer(table.start))
        entries = self.code.capture(self.context.module.get_array_address(self.code, table))
        return entries.gep(index, INDEX).load(INDEX).cast("zext", "i64")

    def _load_rows(self, array: SSAValue) -> SSAValue:
        """Load this vector's rows of a 1-D array. As everywhere, the last row fills spare lanes."""
        assert self.row is not None
        tile = array.gep(self.code.capture(self.context.first_row), self.scalar)
        last = tile.gep(self.code.capture(self.context.row_count) - 1, self.scalar)
        padding = last.load(self.scalar).splat(self.lanes)
        return tile.gep(self.row, self.scalar).load(self.type, self.get_row_mask(), padding)

    def _emit_op(self, node: IRNode, column: Column) -> SSAValue:
        op, module = node.op, self.context.module
        condition_count = op_lowering.CONDITIONS.get(op, 0)
        operands = [self.get_element(x, column) for x in node.operands]
        operands = [
            self._as_float(x) if k >= condition_count else x.differs(0.0) if x.type.is_float else x
            for k, x in enumerate(operands)
        ]
        if op in op_lowering.CHEAP_OPS:
            return op_lowering.CHEAP_OPS[op](*operands)
        exponent = as_number(node.operands[1]) if op is ops.power else None
        if isinstance(exponent, float) and (
            power := arithmetic.emit_constant_power(operands[0], exponent)
        ):
            return power
        if op not in op_lowering.EXPENSIVE_OPS:
            return emit_callback(module, self.code.capture(self.context.environment), op, operands)
        if not self.is_straight_line:
            return op_lowering.EXPENSIVE_OPS[op](*operands)
        function = OutlinedFunction()  # a long program may use the op thousands of times
        result = op_lowering.EXPENSIVE_OPS[op](*map(function.add_parameter, operands))
        return self.code.call(self.type, module.define_function(function, result=result), *operands)

    def _emit_reduce_columns(self, node: IRNode, column: Column) -> SSAValue:
        (reduction, starts), (x,) = node.column_reduction, node.operands
        combine, identity = op_lowering.FOLDS[reduction]
        total = [self.code.constant(self.type, identity)]
        start, stop = self._look_up(starts, column), self._look_up(starts, column + 1)
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= MAX_UNROLLED_TERMS:
            return reduce(combine, [self.get_float(x, k) for k in range(start, stop)] or total)
        if lanes := self._get_reduction_lanes(node):
            total[0], start = self._reduce_vectors(node, lanes, start, stop)
        emitted = self.emitted.copy()  # values defined in the loop do not dominate the code after
        for k in self.code.range(start, stop, carry=total):
            total[0] = combine(total[0], self.get_float(x, k))
        self.emitted = emitted
        return total[0]

    def _get_reduction_lanes(self, node: IRNode) -> int:
        """How many consecutive terms of a REDUCE_COLUMNS without an axis form a vector, or 0."""
        (x,), schedule, lanes = node.operands, self.context.schedule, self.context.target.lanes
        expression = schedule.list_expression(x) if x in schedule.fused else []
        if self.row or any(y.opcode in PERMUTING_OPCODES and not is_slice(y) for y in expression):
            return 0
        candidates = ACCUMULATOR_COUNT * lanes, lanes
        return next((size for size in candidates if x.width >= 4 * size * node.width), 0)

    def _reduce_vectors(
        self, node: IRNode, lanes: int, start: Column, stop: Column
    ) -> tuple[SSAValue, SSAValue]:
        """Reduce the whole vectors of a segment. Return their total, and the first other column."""
        reduction, emitter = node.column_reduction.reduction, copy(self)
        emitter.type, emitter.lanes, emitter.emitted = vector(self.scalar.scalar, lanes), lanes, {}
        combine, identity = op_lowering.FOLDS[reduction]
        total = [self.code.constant(emitter.type, identity)]
        vector_stop = (self.code.integer(stop - start) & -lanes) + start
        for k in self.code.range(start, vector_stop, lanes, total):
            total[0] = combine(total[0], emitter.get_float(node.operands[0], k))
        return fold_lanes(total[0], 1, reduction), vector_stop

    def _emit_reduce_partials(self, partial: IRNode, column: Column) -> SSAValue:
        """Combine the chunks in their order, whichever threads computed them."""
        first, code = self.get_base_pointer(partial).gep(column, self.scalar), self.code
        total = [self._load_lanes(first, column)]
        if not (buffers := self.context.buffers).is_shared_by_chunks(partial):
            stage = buffers.stage_of[partial]
            chunk_count = code.capture(self.context.load_argument(("chunks", stage)))
            chunk_size = code.add_parameter(code.integer(buffers.sizes["partials", stage]))
            is_reduction = partial.opcode is Opcode.PARTIAL_REDUCE_ROWS
            combine, _ = op_lowering.FOLDS[partial.reduction if is_reduction else Reduction.SUM]
            for chunk in code.range(1, chunk_count, carry=total):
                address = first.gep(chunk * chunk_size, self.scalar)
                total[0] = combine(total[0], self._load_lanes(address, column))
        return total[0]

    def _emit_uniform(self, node: IRNode, column: Column) -> SSAValue:
        """Hash the run's seed, the stream number, the loop counters and the element's index."""
        key = self.context.load_argument("seed") + node.stream.number * 0x9E3779B97F4A7C15
        key *= 0xBF58476D1CE4E5B9
        key = self.code.capture((key ^ (key >> 29)) * 0x94D049BB133111EB)
        keys = [self._splat_index(key >> 32), self._splat_index(key ^ (key >> 23))]
        for operand in node.operands:
            counter = self.get_float(operand, column).cast("fptosi", "i32")
            keys = [_hash_bits(counter, *keys), _hash_bits(counter, *keys[::-1])]
        bits = _hash_bits(self._get_element_index(node, column), *keys)
        precision = min(31, 8 * self.scalar.bytes - 9)
        integer = (bits >> (32 - precision)).cast("sitofp", self.scalar.scalar)
        sample: SSAValue = (integer + 0.5) * 2.0**-precision
        return sample

    def _get_element_index(self, node: IRNode, column: Column) -> SSAValue:
        """The row-major index of each lane's element of a UNIFORM node."""
        code, context, (_, sparse_table, table_width) = self.code, self.context, node.stream
        lane_numbers, columns = code.integers(range(self.lanes)), self._splat_index(column)
        if self.row is None:
            return columns if isinstance(column, int) else columns + lane_numbers
        first_row = code.capture(context.first_row)
        if sparse_table is None:
            last_row = self._splat_index(code.capture(context.row_count) - 1)
            rows = (self._splat_index(self.row) + lane_numbers).call("smin", last_row)
            return columns + (rows + self._splat_index(first_row)) * node.width
        rows, columns = (
            code.capture(context.get_buffer_pointer(("index", (sparse_table, part))))
            .gep(first_row + self.row, INDEX)
            .load(lane_numbers.type, self.get_row_mask())
            for part in ("row", "column")
        )
        return columns + rows * table_width

    def _splat_index(self, index: Column) -> SSAValue:
        return self.code.integer(index).cast("trunc", "i32").splat(self.lanes)


def fold_lanes(x: SSAValue, lanes: int, reduction: Reduction) -> SSAValue:
    """Combine the two halves of `x` until it has this many lanes."""
    while (half := x.type.lanes // 2) >= lanes:
        halves = x.shuffle(x, range(half)), x.shuffle(x, range(half, 2 * half))
        x = op_lowering.FOLDS[reduction][0](*halves)
    return x


def _hash_bits(index: SSAValue, first_key: SSAValue, second_key: SSAValue) -> SSAValue:
    bits: SSAValue = index * 0x9E3779B1 + first_key
    bits = (bits ^ (bits >> 16)) * 0x21F0AAAD ^ second_key
    bits = (bits ^ (bits >> 15)) * 0x735A2D97
    return bits ^ (bits >> 15)


def _pack_lanes(scalars: list[SSAValue]) -> SSAValue:
    while len(scalars) > 1:
        lanes = range(2 * scalars[0].type.lanes)
        scalars = [a.shuffle(b, lanes) for a, b in zip(scalars[::2], scalars[1::2])]
    return scalars[0]
