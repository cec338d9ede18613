"""`Value.backward`: the chain rule, applied from the result back to the leaves."""

from __future__ import annotations

import math
from typing import Any

from autograd.core.context import MODE
from autograd.core.errors import TraceError
from autograd.core.graph import get_serial
from autograd.core.singularities import SingularityGuard
from autograd.core.value import Value


def backward(result: Value) -> None:
    """Write ∂result/∂node into the `grad` of every Value that `result` was computed from."""
    if MODE.get().trace is not None:
        raise TraceError(
            "backward() cannot run in traced code. Use grad(f) there, call backward() on the "
            "compiled function's result, or run eagerly (compiled=False)"
        )
    nodes = _reset_inner_nodes(result)
    result.grad += 1.0
    guard = SingularityGuard(nodes, [(result, 1.0)])
    singular = guard.singular
    for node in sorted(nodes, key=get_serial, reverse=True):  # each before its inputs
        node._backward()
        if singular and id(node) in singular:
            gradient = node.grad if isinstance(node, Value) else node._gradients
            for source in guard.find_indeterminate_inputs(node, gradient):
                source.grad = math.nan


def _reset_inner_nodes(result: Value) -> list[Any]:
    """Set the gradient of every node behind `result` to zero, leaves excepted, and list them."""
    zero = float("0")  # a new object, so a `grad` that is this one marks a visited Value
    nodes, visited, stack = [], set(), list[Any]([result])
    while stack:
        node = stack.pop()
        # Depth first, so that the list is mostly in descending order already.
        while type(node) is Value and node.grad is not zero and node._left is not None:
            node.grad = zero
            nodes.append(node)
            stack.append(node._left)
            node = node._right
        if type(node) is Value or node is None or type(node) is float:
            continue
        if (node := node._node).op is not None and id(node) not in visited:
            visited.add(id(node))
            if isinstance(node, Value):
                node.grad = 0.0
            else:
                node._gradients = [0.0] * node.width
            nodes.append(node)
            stack += node._get_inner_parents()
    return nodes
