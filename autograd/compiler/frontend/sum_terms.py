"""Flatten nested sums into their terms, so that dot products written as loops are recognized."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from autograd.core import ops
from autograd.core.graph import get_serial
from autograd.core.op import Op
from autograd.core.value import Value
from autograd.core.vector import Vector
from autograd.core.vector_ops import ElementwiseNode, ReductionNode

SUMS = {ops.add, ops.total, ops.dot}
PRODUCTS = {ops.multiply, ops.multiply_no_nan}
ABSORBABLE = SUMS | PRODUCTS


class Terms(NamedTuple):
    products: list[tuple[Op, Any, Any]]
    others: list[Any]


def sort_traced_nodes(roots: Sequence[Any], start: int) -> tuple[list[Any], set[int]]:
    """The nodes from the serial `start` to `roots` in order, and the ids of the absorbed ones.

    A sum or a product is absorbed, and not listed, if its only use is as a term of a larger sum.
    """
    nodes = list({id(node): node for node in roots if node._serial > start}.values())
    is_absorbed = dict.fromkeys(map(id, nodes), False)
    visited_factors: set[int] = set()
    for node in nodes:  # the list grows during the loop
        is_sum = node.op is ops.add or node.op is ops.total
        if type(node) is ReductionNode and node.op is ops.dot:  # its factors are often shared
            factors = [x for x in node.arguments if id(x) not in visited_factors]
            visited_factors.update(map(id, factors))
            parents = [parent for factor in factors for parent in factor._get_nodes()]
        else:
            parents = node._get_parents()
        for parent in parents:
            if id(parent) in is_absorbed:
                # Each element of a vector of products may be a term of its own.
                is_element = type(parent) is ElementwiseNode and isinstance(node, Value)
                if not (is_sum and is_element and parent.op in PRODUCTS):
                    is_absorbed[id(parent)] = False
            elif parent._serial > start:
                is_absorbed[id(parent)] = is_sum and _can_absorb(node, parent)
                nodes.append(parent)
    absorbed = {key for key, flag in is_absorbed.items() if flag}
    return sorted([node for node in nodes if id(node) not in absorbed], key=get_serial), absorbed


def _can_absorb(total: Any, term: Any) -> bool:
    if isinstance(term, Value):
        return isinstance(total, Value) and term.op in ABSORBABLE
    if type(term) is not ElementwiseNode:
        return False
    if isinstance(total, Value):
        return term.op in PRODUCTS
    is_term = term.op in PRODUCTS or (
        term.op in (ops.add, ops.total) and type(total) is not ReductionNode
    )
    return is_term and any(_is_whole(argument, term) for argument in total.arguments)


def _is_whole(argument: Any, node: Any) -> bool:
    is_view = isinstance(argument, Vector) and argument._owner is node
    return is_view and argument._indices == range(node.width)


def collect_scalar_terms(total: Value, absorbed: set[int]) -> Terms:
    """The terms of a sum and of all that it absorbs: Values and floats."""
    products, others = terms = Terms([], [])
    stack: list[Any] = [total]
    while stack:
        term = stack.pop()
        if term is not total and (type(term) is float or id(term._node) not in absorbed):
            others.append(term)
        elif term.op in PRODUCTS:
            products.append((term.op, *term._inputs))
        elif term.op is ops.dot:
            inputs, half = term._inputs, len(term._inputs) // 2
            products += [(ops.multiply, a, b) for a, b in zip(inputs[:half], inputs[half:])]
            others += inputs[2 * half :]
        else:
            stack += term._inputs[::-1]
    return _drop_zeros(terms)


def collect_vector_terms(arguments: Sequence[Any], absorbed: set[int]) -> Terms:
    """The same for the arguments of a sum of vectors: Vectors, and scalars that are broadcast."""
    products, others = terms = Terms([], [])
    stack = list(arguments)[::-1]
    while stack:
        node = getattr(term := stack.pop(), "_owner", None)
        if node is None or id(node) not in absorbed:
            others.append(term)
        elif node.op in PRODUCTS:
            products.append((node.op, *node.arguments))
        else:
            stack += node.arguments[::-1]
    return _drop_zeros(terms)


def _drop_zeros(terms: Terms) -> Terms:
    """Python's `sum` starts from 0."""
    products, others = terms
    if len(products) + len(others) <= 2:
        return terms
    nonzero = [term for term in others if type(term) is not float or term]
    return Terms(products, nonzero or others[: not products])
