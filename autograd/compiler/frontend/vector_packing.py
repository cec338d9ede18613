"""The packing rules of vector ops. They work on whole segments wherever they can."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import accumulate, pairwise, product, repeat
from operator import is_
from typing import Any

from autograd.compiler.frontend.packs import (
    PackKind,
    PackSlot,
    Segments,
    compact_offsets,
    count_elements,
    join_segments,
    segments_to_slots,
    slice_segments,
    slots_to_segments,
)
from autograd.compiler.frontend.slp_packing import EXTREMA, PackBuilder
from autograd.compiler.frontend.sum_terms import Terms, collect_vector_terms
from autograd.compiler.ir.opcodes import MatmulSpec
from autograd.core import ops
from autograd.core.op import Op
from autograd.core.vector import Vector
from autograd.core.vector_ops import (
    ConcatNode,
    ElementwiseNode,
    LeafNode,
    ReductionNode,
)
from autograd.functional.linear import MatmulNode, transpose

MIN_MATRIX_TERMS = 4  # a sum of this many products of the same packs may be a matrix product
MIN_REDUCED_TERMS = 8  # a sum of this many vectors of one pack is a reduction
MAX_FRAGMENTS = 3  # an op splits into no more IR nodes; beyond that, its operands are copied
MIN_DOT_SEGMENT_SIZE = 8  # a dot of segments this long on average is split at their ends


def pack_leaves(builder: PackBuilder, node: LeafNode) -> Segments:
    numbers = node.read_data(range(node.width))
    if numbers and all(map(is_, numbers, repeat(numbers[0]))):  # as in [0.0] * n
        return _repeat_slot(builder.get_slot(numbers[0]), node.width)
    return slots_to_segments(map(builder.get_slot, numbers))


def pack_concatenation(builder: PackBuilder, node: ConcatNode) -> Segments:
    return join_segments(x for vector in node.arguments for x in builder.get_segments(vector))


def pack_elementwise(builder: PackBuilder, node: ElementwiseNode) -> Segments:
    def get_segments(operand: Any) -> Segments:
        if isinstance(operand, Vector):
            return builder.get_segments(operand)
        return _repeat_slot(builder.get_slot(operand), node.width)

    op, arguments = node.op, node.arguments
    if op is ops.dot:
        half = len(arguments) // 2
        pairs = zip(arguments[:half], arguments[half:])
        terms = Terms([(ops.multiply, a, b) for a, b in pairs], list(arguments[2 * half :]))
    elif op is ops.add or op is ops.total:
        terms = collect_vector_terms(arguments, builder.absorbed)
    elif op is ops.take:
        columns = map(segments_to_slots, map(get_segments, arguments))
        return slots_to_segments(builder.apply(op, *slots) for slots in zip(*columns))
    else:
        return _apply_by_segment(builder, op, *map(get_segments, arguments))
    products = [(op, get_segments(a), get_segments(b)) for op, a, b in terms.products]
    return _sum_vectors(builder, products, list(map(get_segments, terms.others)))


def _repeat_slot(slot: PackSlot, width: int) -> Segments:
    return ((slot[0], compact_offsets((slot[1],) * width)),)


def _sum_vectors(
    builder: PackBuilder, products: list[tuple[Op, Segments, Segments]], terms: list[Segments]
) -> Segments:
    """A chain of additions; or, where many terms are alike, a dot product for each element."""
    product_counts = Counter([(a[0][0], b[0][0]) for _, a, b in products])
    term_counts = Counter([term[0][0] for term in terms])
    if (
        max(product_counts.values(), default=0) < MIN_MATRIX_TERMS
        and max(term_counts.values(), default=0) < MIN_REDUCED_TERMS
    ):
        addends = [_apply_by_segment(builder, *product) for product in products] + terms
        return reduce(lambda a, b: _apply_by_segment(builder, ops.add, a, b), addends)
    factors = [(op, segments_to_slots(a), segments_to_slots(b)) for op, a, b in products]
    slots = list(map(segments_to_slots, terms))
    return slots_to_segments(
        builder.build_sum([(op, a[k], b[k]) for op, a, b in factors], [x[k] for x in slots])
        for k in range(len(factors[0][1] if factors else slots[0]))
    )


def _apply_by_segment(builder: PackBuilder, op: Op, *operands: Segments) -> Segments:
    """One member for each range of elements in which every operand stays within one pack."""
    if sum([len(dict(x)) - 1 for x in operands]) >= MAX_FRAGMENTS:
        operands = tuple([_concatenate_packs(builder, x) for x in operands])
    bounds = _find_bounds(operands)
    results: list[Any] = []
    for (start, stop), *parts in zip(pairwise(bounds), *(_split(x, bounds) for x in operands)):
        results += builder.apply_to_segments(op, [part[0] for part in parts], stop - start)
    return join_segments(results)


def _concatenate_packs(builder: PackBuilder, segments: Segments) -> Segments:
    if len(dict(segments)) == 1:
        return segments
    return builder.add_variadic_member(PackKind.CONCAT, None, segments, count_elements(segments))


def _find_bounds(operands: Sequence[Segments]) -> list[int]:
    """The element indices at which a segment of any operand starts or ends."""
    ends = {end for x in operands for end in accumulate(len(offsets) for _, offsets in x)}
    return sorted({0, *ends})


def _split(segments: Segments, bounds: Sequence[int]) -> list[Segments]:
    """The segments between each two consecutive `bounds`."""
    if len(bounds) == 2:
        return [segments]
    if len(segments) <= 4:
        return [slice_segments(segments, start, stop) for start, stop in pairwise(bounds)]
    slots = segments_to_slots(segments)
    return [slots_to_segments(slots[start:stop]) for start, stop in pairwise(bounds)]


def pack_reduction(builder: PackBuilder, node: ReductionNode) -> Segments:
    op: Op = ops.multiply
    arguments = node.arguments
    if node.op is ops.total and (products := collect_vector_terms(arguments, builder.absorbed)[0]):
        product_op, *factors = products[0]
        if all(isinstance(factor, Vector) for factor in factors):
            op, arguments = product_op, tuple(factors)
    operands = list(map(builder.get_segments, arguments))
    groups: Iterable[Sequence[Segments]] = [operands]
    if node.width > 1:
        bounds = range(0, len(arguments[0]) + 1, node.segment_size)
        groups = zip(*[_split(x, bounds) for x in operands])
    results = []
    for a, *others in groups:
        if node.op in EXTREMA:
            results.append(builder.reduce_columns(EXTREMA[node.op], a))
        elif not others:
            results.append(builder.build_sum([], builder.sum_by_pack(a)))
        else:
            results.append(_pack_dot(builder, op, a, others[0]))
    return slots_to_segments(results)


def _pack_dot(builder: PackBuilder, op: Op, a: Segments, b: Segments) -> PackSlot:
    if len(a) == len(b) == 1:
        return builder.build_dot(op, a[0], b[0])
    if count_elements(a) >= MIN_DOT_SEGMENT_SIZE * (len(a) + len(b)):
        parts = [_split(x, _find_bounds([a, b])) for x in (a, b)]
        return builder.build_sum([], [builder.build_dot(op, x[0], y[0]) for x, y in zip(*parts)])
    pairs = zip(segments_to_slots(a), segments_to_slots(b))
    return builder.build_sum([(op, x, y) for x, y in pairs], [])


def pack_matmul(builder: PackBuilder, node: MatmulNode) -> Segments:
    """A factor that is the same in every row is the matrix of a MATMUL, applied to the other."""
    (m, k, n), (a, b) = node.sizes, map(builder.get_segments, node.arguments)
    is_a_shared, is_b_shared = (not any(pack.axis for pack, _ in x) for x in (a, b))
    if is_b_shared and not (is_a_shared and n == 1):
        attributes = b, MatmulSpec(k, n, True, node.is_zero_safe)
        return builder.add_variadic_member(PackKind.MATMUL, attributes, a, m * n)
    columns = builder.get_segments(transpose(node.arguments[1], k))
    if is_a_shared:
        attributes = a, MatmulSpec(m, k, False, node.is_zero_safe)
        ((pack, offsets),) = builder.add_variadic_member(
            PackKind.MATMUL, attributes, columns, m * n
        )
        return ((pack, compact_offsets([x for row in range(m) for x in offsets[row::m]])),)
    op = ops.multiply_no_nan if node.is_zero_safe else ops.multiply
    pairs = product(_split(a, range(0, m * k + 1, k)), _split(columns, range(0, n * k + 1, k)))
    return slots_to_segments([_pack_dot(builder, op, row, column) for row, column in pairs])
