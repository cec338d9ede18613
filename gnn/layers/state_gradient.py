"""The gradient of a graph's energy by its node states, as a layer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autograd import Value, Vector, grad
from autograd.extend import Rows, as_vector, call_user_function
from gnn.data.graph import Graph, require_graph
from gnn.data.subgraphs import map_members


def compute_state_gradient(energy: Callable[[Graph], Any], graph: Graph) -> Graph:
    """Return the graph whose node states are ∂energy(graph)/∂state.

    `energy` returns one number for a graph, as a model that ends in a `Readout` does. The result
    is differentiable, so a loss on it trains the weights of `energy`.

    >>> from gnn import PerNode, Readout
    >>> graph = Graph.from_arrays([[1.0], [3.0]], [], directed=False)
    >>> energy = lambda graph: Readout("sum")(PerNode(lambda x: x**2)(graph))
    >>> [node.state for node in compute_state_gradient(energy, graph).nodes]
    [Vector([2]), Vector([6])]
    """
    if not callable(energy):
        raise TypeError(f"energy must be a function of a graph, got {energy!r:.60}")
    require_graph(graph, "the second argument of compute_state_gradient")
    if graph.is_traced or len(graph.storage.member_sizes) == 1:
        return graph.replace(state=_differentiate(energy, graph))
    return graph.replace(state=map_members(lambda member: _differentiate(energy, member), graph))


def split_rows(flat: Vector, width: int) -> Rows:
    return [flat[start : start + width] for start in range(0, len(flat), width)]


def _differentiate(energy: Callable[[Graph], Any], graph: Graph) -> Rows:
    states = graph.get_rows("state")
    if not (len(states) and (width := len(states[0]))):
        return states

    def compute_energy(flat_states: Vector) -> Value:
        result = call_user_function(energy, graph.replace(state=split_rows(flat_states, width)))
        if isinstance(result, Graph):
            raise TypeError("energy returned a Graph, expected one number; end it with a Readout")
        if len(numbers := as_vector(result)) != 1:
            raise ValueError(f"energy returned {len(numbers)} numbers, expected one; sum them")
        return numbers[0]

    return split_rows(as_vector(grad(compute_energy)(Vector.concatenate(states))), width)
