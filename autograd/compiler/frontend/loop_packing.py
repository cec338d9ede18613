"""Pack the nodes of traced loops, and build their LOOP nodes. Bodies need no special rule."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from autograd.batch.axes import find_finest_axis
from autograd.compiler.frontend.packs import Pack, PackKind, Segments
from autograd.compiler.frontend.slp_packing import PackBuilder
from autograd.compiler.ir import loops
from autograd.compiler.ir.node import IRNode
from autograd.compiler.ir.opcodes import LoopSpec
from autograd.compiler.ir.shape_ops import concat
from autograd.functional.loop_nodes import (
    LoopDefinition,
    LoopResultNode,
    PlaceholderNode,
    ResultKind,
    get_root,
)

if TYPE_CHECKING:
    from autograd.compiler.frontend.vectorize import Vectorizer


class PackedLoop(NamedTuple):
    """The segments of the Vectors in a LoopDefinition's fields of the same names."""

    counter: Segments
    states: tuple[tuple[Segments, ...], ...]
    sequences: tuple[tuple[Segments, ...], ...]
    outputs: tuple[Segments, ...]


def pack_placeholder(builder: PackBuilder, node: PlaceholderNode) -> Segments:
    axis = builder.state_axes.get(node.root or node)
    pack, _ = builder.add_member(PackKind.LOOP_PLACEHOLDER, node, (), None, node.width, axis)
    return ((pack, range(node.width)),)


def pack_loop_result(builder: PackBuilder, node: LoopResultNode) -> Segments:
    sources = (_pack_loop(builder, node.loop),)
    pack, _ = builder.add_member(PackKind.LOOP_RESULT, node.kind, sources, None, node.width)
    return ((pack, range(node.width)),)


def _pack_loop(builder: PackBuilder, loop: LoopDefinition) -> Pack:
    """A loop runs on the finest axis of its operands. If that is new, packing must be repeated."""
    sources = (_pack_loop(builder, loop.trip_count.loop),) if loop.trip_count else ()
    if pack := builder.packs.get((PackKind.LOOP, loop, sources)):
        return pack
    vectors = [*[x for binding in (*loop.states, *loop.sequences) for x in binding], *loop.outputs]
    segments = {id(vector): builder.get_segments(vector) for vector in (loop.counter, *vectors)}
    axes = {pack.axis for vector_segments in segments.values() for pack, _ in vector_segments}
    axis, root = find_finest_axis(builder.indices, axes), get_root(loop.counter)
    if builder.state_axes.get(root) != axis:
        builder.state_axes[root], builder.is_settled = axis, False

    def align(vectors: Any) -> tuple[Segments, ...]:
        return tuple([builder.gather_to_axis(segments[id(vector)], axis) for vector in vectors])

    bindings = [tuple(map(align, group)) for group in (loop.states, loop.sequences)]
    member = PackedLoop(segments[id(loop.counter)], bindings[0], bindings[1], align(loop.outputs))
    return builder.add_member(PackKind.LOOP, loop, sources, member, axis=axis)[0]


def build_placeholder(vectorizer: Vectorizer, pack: Pack, members: list[None]) -> IRNode:
    return loops.create_placeholder(pack.axis, pack.width)


def build_loop(vectorizer: Vectorizer, pack: Pack, members: list[PackedLoop]) -> IRNode:
    (packed,), loop, assemble = members, pack.attributes, vectorizer.assemble
    open_loop = loops.OpenLoop(
        LoopSpec(loop.length, loop.is_reversed, loop.has_condition, loop.length_is_limit),
        assemble(packed.counter),
        [loops.LoopState(*map(assemble, state)) for state in packed.states],
        {assemble(placeholder): assemble(slices) for placeholder, slices in packed.sequences},
        list(map(assemble, packed.outputs)),
        trip_count=vectorizer.nodes[pack.sources[0]] if pack.sources else None,
    )
    return loops.close_loop(open_loop)


def build_loop_result(vectorizer: Vectorizer, pack: Pack, members: list[None]) -> IRNode:
    kind, (loop_pack,) = pack.attributes, pack.sources
    loop, definition = vectorizer.nodes[loop_pack], loop_pack.attributes
    get_result = {
        ResultKind.FINAL_STATES: loops.get_final_state,
        ResultKind.OUTPUTS: loops.get_stacked_output,
        ResultKind.HISTORIES: loops.get_state_history,
    }[kind]
    return concat([get_result(loop, k) for k in range(len(definition.get_result_widths(kind)))])
