"""While tracing: a loop whose body was recorded once, over placeholders, and its gradient."""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from autograd.core.backpropagation import backpropagate
from autograd.core.context import MODE, override_mode
from autograd.core.graph import get_serial
from autograd.core.multi_output import MultiOutputNode, make_placeholder_op
from autograd.core.value import Value
from autograd.core.vector import Vector, as_vector

LOOP, PLACEHOLDER = make_placeholder_op("loop"), make_placeholder_op("loop variable")


class PlaceholderNode(MultiOutputNode):
    """A loop's counter, state or input slice. All those with one `root` have the same axis."""

    __slots__ = ("root",)

    def __init__(self, width: int, root: PlaceholderNode | None) -> None:
        super().__init__((), width)
        self.root = root


def create_placeholder(width: int, sibling: Vector | None = None) -> Vector:
    """The first placeholder of a loop has no `sibling`, and precedes all of its body."""
    root = None if sibling is None else get_root(sibling)
    with override_mode(recording=True):
        return Vector.from_node(PlaceholderNode(width, root), PLACEHOLDER)


def get_root(placeholder: Vector) -> PlaceholderNode:
    (node,) = placeholder._get_nodes()
    root: PlaceholderNode = node.root or node
    return root


class StateBinding(NamedTuple):
    placeholder: Vector
    initial: Vector
    next_value: Vector


class SequenceBinding(NamedTuple):
    placeholder: Vector
    slices: Vector  # those of all iterations, concatenated


class ResultKind(enum.Enum):
    FINAL_STATES = enum.auto()
    OUTPUTS = enum.auto()  # for each output, its value in every iteration
    HISTORIES = enum.auto()  # for each state, its value at the start of every iteration


@dataclass(eq=False)
class LoopDefinition:
    """Binds placeholders; see `LoopSpec`. Several loops may bind the same ones, and share a body.

    `trip_count` is a loop with a condition, whose iterations this one repeats.
    """

    counter: Vector
    length: int
    states: Sequence[StateBinding]
    sequences: Sequence[SequenceBinding] = ()
    outputs: Sequence[Vector] = ()
    is_reversed: bool = False
    has_condition: bool = False
    length_is_limit: bool = False
    trip_count: LoopResultNode | None = None

    @property
    def placeholders(self) -> list[Vector]:
        return [self.counter, *[binding[0] for binding in (*self.states, *self.sequences)]]

    @property
    def body_results(self) -> list[Vector]:
        return [*[state.next_value for state in self.states], *self.outputs]

    @cached_property
    def body_nodes(self) -> list[Any]:
        """In order, the nodes between the placeholders and the results. A nested loop is one."""
        since = get_root(self.counter)._serial
        candidates = {id(x): x for result in self.body_results for x in result._get_nodes()}
        for node in (stack := list(candidates.values())):  # the list grows during the loop
            for parent in _get_outer_parents(node) if node._serial > since else ():
                if id(parent) not in candidates:
                    candidates[id(parent)] = parent
                    stack.append(parent)
        reached, nodes = {id(placeholder._owner) for placeholder in self.placeholders}, []
        for node in sorted(candidates.values(), key=get_serial):
            if node._serial > since and not reached.isdisjoint(map(id, _get_outer_parents(node))):
                reached.add(id(node))
                nodes.append(node)
        return nodes

    @property
    def operands(self) -> list[Vector]:
        """All that the loop reads from outside: initial states, sequences and captured Values."""
        initials = [state.initial for state in self.states]
        return [*initials, *[sequence.slices for sequence in self.sequences], *self.captured]

    @cached_property
    def captured(self) -> list[Vector]:
        """What the body reads from outside, each element once. Weights and constants are omitted,
        since `grad` never differentiates by them.
        """
        trace = MODE.get().trace
        assert trace is not None
        inside = {*map(id, self.body_nodes), *[id(x._owner) for x in self.placeholders]}
        operands: list[Any] = list(self.body_results)
        for node in self.body_nodes:
            if isinstance(node, LoopResultNode):
                operands += node.loop.operands
            else:
                operands += node.arguments if isinstance(node, MultiOutputNode) else node._inputs
        nodes: dict[int, Any] = {}
        indices: dict[int, set[int]] = defaultdict(set)
        for operand in operands:  # the list grows during the loop
            if isinstance(operand, Vector) and operand._owner is None:
                operands.extend(operand)
            elif isinstance(operand, Vector | Value):
                (node,) = as_vector(operand)._get_nodes()
                if id(node) not in inside and node._serial > trace.start and node.op is not None:
                    nodes[id(node)] = node
                    if isinstance(operand, Vector):
                        indices[id(node)].update(operand._indices)
                    elif node is not operand:
                        indices[id(node)].add(operand._index)  # type: ignore[attr-defined]
        scalars = Vector([node for key, node in nodes.items() if key not in indices])
        views = [Vector._of_owner(nodes[key], _compact(used), {}) for key, used in indices.items()]
        return [vector for vector in (scalars, *views) if len(vector)]

    def get_results(self, kind: ResultKind) -> list[Vector]:
        """A Vector for each state, or for each output."""
        if not (widths := self.get_result_widths(kind)):
            return []
        return _split(Vector.from_node(LoopResultNode(self, kind, sum(widths)), LOOP), widths)

    def get_result_widths(self, kind: ResultKind) -> list[int]:
        if kind is ResultKind.OUTPUTS:
            return [len(output) * self.length for output in self.outputs]
        count = self.length if kind is ResultKind.HISTORIES else 1
        return [len(state.initial) * count for state in self.states]


