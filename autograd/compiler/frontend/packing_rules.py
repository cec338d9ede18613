"""How each type of multi-output node is packed. A rule returns the segments of its outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autograd.batch.axes import find_finest_axis
from autograd.batch.segment_nodes import RowReductionNode, SegmentReductionNode
from autograd.compiler.frontend.loop_packing import pack_loop_result, pack_placeholder
from autograd.compiler.frontend.packs import (
    PackKind,
    Segments,
    compact_offsets,
    slots_to_segments,
)
from autograd.compiler.frontend.slp_packing import NodeRule, PackBuilder
from autograd.compiler.frontend.tracer import InputNode
from autograd.compiler.frontend.vector_packing import (
    pack_concatenation,
    pack_elementwise,
    pack_leaves,
    pack_matmul,
    pack_reduction,
)
from autograd.core.vector import Vector
from autograd.core.vector_ops import (
    ConcatNode,
    DetachedLeafNode,
    ElementwiseNode,
    LeafNode,
    ReductionNode,
)
from autograd.functional.fixed_point import FixedPointNode, FixedPointState
from autograd.functional.linear import AffineNode, EmbeddingLookupNode, MatmulNode
from autograd.functional.loop_nodes import LoopResultNode, PlaceholderNode
from autograd.functional.random import UniformNode


def _get_operands(builder: PackBuilder, vectors: Sequence[Vector]) -> Segments:
    return tuple([x for vector in vectors for x in builder.get_segments(vector)])


def pack_input(builder: PackBuilder, node: InputNode) -> Segments:
    operands = _get_operands(builder, node.arguments)
    return builder.add_variadic_member(PackKind.INPUT, node, operands, node.width, node.axis)


def pack_uniform(builder: PackBuilder, node: UniformNode) -> Segments:
    """A pack for each layer, so that its dropout is one whole IR node."""
    counters = list(map(builder.get_slot, node.arguments))
    axis = find_finest_axis(builder.indices, [node.axis, *[pack.axis for pack, _ in counters]])
    attributes = node.axis, node.scope, builder.gather_to_axis(counters, axis)
    pack = builder.get_pack(PackKind.UNIFORM, attributes, (), axis)
    offset = pack.add_member(id(node), node.width)
    return ((pack, range(offset, offset + node.width)),) if node.width else ()


def pack_affine(builder: PackBuilder, node: AffineNode) -> Segments:
    operands = _get_operands(builder, node.arguments)
    attributes = node.arrays, node.is_transposed, node.is_zero_safe
    return builder.add_variadic_member(PackKind.AFFINE, attributes, operands, node.width)


def pack_lookup(builder: PackBuilder, node: EmbeddingLookupNode) -> Segments:
    table, index = node.arguments
    attributes = builder.get_segments(table), node.width
    operands = slots_to_segments([builder.get_slot(index)])
    return builder.add_variadic_member(PackKind.TAKE, attributes, operands, node.width)


def pack_segment_reduction(builder: PackBuilder, node: SegmentReductionNode) -> Segments:
    attributes = node.reduction, node.index.link
    operands = builder.gather_to_axis(_get_operands(builder, node.arguments), node.input_axis)
    return _move_rows(builder, PackKind.SEGMENT_REDUCE, attributes, operands, node.axis)


def pack_row_reduction(builder: PackBuilder, node: RowReductionNode) -> Segments:
    operands = _get_operands(builder, node.arguments)
    if node.input_axis is not None:
        operands = builder.gather_to_axis(operands, node.input_axis)
    if (axis := node.input_axis or operands[0][0].axis) is None:
        return operands  # the mean of a number that is the same in every row
    return _move_rows(builder, PackKind.REDUCE_ROWS, (axis, not node.input_axis), operands, None)


def _move_rows(
    builder: PackBuilder, kind: PackKind, attributes: Any, operands: Segments, axis: str | None
) -> Segments:
    results = []
    for source, offsets in operands:
        pack = builder.get_pack(kind, attributes, (source,), axis)
        results.append((pack, compact_offsets(list(map(pack.add_member, offsets)))))
    return tuple(results)


def pack_fixed_point_state(builder: PackBuilder, node: FixedPointState) -> Segments:
    operands, axis = _get_operands(builder, node.arguments), builder.state_axes.get(node)
    return builder.add_variadic_member(PackKind.FIXED_POINT_STATE, node, operands, node.width, axis)


def pack_fixed_point(builder: PackBuilder, node: FixedPointNode) -> Segments:
    updated, state, *predecessors = node.arguments
    operands = _get_operands(builder, [updated, state])
    operands += tuple([builder.get_outputs(predecessor)[0] for predecessor in predecessors])
    attributes = node.stopping, node.width
    outputs = builder.add_variadic_member(PackKind.FIXED_POINT, attributes, operands, node.width)
    state_pack, axis = builder.get_segments(state)[0][0], outputs[0][0].axis
    if state_pack.axis != axis:
        builder.state_axes[state_pack.attributes], builder.is_settled = axis, False
    return outputs


PACKING_RULES: dict[type, NodeRule] = {
    LeafNode: pack_leaves,
    DetachedLeafNode: pack_leaves,
    ConcatNode: pack_concatenation,
    ElementwiseNode: pack_elementwise,
    ReductionNode: pack_reduction,
    InputNode: pack_input,
    UniformNode: pack_uniform,
    AffineNode: pack_affine,
    MatmulNode: pack_matmul,
    EmbeddingLookupNode: pack_lookup,
    SegmentReductionNode: pack_segment_reduction,
    RowReductionNode: pack_row_reduction,
    FixedPointState: pack_fixed_point_state,
    FixedPointNode: pack_fixed_point,
    PlaceholderNode: pack_placeholder,
    LoopResultNode: pack_loop_result,
}
