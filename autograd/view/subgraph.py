"""Selection of the subgraph to show, with the weights of its layers hidden or expanded."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from autograd.core.context import Scope
from autograd.core.graph import topological_order
from autograd.core.multi_output import MultiOutputNode, NodeOutput
from autograd.core.value import Value

Graph = dict[Any, tuple[Any, ...]]  # node → inputs, in topological order; a float is a constant
ModulePath = tuple[tuple[str, str], ...]  # the name and class of each module, outermost first


def build_graph(results: Sequence[Value]) -> Graph:
    """Return the engine's graph, in which one MultiOutputNode holds all weights of a layer."""
    return {
        node: node._inputs or (0.0,) * isinstance(node, MultiOutputNode)  # that is never a leaf
        for node in topological_order(results)
    }


def get_inputs(value: Value) -> tuple[Any, ...]:
    """Return `value.inputs`, but with its constants as floats."""
    if type(value) is NodeOutput:
        return tuple(value._inputs[0].expand_output(value._operands)[0])
    return value._inputs


def estimate_fan_in(value: Value) -> int:
    """Estimate the number of inputs of `value` without creating an object for each weight."""
    if type(value) is not NodeOutput:
        return len(value._inputs)
    node = value._inputs[0]
    return len(node._inputs) + sum(array.size for array in node.arrays) // int(node.width)


def expand_parameters(graph: Graph, max_nodes: float) -> Graph | None:
    """Return the graph of Values alone, weights included, or None if it exceeds `max_nodes`."""
    values = [node for node in graph if not isinstance(node, MultiOutputNode)]
    if len(values) > max_nodes:
        return None
    if any(graph[value] and estimate_fan_in(value) > 2 * max_nodes for value in values):
        return None
    expanded = _prepend_leaves({x: get_inputs(x) if graph[x] else () for x in values})
    return expanded if len(expanded) <= max_nodes else None


def bypass_multi_output_nodes(graph: Graph, max_edges: int) -> Graph | None:
    """Return the graph of Values alone, without weights, or None if it exceeds `max_edges`."""
    scalars, edge_count = {}, 0
    for node, inputs in graph.items():
        if not isinstance(node, MultiOutputNode):
            scalars[node] = graph[inputs[0]] if type(node) is NodeOutput and inputs else inputs
            if (edge_count := edge_count + len(scalars[node])) > max_edges:
                return None
    return scalars


def get_neighborhood(value: Value) -> Graph:
    """Return `value` and two levels of inputs: for a unit, its activation, sum and weights."""
    inputs = [x for x in dict.fromkeys(get_inputs(value)) if isinstance(x, Value)]
    if sum(map(estimate_fan_in, inputs)) > 5000 or type(value) is NodeOutput:
        inputs = []
    inputs.sort(key=lambda x: x._serial)
    return _prepend_leaves({x: get_inputs(x) for x in [*inputs, value]})


def extract_subgraph(graph: Graph, values: Sequence[Value]) -> Graph:
    """Return the part of `graph` that computes `values`, with their other inputs as leaves."""
    members = {*values, *(value._node for value in values if type(value) is NodeOutput)}
    return _prepend_leaves({node: inputs for node, inputs in graph.items() if node in members})


def get_module_path(node: Any) -> ModulePath:
    scopes = iterate_scopes(getattr(node, "scope", None))
    return tuple((scope.name, scope.kind) for scope in scopes)[::-1]


def iterate_scopes(scope: Scope | None) -> Iterator[Scope]:
    """Yield `scope` and its ancestors, innermost first."""
    while scope is not None:
        yield scope
        scope = scope.parent


def _prepend_leaves(graph: Graph) -> Graph:
    """Add the inputs that are not in `graph` to its front, as leaves."""
    inputs = [x for inputs in graph.values() for x in inputs if type(x) is not float]
    return dict.fromkeys([x for x in inputs if x not in graph], ()) | graph
