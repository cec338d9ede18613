"""Turn each pack into one IR node, and dot products that share an input into a matrix product."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain
from typing import Any

from autograd.compiler.frontend import loop_packing
from autograd.compiler.frontend.packing_rules import PACKING_RULES
from autograd.compiler.frontend.packs import (
    Offsets,
    Pack,
    PackKind,
    Segment,
    Segments,
    count_elements,
    join_offsets,
    join_segments,
    segments_to_slots,
    slice_segments,
)
from autograd.compiler.frontend.slp_packing import PackBuilder
from autograd.compiler.frontend.tracer import TracedFeed
from autograd.compiler.ir import row_ops
from autograd.compiler.ir.contraction import contract, find_blocks
from autograd.compiler.ir.node import (
    IRNode,
    broadcast,
    constant,
    elementwise,
    input_node,
    intern_node,
)
from autograd.compiler.ir.opcodes import (
    Axis,
    FixedPointSpec,
    MatmulSpec,
    Opcode,
    RandomStream,
    Reduction,
    StateId,
)
from autograd.compiler.ir.shape_ops import concat, matmul, reduce_columns, select_columns, take
from autograd.core.context import Scope
from autograd.core.errors import TraceError
from autograd.core.ops import multiply_no_nan
from autograd.core.parameter_array import ParameterArray
from autograd.core.value import Value
from autograd.core.vector import Vector

MIN_MATRIX_PRODUCTS = 16  # fewer are faster as elementwise code
MIN_COLUMN_REUSE = 2  # products for each column of a factor; with fewer, no index table is large
INPUT_KINDS = {PackKind.CONSTANT, PackKind.SCALAR_PARAMETER, PackKind.ARRAY_PARAMETER}


class Vectorizer:
    """The IR nodes of a trace.

    Values from outside the trace are weights. They lie end to end in one input, in the order of
    `weights`, which has a node for each whole array and for each run of single Values.
    """

    def __init__(self, roots: Sequence[Vector], feed: TracedFeed) -> None:
        self.builder = PackBuilder(roots, feed, PACKING_RULES)
        self.weights: dict[IRNode, ParameterArray | Vector] = {}
        self.weight_count = self.max_table_size = 0
        self.scopes: dict[IRNode, Scope] = {}
        self.nodes: dict[Pack, IRNode] = {}
        self._arrays: dict[ParameterArray, IRNode] = {}
        self._scalars: dict[int, tuple[IRNode, int]] = {}  # by the id of the Value
        constants = self.builder.get_pack(PackKind.CONSTANT, None, ())
        self._constants = list(map(float.fromhex, constants.members))
        for pack in self.builder.packs.values():
            if pack.kind not in INPUT_KINDS and pack.width:  # inputs are built where used
                self.nodes[pack] = BUILD_RULES[pack.kind](self, pack, list(pack.members))
                if pack.scope is not None:
                    self.scopes.setdefault(self.nodes[pack], pack.scope)

    def get_axis(self, value: Value) -> Axis:
        return self.builder.get_slot(value)[0].axis

    def build_output(self, vector: Vector, axis: Axis) -> IRNode:
        """Some of the roots, in each row of `axis`."""
        segments = self.builder.get_segments(vector)
        if other_axes := {pack.axis for pack, _ in segments} - {None, axis}:
            raise TraceError(
                f"expected a result for each of the {axis or 'calls'}, but got one for each of "
                f"the {other_axes.pop()}"
            )
        return broadcast(self.assemble(segments), axis, len(vector))

    def reserve_array(self, array: ParameterArray) -> IRNode:
        if array not in self._arrays:
            self._arrays[array] = self._append_weights(array, array.size)
        return self._arrays[array]

    def reserve_scalars(self, values: Iterable[Value]) -> list[tuple[IRNode, int]]:
        """Single weights are laid out as they are first used, so a matrix of them needs no copy."""
        values = list(values)
        if new := {id(value): value for value in values if id(value) not in self._scalars}:
            node = self._append_weights(Vector(new.values()), len(new))
            self._scalars.update({key: (node, column) for column, key in enumerate(new)})
        return [self._scalars[id(value)] for value in values]

    def _append_weights(self, part: ParameterArray | Vector, size: int) -> IRNode:
        node = input_node("weights", None, size, self.weight_count)
        self.weights[node] = part
        self.weight_count += size
        return node

    def select(self, pack: Pack, offsets: Sequence[int]) -> IRNode:
        if pack.kind is PackKind.CONSTANT:
            numbers = map(self._constants.__getitem__, offsets)
            return broadcast(constant(*numbers), None, len(offsets))
        if pack.kind is PackKind.SCALAR_PARAMETER:
            values = map(self.builder.scalar_parameters.__getitem__, offsets)
            return _join_columns(self.reserve_scalars(values))
        is_array = pack.kind is PackKind.ARRAY_PARAMETER
        node = self.reserve_array(pack.attributes) if is_array else self.nodes[pack]
        return select_columns(node, offsets)

    def assemble(self, segments: Iterable[Segment]) -> IRNode:
        """The segments end to end, as one node."""
        segments = join_segments(segments)
        if len(dict(segments)) == len(segments):
            return concat([self.select(pack, offsets) for pack, offsets in segments])
        slots = segments_to_slots(segments)  # packs alternate, so select from each one once
        columns: dict[Pack, dict[int, int]] = defaultdict(dict)
        for pack, offset in slots:
            columns[pack].setdefault(offset, len(columns[pack]))
        nodes = {pack: self.select(pack, list(offsets)) for pack, offsets in columns.items()}
        return _join_columns([(nodes[pack], columns[pack][offset]) for pack, offset in slots])

    # Each method below builds the node of one kind of pack from the keys of its members.

    def _build_elementwise(self, pack: Pack, members: list[tuple[Any, ...]]) -> IRNode:
        starts = [*pack.members.values(), pack.width]
        operands = []
        for source, column in zip(pack.sources, zip(*members)):
            if type(column[0]) is int and column.count(column[0]) == len(column):
                offsets: Sequence[int] = column[:1]
            elif pack.width == len(members):
                offsets = column
            else:
                sizes = [stop - start for start, stop in zip(starts, starts[1:])]
                offsets = join_offsets(
                    [(x,) * n if type(x) is int else x for x, n in zip(column, sizes)]
                )
            operands.append(self.select(source, offsets))
        return broadcast(elementwise(pack.attributes[0], *operands), pack.axis, pack.width)

    def _build_concatenation(self, pack: Pack, members: list[Segments]) -> IRNode:
        return broadcast(self.assemble(chain(*members)), pack.axis, pack.width)

    def _build_column_reduction(self, pack: Pack, members: list[Segments]) -> IRNode:
        terms, sizes = self.assemble(chain(*members)), list(map(count_elements, members))
        return reduce_columns(terms, sizes, Reduction(pack.attributes))

    def _build_dots(self, pack: Pack, members: list[tuple[Offsets, Offsets]]) -> IRNode:
        """Dots with the same input are the rows of a matrix, which may serve other inputs too."""
        rows_by_input, inputs_by_matrix = defaultdict(list), defaultdict(list)
        for row, x in members:
            rows_by_input[x].append(row)
        for x, rows in rows_by_input.items():
            inputs_by_matrix[tuple(rows)].append(x)

        def select_operands(*sides: Sequence[Offsets]) -> list[IRNode]:
            return list(map(self.select, pack.sources, map(join_offsets, sides)))

        columns: dict[tuple[Offsets, Offsets], tuple[IRNode, int]] = {}
        min_products = max(MIN_MATRIX_PRODUCTS, 4 * len(inputs_by_matrix))
        for matrix, inputs in inputs_by_matrix.items():
            is_zero_safe = pack.attributes is multiply_no_nan
            spec = MatmulSpec(len(matrix), len(inputs[0]), zero_safe=is_zero_safe)
            is_large = spec.rows * spec.columns * len(inputs) >= min_products
            if is_large and pack.sources[0].axis is None and (pack.axis or spec.rows > 1):
                left, right = select_operands(matrix, inputs)
                node = matmul(left, right, spec, pack.axis)
                pairs = [(row, x) for x in inputs for row in matrix]
                columns.update({pair: (node, column) for column, pair in enumerate(pairs)})
        if rest := [member for member in members if member not in columns]:
            if (dots := self._build_contraction(pack, rest)) is None:
                sizes = [len(row) for row, _ in rest]
                products = elementwise(pack.attributes, *select_operands(*zip(*rest)))
                dots = reduce_columns(broadcast(products, pack.axis, sum(sizes)), sizes)
            columns.update({pair: (dots, column) for column, pair in enumerate(rest)})
        return _join_columns([columns[member] for member in members])

    def _build_contraction(self, pack: Pack, dots: list[tuple[Offsets, Offsets]]) -> IRNode | None:
        """Dots that reuse the columns of two computed packs, as those of attention do."""
        if any(x.kind in INPUT_KINDS or x.axis != pack.axis for x in pack.sources):
            return None
        a, b = (self.nodes[source] for source in pack.sources)
        if sum([len(row) for row, _ in dots]) < MIN_COLUMN_REUSE * min(a.width, b.width):
            return None
        if (blocks := find_blocks(dots)) is None:
            return None
        return contract(a, b, blocks, len(dots), pack.attributes is multiply_no_nan)

    def _build_affine(self, pack: Pack, members: list[Segments]) -> IRNode:
        (weight, *bias), is_transposed, is_zero_safe = pack.attributes
        spec = MatmulSpec(weight.shape[0], weight.shape[1], is_transposed, is_zero_safe)
        if weight.size:
            x = self.assemble(chain(*members))
            node = matmul(self.reserve_array(weight), x, spec, pack.axis)
        else:
            node = broadcast(constant(0.0), None, pack.width)
        if bias:
            columns = join_offsets([range(spec.rows)] * len(members))
            node += select_columns(self.reserve_array(bias[0]), columns)
        return broadcast(node, pack.axis, pack.width)

    def _build_matmul(self, pack: Pack, members: list[Segments]) -> IRNode:
        matrix, spec = pack.attributes
        return matmul(self.assemble(matrix), self.assemble(chain(*members)), spec, pack.axis)

    def _build_take(self, pack: Pack, members: list[Segments]) -> IRNode:
        segments, width = pack.attributes
        table, indices = self.assemble(segments), self.assemble(chain(*members))
        self.max_table_size = max(self.max_table_size, table.width)
        rows = select_columns(indices, [k for k in range(len(members)) for _ in range(width)])
        offsets = rows * float(width) + constant(*[*range(width)] * len(members))
        return take(table, broadcast(offsets, pack.axis, pack.width))

    def _build_input(self, pack: Pack, members: list[Segments]) -> IRNode:
        if members[0]:  # a table of Values
            return row_ops.columns_to_rows(self.assemble(members[0]), pack.axis, pack.width)
        return input_node(pack.attributes.name, pack.axis, pack.width)

    def _build_uniform(self, pack: Pack, members: list[Any]) -> IRNode:
        counters = tuple([self.select(source, [offset]) for source, offset in pack.attributes[2]])
        stream = RandomStream(pack.number)
        return intern_node(Opcode.UNIFORM, counters, stream, pack.axis, pack.width)

    def _build_gather(self, pack: Pack, members: list[int]) -> IRNode:
        return row_ops.gather(self.select(pack.sources[0], members), pack.attributes)

    def _build_segment_reduction(self, pack: Pack, members: list[int]) -> IRNode:
        (reduction, index), x = pack.attributes, self.select(pack.sources[0], members)
        return row_ops.segment_reduce(x, index, Reduction(reduction))

    def _build_row_reduction(self, pack: Pack, members: list[int]) -> IRNode:
        (axis, is_mean), x = pack.attributes, self.select(pack.sources[0], members)
        total = row_ops.reduce_rows(broadcast(x, axis, x.width))
        return total / row_ops.axis_size(axis) if is_mean else total

    def _build_fixed_point_state(self, pack: Pack, members: list[Segments]) -> IRNode:
        start = broadcast(self.assemble(members[0]), pack.axis, pack.width)
        opcode, attributes = Opcode.FIXED_POINT_STATE, StateId(pack.number)
        return intern_node(opcode, (start,), attributes, pack.axis, pack.width)

    def _build_fixed_point(self, pack: Pack, members: list[Segments]) -> IRNode:
        (segments,), width = members, pack.width
        updated = broadcast(self.assemble(slice_segments(segments, 0, width)), pack.axis, width)
        others = slice_segments(segments, width, count_elements(segments))  # x, then predecessors
        operands = updated, *[self.nodes[source] for source, _ in others]
        spec = FixedPointSpec(*pack.attributes[0])
        return intern_node(Opcode.FIXED_POINT, operands, spec, pack.axis, width)


BUILD_RULES: dict[PackKind, Callable[[Vectorizer, Pack, list[Any]], IRNode]] = {
    PackKind.ELEMENTWISE: Vectorizer._build_elementwise,
    PackKind.CONCAT: Vectorizer._build_concatenation,
    PackKind.REDUCE_COLUMNS: Vectorizer._build_column_reduction,
    PackKind.DOT: Vectorizer._build_dots,
    PackKind.AFFINE: Vectorizer._build_affine,
    PackKind.MATMUL: Vectorizer._build_matmul,
    PackKind.TAKE: Vectorizer._build_take,
    PackKind.INPUT: Vectorizer._build_input,
    PackKind.UNIFORM: Vectorizer._build_uniform,
    PackKind.GATHER: Vectorizer._build_gather,
    PackKind.SEGMENT_REDUCE: Vectorizer._build_segment_reduction,
    PackKind.REDUCE_ROWS: Vectorizer._build_row_reduction,
    PackKind.FIXED_POINT_STATE: Vectorizer._build_fixed_point_state,
    PackKind.FIXED_POINT: Vectorizer._build_fixed_point,
    PackKind.LOOP_PLACEHOLDER: loop_packing.build_placeholder,
    PackKind.LOOP: loop_packing.build_loop,
    PackKind.LOOP_RESULT: loop_packing.build_loop_result,
}


def _join_columns(columns: Sequence[tuple[IRNode, int]]) -> IRNode:
    """Single columns of various nodes, as one node."""
    nodes = list(dict.fromkeys([node for node, _ in columns]))
    starts = dict(zip(nodes, accumulate((node.width for node in nodes), initial=0)))
    return select_columns(concat(nodes), [starts[node] + column for node, column in columns])
