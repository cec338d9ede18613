"""The gradient of a LOOP: a second loop that visits the iterations in the opposite order.

The forward loop stores only each iteration's state. The reverse loop recomputes the body from it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from operator import add

from autograd.compiler.ir import loops
from autograd.compiler.ir.loops import LoopState, OpenLoop, create_placeholder
from autograd.compiler.ir.node import IRNode, constant
from autograd.compiler.ir.opcodes import PARTIAL_OPCODES, LoopSpec, Opcode
from autograd.compiler.ir.rewrite import substitute
from autograd.core import ops

Differentiate = Callable[[Sequence[tuple[IRNode, IRNode]], Sequence[IRNode]], list[IRNode]]


def compute_loop_vjp(
    node: IRNode,
    result_gradients: Mapping[IRNode, IRNode],
    requires_grad: Collection[IRNode],
    differentiate: Differentiate,
) -> list[tuple[IRNode, IRNode]]:
    """Return (operand, gradient) pairs of the LOOP `node`, given the gradients of its results."""
    forward, invariants = loops.open_loop(node)
    spec = LoopSpec(forward.spec.length, is_reversed=not forward.spec.is_reversed)
    trip_count = node if forward.spec.has_condition else forward.trip_count
    reverse = OpenLoop(spec, forward.counter, trip_count=trip_count)
    reverse.sequences |= forward.sequences
    adjoints = [create_placeholder(node.axis, state.initial.width) for state in forward.states]
    seeds = [(state.next_value, adjoint) for state, adjoint in zip(forward.states, adjoints)]
    for index, output in enumerate(forward.outputs):
        if gradient := result_gradients.get(loops.get_stacked_output(node, index)):
            seeds.append((output, create_placeholder(node.axis, output.width)))
            reverse.sequences[seeds[-1][1]] = gradient

    sequences = [x for x, operand in forward.sequences.items() if operand in requires_grad]
    trained = [x for x, operand in invariants.items() if operand in requires_grad]
    sources = [*[state.placeholder for state in forward.states], *sequences, *trained]
    partials = differentiate(seeds, sources)
    inlined = substitute(partials, invariants)  # so that invariant work is hoisted again
    gradients = {source: inlined[partial] for source, partial in zip(sources, partials)}

    for index, (state, adjoint) in enumerate(zip(forward.states, adjoints)):
        initial = result_gradients.get(loops.get_final_state(node, index), constant(0.0))
        reverse.states.append(LoopState(adjoint, initial, gradients[state.placeholder]))
        reverse.sequences[state.placeholder] = loops.get_state_history(node, index)
    reverse.outputs = [gradients[sequence] for sequence in sequences]
    totals = [_sum_over_iterations(reverse, gradients[invariant]) for invariant in trained]
    loop = loops.close_loop(reverse)
    pairs = [(x.initial, loops.get_final_state(loop, k)) for k, x in enumerate(forward.states)]
    for index, sequence in enumerate(sequences):
        pairs.append((forward.sequences[sequence], loops.get_stacked_output(loop, index)))
    return pairs + [(invariants[x], get_total(loop)) for x, get_total in zip(trained, totals)]


def _sum_over_iterations(loop: OpenLoop, gradient: IRNode) -> Callable[[IRNode], IRNode]:
    """Make `loop` sum `gradient`. Return the function from the closed loop to that total."""
    if gradient.axis != loop.counter.axis:
        # A linear function of sums over rows, so it commutes with the sum over iterations.
        indices = {leaf: _add_sum(loop, leaf) for leaf in _find_row_sums(gradient)}
        return lambda closed: substitute(
            [gradient], {leaf: loops.get_sum(closed, index) for leaf, index in indices.items()}
        )[gradient]

    terms, sum_indices = [], []
    for term in _split_sum(gradient):
        if term.opcode in (Opcode.OUTER, Opcode.SCATTER_ADD):  # large, so accumulated in place
            sum_indices.append(_add_sum(loop, term))
        else:
            terms.append(term)
    state_indices = [len(loop.states)] if terms else []
    if terms:
        total = create_placeholder(gradient.axis, gradient.width)
        loop.states.append(LoopState(total, constant(0.0), total + reduce(add, terms)))

    def get_total(closed: IRNode) -> IRNode:
        sums = [loops.get_sum(closed, index) for index in sum_indices]
        return reduce(add, [*sums, *[loops.get_final_state(closed, k) for k in state_indices]])

    return get_total


def _add_sum(loop: OpenLoop, node: IRNode) -> int:
    if node not in loop.sums:
        loop.sums.append(node)
    return loop.sums.index(node)


def _find_row_sums(gradient: IRNode) -> list[IRNode]:
    nodes = [gradient]
    for node in nodes:  # the list grows during the loop, which replaces recursion
        if node.opcode not in PARTIAL_OPCODES:
            nodes += [operand for operand in dict.fromkeys(node.operands) if operand not in nodes]
    return [node for node in nodes if node.opcode in PARTIAL_OPCODES]


def _split_sum(gradient: IRNode) -> list[IRNode]:
    """Split off the matrix terms of a gradient, which is a chain of additions."""
    terms, stack = [], [gradient]
    while stack:
        node = stack.pop()
        is_sum = node.applies(ops.add) and node.axis is None
        if is_sum and any(x.opcode in PARTIAL_OPCODES for x in node.operands):
            stack += node.operands
        else:
            terms.append(node)
    return terms
