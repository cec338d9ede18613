"""Constructors of LOOP nodes.

A LOOP owns its body, which is a closed graph: it refers to the LOOP's operands only through
LOOP_PARAMETER nodes. To build or differentiate a body, it is open instead: an ordinary graph over
unique PLACEHOLDER nodes, which may use any outer node. `close_loop` and `open_loop` convert.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from autograd.compiler.ir.node import IRNode, broadcast, constant, intern_node
from autograd.compiler.ir.opcodes import Axis, LoopBody, LoopSpec, Opcode
from autograd.compiler.ir.rewrite import Rule, rewrite, substitute, topological_sort

_placeholder_numbers = itertools.count()
_INLINED_OPCODES = {Opcode.CONSTANT, Opcode.AXIS_SIZE}  # these need no buffer


def create_placeholder(axis: Axis, width: int) -> IRNode:
    return intern_node(Opcode.PLACEHOLDER, (), next(_placeholder_numbers), axis, width)


class LoopState(NamedTuple):
    placeholder: IRNode
    initial: IRNode
    next_value: IRNode


@dataclass
class OpenLoop:
    """Every placeholder has the axis of `counter`.

    `sequences` maps the placeholder of an iteration's slice to the concatenation of all slices.
    `trip_count`, if given, is another LOOP, whose iterations in each tile this one repeats.
    """

    spec: LoopSpec
    counter: IRNode
    states: list[LoopState] = field(default_factory=list)
    sequences: dict[IRNode, IRNode] = field(default_factory=dict)
    outputs: list[IRNode] = field(default_factory=list)
    sums: list[IRNode] = field(default_factory=list)
    trip_count: IRNode | None = None


def close_loop(loop: OpenLoop) -> IRNode:
    """Return the LOOP node. Whatever depends on no placeholder is hoisted, as an operand.

    The states follow `loop.outputs` as further outputs, since the gradient needs their history.
    """
    axis, states = loop.counter.axis, [state.placeholder for state in loop.states]
    next_values = [broadcast(x, axis, state.width) for state, _, x in loop.states]
    outputs = [*[broadcast(x, axis, x.width) for x in loop.outputs], *states]
    roots = [*next_values, *outputs, *loop.sums]
    variant_nodes = {loop.counter, *states, *loop.sequences}
    order = topological_sort(roots, since=min(node.serial for node in variant_nodes))
    for node in order:
        if not variant_nodes.isdisjoint(node.operands):
            variant_nodes.add(node)
    body_nodes = [node for node in order if node in variant_nodes]
    sequences = [node for node in body_nodes if node in loop.sequences]
    used_nodes = dict.fromkeys([*[x for node in body_nodes for x in node.operands], *roots])
    invariants = [
        node
        for node in used_nodes
        if node not in variant_nodes and node.opcode not in _INLINED_OPCODES
    ]
    closed = {loop.counter: intern_node(Opcode.LOOP_COUNTER, (), None, axis, 1)}
    for index, node in enumerate([*states, *sequences, *invariants], 1):
        closed[node] = intern_node(Opcode.LOOP_PARAMETER, (), index, node.axis, node.width)
    for node in body_nodes:
        if node not in closed:
            closed[node] = node.with_operands(tuple([closed.get(x, x) for x in node.operands]))
    results = [tuple([closed.get(x, x) for x in xs]) for xs in (next_values, outputs, loop.sums)]
    operands = (
        loop.trip_count or constant(loop.spec.length),
        *[broadcast(initial, axis, state.width) for state, initial, _ in loop.states],
        *[broadcast(loop.sequences[x], axis, x.width * loop.spec.length) for x in sequences],
        *invariants,
    )
    return intern_node(
        Opcode.LOOP, operands, LoopBody(loop.spec, len(sequences), *results), axis, 1
    )


def open_loop(node: IRNode) -> tuple[OpenLoop, dict[IRNode, IRNode]]:
    """Return the open form of a LOOP, and the operand behind each invariant's placeholder."""
    body, counter = node.body, create_placeholder(node.axis, 1)
    opened = {intern_node(Opcode.LOOP_COUNTER, (), None, node.axis, 1): counter}
    bindings = []
    for parameter, operand in zip(get_parameters(node), node.operands[1:]):
        opened[parameter] = create_placeholder(parameter.axis, parameter.width)
        bindings.append((opened[parameter], operand))
    opened = substitute(body.roots, opened)
    state_count = len(body.next_states)
    invariant_start = state_count + body.sequence_count
    loop = OpenLoop(
        body.spec,
        counter,
        [LoopState(*binding, opened[x]) for binding, x in zip(bindings, body.next_states)],
        dict(bindings[state_count:invariant_start]),
        [opened[x] for x in body.outputs],
        [opened[x] for x in body.sums],
        node.operands[0],
    )
    return loop, dict(bindings[invariant_start:])


def get_parameters(loop: IRNode) -> list[IRNode]:
    """The LOOP_PARAMETER of each operand but the trip count: states, sequences, invariants."""
    parameters = []
    for index, operand in enumerate(loop.operands[1:], 1):
        count = loop.body.spec.length if index in loop.body.sequence_indices else 1
        width = operand.width // count
        parameters.append(intern_node(Opcode.LOOP_PARAMETER, (), index, operand.axis, width))
    return parameters


def get_final_state(loop: IRNode, index: int) -> IRNode:
    width = loop.body.next_states[index].width
    return intern_node(Opcode.LOOP_FINAL, (loop,), index, loop.axis, width)


def get_stacked_output(loop: IRNode, index: int) -> IRNode:
    width = loop.body.outputs[index].width * loop.body.spec.length
    return intern_node(Opcode.LOOP_STACK, (loop,), index, loop.axis, width)


def get_state_history(loop: IRNode, index: int) -> IRNode:
    """The value of state `index` at the start of each iteration."""
    return get_stacked_output(loop, len(loop.body.outputs) - len(loop.body.next_states) + index)


def get_sum(loop: IRNode, index: int) -> IRNode:
    return intern_node(Opcode.LOOP_SUM, (loop,), index, None, loop.body.sums[index].width)


def rewrite_body(loop: IRNode, rule: Rule) -> LoopBody:
    """Apply `rule` to every node of a LOOP's body."""
    new = rewrite(loop.body.roots, rule)

    def replace_all(nodes: Sequence[IRNode]) -> tuple[IRNode, ...]:
        return tuple([new[node] for node in nodes])

    spec, sequence_count, *results = loop.body
    return LoopBody(spec, sequence_count, *map(replace_all, results))


def list_all_nodes(roots: Sequence[IRNode]) -> list[IRNode]:
    """The roots and their ancestors, including the nodes of loop bodies."""
    nodes = topological_sort(roots)
    for node in nodes:  # the list grows during the loop, which replaces recursion
        if node.opcode is Opcode.LOOP:
            nodes += topological_sort(node.body.roots)
    return nodes
