"""Backpropagation as a function: it returns the gradients, and leaves every `grad` unchanged."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from autograd.core import ops
from autograd.core.context import is_tracing
from autograd.core.graph import get_serial, sort_nodes
from autograd.core.multi_output import MultiOutputNode, add_at
from autograd.core.singularities import POLES, SingularityGuard, mark_singularity
from autograd.core.value import Value
from autograd.core.vector import Vector, as_vector
from autograd.core.vector_ops import ElementwiseNode, multiply_gradient
from autograd.core.vector_view import Indices, select

Contribution = tuple[Indices, Any]  # the gradient of some elements: a list of floats, or a Vector
MIN_VECTORIZED_SCATTER = 64  # fewer terms are added one by one


class Gradients:
    """The gradient of each Value, Vector and node: floats, or with `create_graph`, Values."""

    def __init__(self, create_graph: bool) -> None:
        self.create_graph = create_graph
        self._scalars: dict[int, Any] = {}  # both by the id of the node
        self._vectors: dict[int, list[Contribution]] = {}

    def add(self, target: Any, gradient: Any) -> None:
        if type(target) is float or (type(gradient) is float and not gradient):
            return
        if isinstance(target, Vector):
            if target._owner is not None:
                self._vectors.setdefault(id(target._owner), []).append((target._indices, gradient))
                return
            for value, term in zip(target, gradient):
                self.add(value, term)
        elif (node := target._node) is not target:
            indices = range(target._index, target._index + 1)
            self._vectors.setdefault(id(node), []).append((indices, [gradient]))
        else:
            total = self._scalars.get(id(node))
            self._scalars[id(node)] = gradient if total is None else total + gradient

    def get(self, target: Any, default: Any = None) -> Any:
        """A scalar for a Value; a list or a Vector for a Vector or a multi-output node."""
        if isinstance(target, Vector):
            if target._owner is None:
                return [self.get(value, 0.0) for value in target]
            if (whole := self.get(target._owner)) is None:
                return [0.0] * len(target)
            return (
                whole._select(target._indices)
                if type(whole) is not list
                else select(whole, target._indices)
            )
        if type(target) is float or target is None:
            return default
        if not isinstance(target, Value):
            return self._sum_contributions(target) if id(target) in self._vectors else default
        element: Any = target
        if (node := element._node) is element:
            return self._scalars.get(id(node), default)
        return (
            self._sum_contributions(node)[element._index] if id(node) in self._vectors else default
        )

    def __getitem__(self, target: Any) -> Any:
        return self.get(target, 0.0)

    __iter__ = None  # or `in` would probe `__getitem__` with 0, 1, 2, …

    def _sum_contributions(self, owner: Any) -> Any:
        contributions, everything = self._vectors[id(owner)], range(owner.width)
        if len(contributions) > 1 or contributions[0][0] != everything:
            if self.create_graph:
                total = _sum_vectors(contributions, owner.width)
            else:
                total = [0.0] * owner.width
                for indices, terms in contributions:
                    add_at(total, indices, terms)
            contributions[:] = [(everything, total)]
        return contributions[0][1]


def _sum_vectors(contributions: list[Contribution], width: int) -> Any:
    """Add contributions as whole vectors where they tile the width, and the rest by element."""
    by_range: dict[range, Any] = {}
    scattered: list[Contribution] = []
    everything = range(width)
    for indices, terms in contributions:
        if isinstance(terms, Vector) and type(indices) is range and indices.step == 1:
            by_range[indices] = by_range[indices] + terms if indices in by_range else terms
        elif isinstance(terms, Vector) and len(indices) >= MIN_VECTORIZED_SCATTER:
            dense = _scatter_terms(indices, terms, width)
            by_range[everything] = by_range[everything] + dense if everything in by_range else dense
        else:
            scattered.append((indices, terms))
    totals = [by_range.pop(everything)] if everything in by_range else []
    parts, end = list[Vector](), 0
    for indices in sorted(by_range, key=lambda indices: indices.start):
        if indices.start < end:
            scattered.append((indices, by_range[indices]))
            continue
        parts += [Vector.from_numbers([0.0] * (indices.start - end)), by_range[indices]]
        end = indices.stop
    if parts:
        parts.append(Vector.from_numbers([0.0] * (width - end)))
        totals.append(Vector.concatenate([part for part in parts if len(part)]))
    if scattered:
        elements: list[Any] = [None] * width
        for indices, terms in scattered:
            for index, term in zip(indices, terms):
                elements[index] = term if elements[index] is None else elements[index] + term
        elements = [0.0 if element is None else element for element in elements]
        totals.append(Vector(elements) if totals else elements)
    return reduce(add, totals)


def _is_whole_product(terms: Vector) -> bool:
    owner = terms._owner
    return (
        isinstance(owner, ElementwiseNode)
        and owner.op is ops.multiply_no_nan
        and terms._indices == range(owner.width)
        and all(isinstance(factor, Vector) for factor in owner.arguments)
    )


def _scatter_terms(indices: Indices, terms: Vector, width: int) -> Vector:
    """The dense sum of `terms`. Indices that occur equally often share one reduction."""
    targets, counts = np.unique(indices, return_counts=True)
    order, term_counts = np.argsort(indices, kind="stable"), counts.repeat(counts)
    owner: Any = terms._owner
    parts = []
    for count in np.unique(counts).tolist():
        selection = order[term_counts == count].tolist()
        if is_tracing() and _is_whole_product(terms):
            # With the factors reordered instead, the compiler sees the sums as a matrix product.
            part: Vector = owner.op(*[factor._select(selection) for factor in owner.arguments])
        else:
            part = terms._select(selection)
        parts.append(part._reduce(ops.total, count=len(part) // count) if count > 1 else part)
    if len(parts) == 1 and len(targets) == width:
        return parts[0]
    sources = np.full(width, len(targets))
    sources[targets[np.argsort(counts, kind="stable")]] = np.arange(len(targets))
    return Vector.concatenate([*parts, Vector([0.0])])._select(sources.tolist())


def backpropagate(
    nodes: Iterable[Any],
    seeds: Iterable[tuple[Any, Any]],
    *,
    create_graph: bool = False,
) -> Gradients:
    """Pass the gradients `seeds`, of Values or Vectors, back through `nodes` to their inputs.

    In reverse order, a node's gradient is complete when it is reached. With `create_graph` the
    arithmetic is itself recorded, which yields higher derivatives.
    """
    gradients, seeds = Gradients(create_graph), list(seeds)
    for target, seed in seeds:
        gradients.add(target, seed)
    unique = {id(node._node): node._node for node in nodes}
    order = sorted(unique.values(), key=get_serial, reverse=True)
    # Where a traced path crosses between rows, a contribution may need summing over rows.
    crossing = next((node for node in order if hasattr(node, "make_unbroadcast")), None)
    unbroadcast = crossing and crossing.make_unbroadcast(order)
    is_traced = is_tracing()
    guard = SingularityGuard(() if is_traced else order, seeds)
    for node in order:
        if guard.singular and id(node) in guard.singular:
            zero = 0.0 if isinstance(node, Value) else [0.0] * node.width
            for source in guard.find_indeterminate_inputs(node, gradients.get(node, zero)):
                gradients.add(source, math.nan)
        if node.op is not None and (gradient := gradients.get(node)) is not None:
            arguments = node.arguments if isinstance(node, MultiOutputNode) else node._inputs
            terms = _apply_chain_rule(node, gradient, create_graph)
            for index, (argument, term) in enumerate(zip(arguments, terms)):
                if is_traced and node.op in POLES:
                    factor = gradient if isinstance(node, Value) else as_vector(gradient)
                    term = mark_singularity(node.op, arguments, index, factor, term)
                gradients.add(argument, unbroadcast(node, argument, term) if unbroadcast else term)
    return gradients


def _apply_chain_rule(node: Any, gradient: Any, create_graph: bool) -> Sequence[Any]:
    """The contribution of `node` to the gradient of each of its arguments."""
    if isinstance(node, MultiOutputNode):
        if create_graph:
            return node.record_vjp(as_vector(gradient))
        return node.compute_vjp(gradient, accumulate=False)
    if not create_graph:
        partials = node.op.compute_partials(node._operands) if gradient else ()
        return [gradient * partial if partial else 0.0 for partial in partials]
    partials = node.op.compute_partials(node._inputs) if node._inputs else ()
    return [
        0.0 if type(source) is float else multiply_gradient(gradient, partial)
        for source, partial in zip(node._inputs, partials)
    ]


def find_dependent_nodes(sources: Sequence[Value], results: Sequence[Value]) -> list[Any]:
    """In topological order, the nodes that lie after `sources` on the way to `results`."""
    source_nodes = as_vector(sources)._get_nodes()
    reached = set(map(id, source_nodes))
    oldest = min(map(get_serial, source_nodes), default=0)
    nodes = []
    for node in sort_nodes(as_vector(results)._get_nodes(), reached.copy(), since=oldest):
        if node._serial >= oldest and not reached.isdisjoint(map(id, node._get_parents())):
            reached.add(id(node))
            nodes.append(node)
    return nodes
