"""Traversal and rewriting of IR graphs, without recursion."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping

from autograd.compiler.ir.node import IRNode
from autograd.compiler.ir.opcodes import Opcode

Rule = Callable[[IRNode], IRNode]
_CONCATS = frozenset({Opcode.CONCAT, Opcode.OUTPUT})


def topological_sort(roots: Iterable[IRNode], since: int = 0) -> list[IRNode]:
    """Return the roots and their ancestors, each after its operands, in a deterministic order.

    A CONCAT's last operand comes first: for a gradient, that is the order of backpropagation.
    A node older than the serial `since` is listed, but its operands are not.
    """
    order: dict[IRNode, None] = {}
    visited = set()
    stack = list(roots)[::-1]
    while stack:
        node = stack[-1]
        if node in visited or node.serial < since:
            order[stack.pop()] = None
        else:
            visited.add(node)
            operands = node.operands if node.opcode in _CONCATS else node.operands[::-1]
            stack += [operand for operand in operands if operand not in visited]
    return list(order)


def find_dependents(roots: Iterable[IRNode], source: IRNode) -> set[IRNode]:
    """`source`, and the nodes that depend on it among the roots and their ancestors."""
    dependents = {source}
    for node in topological_sort(roots, source.serial):
        if not dependents.isdisjoint(node.operands):
            dependents.add(node)
    return dependents


def rewrite(
    roots: Iterable[IRNode], rule: Rule, only: Container[IRNode] | None = None
) -> dict[IRNode, IRNode]:
    """Apply `rule` in topological order. Return a mapping from each node to its replacement."""
    replacements: dict[IRNode, IRNode] = {}
    for node in topological_sort(roots):
        operands = tuple([replacements[operand] for operand in node.operands])
        updated = node.with_operands(operands)
        replacements[node] = rule(updated) if only is None or node in only else updated
    return replacements


def substitute(roots: Iterable[IRNode], mapping: Mapping[IRNode, IRNode]) -> dict[IRNode, IRNode]:
    """Replace the keys of `mapping` simultaneously. Return each root's and key's replacement."""
    replacements, since = dict(mapping), min((node.serial for node in mapping), default=0)
    for node in topological_sort(roots, since):
        if node not in replacements:
            replacements[node] = node.with_operands(
                tuple([replacements.get(operand, operand) for operand in node.operands])
            )
    return replacements
