"""Superword-level parallelism: pack the nodes that apply the same op to the same packs.

The sigmoids of a layer form one pack, since each takes its input from the same pack of sums. So the
number of packs follows a model's layers and not its weights, however those layers were written.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from operator import attrgetter
from typing import Any

from autograd.batch.axes import find_finest_axis, require_route
from autograd.batch.segment_nodes import GatherNode
from autograd.compiler.frontend.packs import (
    Pack,
    PackKind,
    PackSlot,
    Segment,
    Segments,
    compact_offsets,
    count_elements,
    join_segments,
    segments_to_slots,
    slots_to_segments,
)
from autograd.compiler.frontend.sum_terms import (
    SUMS,
    collect_scalar_terms,
    sort_traced_nodes,
)
from autograd.compiler.frontend.tracer import TracedFeed
from autograd.core import ops
from autograd.core.context import Scope
from autograd.core.errors import TraceError
from autograd.core.op import Op
from autograd.core.parameter_array import ParameterArray
from autograd.core.value import UNKNOWN, Value
from autograd.core.vector import Vector
from autograd.core.vector_view import select

MAX_PACKS = 300_000
EXTREMA = {ops.maximum: "max", ops.minimum: "min"}
# Of two factors, the one of the lower rank is more likely a row of a matrix.
FACTOR_RANKS = {
    PackKind.ARRAY_PARAMETER: 0,
    PackKind.SCALAR_PARAMETER: 0,
    PackKind.INPUT: 1,
    PackKind.CONSTANT: 2,
}
Product = tuple[Op, PackSlot, PackSlot]
NodeRule = Callable[["PackBuilder", Any], Segments]


class PackBuilder:
    """The `packs` of a trace, each after its sources, and where its Values lie in them.

    `rules` says how to pack each type of multi-output node.
    """

    def __init__(
        self, roots: Sequence[Vector], feed: TracedFeed, rules: dict[type, NodeRule]
    ) -> None:
        self.start, self.rules = feed.trace.start, rules
        self.indices = [index.link for index in feed.trace.indices]
        root_nodes = [node for root in roots for node in root._get_nodes()]
        order, self.absorbed = sort_traced_nodes(root_nodes, self.start)
        self.state_axes: dict[Any, str | None] = {}
        self.is_settled = False
        while not self.is_settled:  # the axis of a loop's state is known only after its body
            self.is_settled = True
            self.packs: dict[Hashable, Pack] = {}
            self.scope: Scope | None = None
            self.scalar_parameters: list[Value] = []
            self._slots: dict[int, PackSlot] = {}  # these three are by the id of the node
            self._outputs: dict[int, Segments] = {}
            self._output_slots: dict[int, list[PackSlot]] = {}
            self._segments: dict[int, tuple[Vector, Segments]] = {}  # by the id of the Vector
            for node in order:
                self.scope = node.scope
                if isinstance(node, Value):
                    self._slots[id(node)] = self._pack_scalar(node)
                elif type(node) is not GatherNode:
                    self.get_outputs(node)
            for root in roots:
                self.get_segments(root)

    def get_pack(
        self, kind: PackKind, attributes: Any, sources: tuple[Pack, ...], axis: str | None = None
    ) -> Pack:
        if (pack := self.packs.get(key := (kind, attributes, sources))) is None:
            if len(self.packs) == MAX_PACKS:
                raise TraceError(
                    f"the trace passed its limit of {MAX_PACKS:,} steps that cannot run side by "
                    "side. Compile fewer steps and call that in a loop, or run eagerly"
                )
            number = len(self.packs) + 1
            pack = self.packs[key] = Pack(kind, attributes, sources, axis, number, self.scope)
        return pack

    def add_member(
        self,
        kind: PackKind,
        attributes: Any,
        sources: tuple[Pack, ...],
        key: Hashable,
        width: int = 1,
        axis: str | None = None,
    ) -> PackSlot:
        """The slot of the member's first output. Its axis is `axis`, or else its sources'."""
        for source in sources:
            axis = axis or source.axis
        pack = self.get_pack(kind, attributes, sources, axis)
        return pack, pack.add_member(key, width)

    def add_variadic_member(
        self, kind: PackKind, attributes: Any, operands: Segments, width: int, axis: Any = None
    ) -> Segments:
        """A member whose operands may come from several packs, in any order.

        Constants do not count as a source, so zero-padded patches share the pack of the others.
        """
        operands = self.align(operands)
        packs = {pack for pack, _ in operands if pack.kind is not PackKind.CONSTANT}
        sources = tuple(sorted(packs, key=attrgetter("number")))
        pack, offset = self.add_member(kind, attributes, sources, operands, width, axis)
        return ((pack, range(offset, offset + width)),) if width else ()

    def get_slot(self, operand: Any) -> PackSlot:
        if type(operand) is float:
            return self.add_member(PackKind.CONSTANT, None, (), operand.hex())
        if (slot := self._slots.get(id(operand))) is not None:
            return slot
        if self._is_packed_whole(node := operand._node) and node is not operand:
            ((pack, offsets),) = self._select(node, range(operand._index, operand._index + 1))
            slot = self._slots[id(operand)] = pack, offsets[0]
            return slot
        if operand._data is UNKNOWN:
            raise TraceError(
                "a Value from an earlier trace was kept and is used again, but it holds no "
                "number. Return results from traced code rather than storing them"
            )
        pack = self.get_pack(PackKind.SCALAR_PARAMETER, None, ())
        self.scalar_parameters.append(operand)
        slot = self._slots[id(operand)] = pack, pack.add_member(id(operand))
        return slot

    def get_segments(self, vector: Vector) -> Segments:
        if not vector._indices:
            return ()
        if vector._owner is not None and self._is_packed_whole(vector._owner):
            return self._select(vector._owner, vector._indices)
        if id(vector) not in self._segments:  # a row of weights recurs at every position
            known = map(self._slots.get, map(id, vector))  # most are known already
            slots = [slot or self.get_slot(x) for slot, x in zip(known, vector)]
            self._segments[id(vector)] = vector, slots_to_segments(slots)
        return self._segments[id(vector)][1]

    def _is_packed_whole(self, node: Any) -> bool:
        """Other nodes are from outside the trace, and each of their elements is a weight."""
        return node._serial > self.start or isinstance(node, ParameterArray)

    def _select(self, node: Any, indices: Sequence[int]) -> Segments:
        if isinstance(node, ParameterArray):
            return ((self.get_pack(PackKind.ARRAY_PARAMETER, node, ()), compact_offsets(indices)),)
        if type(node) is GatherNode:  # only the columns that are used are gathered
            segments = self.get_segments(node.arguments[0]._select(indices))
            return self.gather(self.gather_to_axis(segments, node.input_axis), node.index.link)
        outputs = self.get_outputs(node)
        if len(outputs) == 1:
            return ((outputs[0][0], compact_offsets(select(outputs[0][1], indices))),)
        if indices == range(node.width):
            return outputs
        if id(node) not in self._output_slots:
            self._output_slots[id(node)] = segments_to_slots(outputs)
        return slots_to_segments(select(self._output_slots[id(node)], indices))

    def get_outputs(self, node: Any) -> Segments:
        if (outputs := self._outputs.get(id(node))) is None:
            outputs = self._outputs[id(node)] = self.rules[type(node)](self, node)
        return outputs

    def _pack_scalar(self, node: Value) -> PackSlot:
        if (op := node.op) is None:
            return self.get_slot(node._data)
        if op in SUMS:
            products, others = collect_scalar_terms(node, self.absorbed)
            factors = [(op, self.get_slot(a), self.get_slot(b)) for op, a, b in products]
            return self.build_sum(factors, list(map(self.get_slot, others)))
        return self.apply(op, *map(self.get_slot, node._inputs))

    def apply(self, op: Op, *operands: PackSlot) -> PackSlot:
        """A scalar op, other than a sum."""
        if op is ops.identity:
            return operands[0]
        if op in EXTREMA and len(operands) > 2:
            return self.reduce_columns(EXTREMA[op], slots_to_segments(operands))
        if op is ops.take:
            index, zero = self.apply(ops.floor, operands[0]), self.get_slot(0.0)
            terms = [
                self.apply(
                    ops.where, self.apply(ops.equal, index, self.get_slot(float(k))), x, zero
                )
                for k, x in enumerate(operands[1:])
            ]
            return self.build_sum([], terms)
        return self._add_elementwise_member(op, operands, 1)

    def _add_elementwise_member(self, op: Op, operands: Sequence[Any], width: int) -> PackSlot:
        """Each operand is a slot, which is broadcast, or a segment of `width` elements."""
        sources, offsets = zip(*(self.align(operands) if len(operands) > 1 else operands))
        # x² and x³ are different code, so a constant exponent is part of what a pack computes.
        is_fixed = op is ops.power and sources[1].kind is PackKind.CONSTANT
        attributes = op, offsets[1] if is_fixed else None
        return self.add_member(PackKind.ELEMENTWISE, attributes, sources, offsets, width)

    def apply_to_segments(self, op: Op, operands: Sequence[Any], width: int) -> Segments:
        """`_add_elementwise_member`, where a segment that repeats one slot counts as that slot."""
        operands = [
            (pack, x[0]) if type(x) is not int and _is_repeated(x) else (pack, x)
            for pack, x in operands
        ]
        if all(type(offsets) is int for _, offsets in operands):
            pack, offset = self.apply(op, *operands)
            return ((pack, compact_offsets((offset,) * width)),)
        if op is ops.identity:
            return (operands[0],)
        pack, offset = self._add_elementwise_member(op, operands, width)
        return ((pack, range(offset, offset + width)),)

    def reduce_columns(self, reduction: str, operands: Segments) -> PackSlot:
        ((pack, offsets),) = self.add_variadic_member(
            PackKind.REDUCE_COLUMNS, reduction, operands, 1
        )
        return pack, offsets[0]

    def build_dot(self, op: Op, a: Segment, b: Segment) -> PackSlot:
        a, b = self._order_factors(a, b)
        return self.add_member(PackKind.DOT, op, (a[0], b[0]), (a[1], b[1]))

    def _order_factors(self, a: Any, b: Any) -> Sequence[Any]:
        if a[0].axis and b[0].axis and a[0].axis != b[0].axis:
            a, b = self.align([a, b])
        return (b, a) if _get_rank(a[0]) > _get_rank(b[0]) else (a, b)

    def build_sum(self, products: Sequence[Product], terms: list[PackSlot]) -> PackSlot:
        """Products of the same two packs are a dot product; terms of one pack are a reduction."""
        pairs: dict[tuple[Op, Pack, Pack], list[tuple[int, int]]] = defaultdict(list)
        for op, a, b in products:
            pairs[op, a[0], b[0]].append((a[1], b[1]))
        dots: dict[tuple[Op, Pack, Pack], list[tuple[int, int]]] = defaultdict(list)
        for (op, left, right), offsets in pairs.items():
            a, b = self._order_factors(*zip((left, right), zip(*offsets)))
            dots[op, a[0], b[0]] += zip(a[1], b[1])
        parts = [
            self.build_dot(op, *zip((left, right), map(compact_offsets, zip(*offsets))))
            if len(offsets) > 1
            else self.apply(op, *zip((left, right), offsets[0]))
            for (op, left, right), offsets in dots.items()
        ]
        if len(terms) > 2:
            terms = self.sum_by_pack(slots_to_segments(terms))
        return reduce(lambda a, b: self.apply(ops.add, a, b), parts + terms)

    def sum_by_pack(self, terms: Segments) -> list[PackSlot]:
        by_pack: dict[Pack, list[Segment]] = defaultdict(list)
        for segment in terms:
            by_pack[segment[0]].append(segment)
        return [
            self.reduce_columns("sum", join_segments(run))
            if len(by_pack) == 1 or count_elements(run) > 1
            else (pack, run[0][1][0])
            for pack, run in by_pack.items()
        ]

    def gather(self, operands: Sequence[Any], index: Any) -> tuple[Any, ...]:
        """Slots or segments on the axis `index.into`, as seen from the rows of `index.axis`."""
        results = []
        for source, offsets in operands:
            if source.axis is not None:  # otherwise it is the same in every row
                pack = self.get_pack(PackKind.GATHER, index, (source,), index.axis)
                if type(offsets) is int:
                    source, offsets = pack, pack.add_member(offsets)
                else:
                    source, offsets = pack, compact_offsets(list(map(pack.add_member, offsets)))
            results.append((source, offsets))
        return tuple(results)

    def align(self, operands: Sequence[Any]) -> Any:
        """Slots or segments on one axis. A number of a whole graph is broadcast to its nodes."""
        axes = {pack.axis for pack, _ in operands}
        axes.discard(None)
        if len(axes) < 2:
            return operands
        return self.gather_to_axis(operands, find_finest_axis(self.indices, axes))

    def gather_to_axis(self, operands: Sequence[Any], axis: Any) -> Any:
        results = []
        for operand in operands:
            if operand[0].axis not in (None, axis):
                for index in reversed(require_route(self.indices, axis, operand[0].axis)):
                    (operand,) = self.gather([operand], index)
            results.append(operand)
        return tuple(results)


def _get_rank(pack: Pack) -> tuple[int, int]:
    return 4 if pack.axis else FACTOR_RANKS.get(pack.kind, 3), pack.number


def _is_repeated(offsets: Sequence[int]) -> bool:
    return len(offsets) == 1 or (
        type(offsets) is tuple and offsets.count(offsets[0]) == len(offsets)
    )
