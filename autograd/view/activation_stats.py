"""The activations of a network's units, read from its graph."""

from __future__ import annotations

from typing import Any, NamedTuple

from autograd.core.backpropagation import backpropagate
from autograd.core.graph import topological_order
from autograd.core.multi_output import MultiOutputNode
from autograd.core.value import Value
from autograd.core.vector import flatten_with_shape
from autograd.view.clustering import ACTIVATIONS
from autograd.view.formatting import get_unit_name, sanitize_name


class ActivationStats(NamedTuple):
    depth: int  # the number of units on the longest path to this one
    layer: str  # empty if no layer computed it
    activation: str  # an op's name, or "linear"
    output: float
    derivative: float  # of the activation
    gradient: float  # of the loss with respect to the activation's input
    vector_id: int  # equal for the elements of one vector


def collect_activation_stats(output: Any, loss: Value) -> list[ActivationStats]:
    """Describe each activation that `output` depends on, and each layer output that has none.

    It reads the graph, so it also works on a network written by hand. No `grad` changes.

    >>> y = Value(0.0).sigmoid()
    >>> collect_activation_stats(y, 8 * y)[0][:6]
    (0, '', 'sigmoid', 0.5, 0.25, 2.0)
    """
    gradients = backpropagate(topological_order([loss]), [(loss, 1.0)])
    order = topological_order(flatten_with_shape(output)[0])
    activated = {node._inputs[0] for node in order if getattr(node, "op", None) in ACTIVATIONS}
    depths: dict[Any, int] = {}
    stats = []
    for node in order:
        depth = depths[node] = max([depths.get(x, 0) for x in node._inputs], default=0)
        if isinstance(node, MultiOutputNode):
            continue
        if node.op in ACTIVATIONS:
            activation, derivative, source = node.op.name, node.slopes[0], node._inputs[0]
            scope = source.scope if get_unit_name(source) else None
        elif node not in activated and get_unit_name(node):
            activation, derivative, scope = "linear", 1.0, node.scope
        else:
            continue
        layer = (scope.name or scope.kind) if scope else node.scope.name if node.scope else ""
        gradient = gradients.get(node, 0.0) * derivative if derivative else 0.0
        stats.append(
            ActivationStats(
                depth,
                sanitize_name(layer),
                activation,
                node._data,
                derivative,
                gradient,
                id(node._node),
            )
        )
        depths[node] += 1
    return stats