def _get_outer_parents(node: Any) -> Sequence[Any]:
    """The parents of `node`, other than the body of a loop that it is a result of."""
    if isinstance(node, LoopResultNode):
        return [parent for operand in node.loop.operands for parent in operand._get_nodes()]
    parents: Sequence[Any] = node._get_parents()
    return parents


def _split(vector: Vector, widths: Sequence[int]) -> list[Vector]:
    return [vector[start:stop] for start, stop in pairwise(accumulate(widths, initial=0))]


def _compact(indices: set[int]) -> Sequence[int]:
    span = range(min(indices), max(indices) + 1)
    return span if len(span) == len(indices) else sorted(indices)


class LoopResultNode(MultiOutputNode):
    """The results of one kind. An unused kind, which may be very wide, needs no zero gradient.

    Its arguments are the loop's operands, which receive gradients, and then whatever else the
    compiler must reach.
    """

    __slots__ = ("kind", "loop")

    def __init__(self, loop: LoopDefinition, kind: ResultKind, width: int) -> None:
        arguments = [*loop.operands, *loop.body_results, *loop.placeholders]
        arguments += [Vector._of_owner(loop.trip_count, range(1), {})] if loop.trip_count else []
        super().__init__(arguments, width)
        self.loop, self.kind = loop, kind

    def _abstract(self) -> int:
        super()._abstract()
        return 1  # the size of the trace does not grow with the loop's length

    def record_vjp(self, gradients: Vector) -> Sequence[Any]:
        """A loop in the opposite order, over the same body and the stored states.

        It is an ordinary loop, so it can be differentiated again.
        """
        loop, counter = self.loop, self.loop.counter
        placeholders = [state.placeholder for state in loop.states]
        histories = loop.get_results(ResultKind.HISTORIES)
        sequences = [*loop.sequences, *map(SequenceBinding, placeholders, histories)]
        adjoints = [create_placeholder(len(state), counter) for state in placeholders]
        seeds = [(state.next_value, adjoint) for state, adjoint in zip(loop.states, adjoints)]
        initials = parts = _split(gradients, loop.get_result_widths(self.kind))
        if self.kind is not ResultKind.FINAL_STATES:
            initials = [Vector([0.0] * len(adjoint)) for adjoint in adjoints]
            targets = loop.outputs if self.kind is ResultKind.OUTPUTS else placeholders
            for target, part in zip(targets, parts):
                seeds.append((target, create_placeholder(len(target), counter)))
                sequences.append(SequenceBinding(seeds[-1][1], part))

        partials = backpropagate(loop.body_nodes, seeds, create_graph=True)
        states = [
            StateBinding(adjoint, initial, as_vector(partials[state.placeholder]))
            for adjoint, initial, state in zip(adjoints, initials, loop.states)
        ]
        captured_partials = [partials[vector] for vector in loop.captured]
        for partial in filter(_is_nonzero, captured_partials):
            total = create_placeholder(len(partial), counter)
            states.append(StateBinding(total, Vector([0.0] * len(total)), total + partial))
        outputs = [as_vector(partials[sequence.placeholder]) for sequence in loop.sequences]
        reverse = LoopDefinition(counter, loop.length, states, sequences, outputs)
        reverse.is_reversed = not loop.is_reversed
        reverse.trip_count = self if loop.has_condition else loop.trip_count
        finals = iter(reverse.get_results(ResultKind.FINAL_STATES))
        return [
            *[next(finals) for _ in loop.states],
            *reverse.get_results(ResultKind.OUTPUTS),
            *[next(finals) if _is_nonzero(partial) else 0.0 for partial in captured_partials],
        ]


def _is_nonzero(gradient: Any) -> bool:
    return isinstance(gradient, Vector) or any(type(term) is not float or term for term in gradient)
