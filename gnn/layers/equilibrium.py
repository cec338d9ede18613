"""Graph layers that pass messages until the states reach a fixed point."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import autograd
import nn
from autograd import Value, Vector, dot, fixed_point, jacobian
from autograd.extend import (
    Rows,
    as_vector,
    axis_scope,
    call_user_function,
    is_tracing,
    map_rows,
    mean_over_rows,
)
from gnn.data.elements import Edge, Node
from gnn.data.graph import Graph, require_graph, require_same_nodes
from gnn.data.storage import NODES
from gnn.layers.forward_cache import ForwardCache
from gnn.layers.message_passing import MessagePassing
from gnn.layers.state_gradient import split_rows
from gnn.validation import require_choice, require_count


class Equilibrium(nn.Module):
    """The states h with h = layer(h), found by iterating from zeros.

    Inside the layer, `node.state` is h, and `node.features` is the state that the node came in
    with. The gradient is implicit, so no iteration is stored. If the layer does not contract,
    either direction raises `ConvergenceError`.

    >>> class Halves(MessagePassing):
    ...     def update(self, node, incoming):
    ...         return 0.5 * incoming + node.features
    >>> pair = Graph.from_arrays([[3.0], [0.0]], [[0], [1]], directed=False)
    >>> [node.state for node in Equilibrium(Halves(), 1)(pair).nodes]
    [Vector([4]), Vector([2])]
    """

    def __init__(
        self,
        layer: Callable[[Graph], Graph],
        n_state: int,
        *,
        tol: float = 1e-10,
        max_iter: int = 1000,
    ) -> None:
        require_count(1, n_state=n_state, max_iter=max_iter)
        self.layer, self.n_state, self.tol, self.max_iter = layer, n_state, tol, max_iter

    def forward(self, graph: Graph) -> Graph:
        require_graph(graph, f"the input of {type(self).__name__}")
        if graph.is_sampled:
            raise ValueError(
                "a fixed point depends on the whole graph; train without num_neighbors"
            )
        return graph.replace(state=self.solve(self.start(graph)).get_rows("state"))

    def start(self, graph: Graph) -> Graph:
        """Return the graph on which the iteration runs. What is computed here is computed once."""
        return graph.replace(features=graph.get_rows("state"))

    def solve(self, graph: Graph) -> Graph:
        """Return the graph at the fixed point of one vector that concatenates all node states."""
        width = self.n_state

        def step(flat_states: Vector) -> Vector:
            current = graph.replace(state=split_rows(flat_states, width))
            result = call_user_function(self.layer, current)
            require_same_nodes(graph, result, "the result of an Equilibrium's layer")
            states = result.get_rows("state")
            if len(states[0]) != width:
                raise ValueError(
                    f"n_state is {width}, but the layer returns states of length {len(states[0])}. "
                    "Its input and output need the same length"
                )
            return Vector.concatenate(states)

        zeros = [0.0] * (width * len(graph.get_rows("features")))
        with axis_scope(NODES):
            solution = fixed_point(step, zeros, self.tol, self.max_iter)
        return graph.replace(state=split_rows(solution, width))


class RecurrentGNN(Equilibrium):
    """h(v) = f(x(v), x(edges of v), h(neighbors), x(neighbors)), by Scarselli et al. (2009).

    x(v) is the state that v comes in with, and the result's states are h. Read them with an output
    network, as in `PerNode(lambda h, x: net([*h, *x]))(layer(graph), graph)`.

    form="linear":    h(v) = b(x(v)) + Σ_u μ/(s·out_degree(u)) · A(x(v), x(uv), x(u)) h(u)
    form="nonlinear": h(v) = Σ_u m(x(v), x(uv), h(u), x(u))

    A, b and m are networks with `hidden` tanh units, and s is `n_state`. The linear form converges
    for any weights. The non-linear one needs `fit(..., penalty=layer.penalty)` to keep converging.

    >>> pair = Graph.from_arrays([[3.0], [0.0]], [[0], [1]], [[1.0, 0.0]], directed=False)
    >>> RecurrentGNN(1, 4, n_edge_features=2)(pair)
    Graph(2 nodes × 1 features, 1 undirected edges × 2 features, states of 4)
    """

    _unguarded_attributes = ("_recent",)

    def __init__(
        self,
        n_features: int,
        n_state: int,
        n_edge_features: int = 0,
        *,
        form: str = "linear",
        hidden: int = 16,
        mu: float = 0.9,
        tol: float = 1e-10,
        max_iter: int | None = None,
    ) -> None:
        require_choice("form", form, "linear", "nonlinear")
        require_count(1, n_features=n_features, n_state=n_state, hidden=hidden)
        require_count(0, n_edge_features=n_edge_features)
        if not 0 < mu < 1:
            raise ValueError(f"mu, the contraction factor, must be in (0, 1), got {mu!r}")
        if max_iter is None:  # the error shrinks by μ or more each time; allow for 40 digits
            max_iter = max(1000, math.ceil(math.log(1e-40, mu)))
        n_labels = 2 * n_features + n_edge_features
        layer = (
            LinearTransition(n_features, n_labels, n_state, hidden, mu)
            if form == "linear"
            else NonlinearTransition(n_labels, n_state, hidden)
        )
        super().__init__(layer, n_state, tol=tol, max_iter=max_iter)
        self.n_features, self.n_edge_features, self.mu = n_features, n_edge_features, mu
        self._recent = ForwardCache()

    def start(self, graph: Graph) -> Graph:
        states, has_edges = graph.get_rows("state"), len(graph.storage.arcs) > 0
        node_width = len(states[0]) if states else self.n_features
        edge_width = len(graph.get_rows("edge_features")[0]) if has_edges else self.n_edge_features
        if (node_width, edge_width) != (self.n_features, self.n_edge_features):
            raise ValueError(
                f"this RecurrentGNN takes {self.n_features} numbers for each node and "
                f"{self.n_edge_features} for each edge, but the graph has {node_width} and "
                f"{edge_width}. Build it with n_features={node_width}, n_edge_features={edge_width}"
            )
        assert isinstance(self.layer, LinearTransition | NonlinearTransition)
        return self.layer.precompute_constants(super().start(graph))

    def solve(self, graph: Graph) -> Graph:
        solved = super().solve(graph)
        if isinstance(self.layer, NonlinearTransition):
            self._recent.add(solved)
        return solved

    def penalty(self) -> Value:
        """Return how far the map is from contracting at the fixed points that were just found.

        It is the mean over the nodes of Σ max(0, ‖column‖₁ − μ), over their columns of ∂F/∂h. In
        `fit` that covers the step's graphs, and elsewhere the latest call. The linear form gives 0.
        """
        if not isinstance(self.layer, NonlinearTransition):
            return Value(0.0)
        graphs = self._recent.graphs
        if not graphs or (graphs[0].is_traced and not is_tracing()):
            raise ValueError("the penalty is of the latest forward pass; call the model first")
        excesses = [rows for graph in graphs if (rows := self.layer.compute_excess(graph, self.mu))]
        node_count = sum(map(len, excesses))
        return autograd.sum(mean_over_rows(rows) * (len(rows) / node_count) for rows in excesses)


def _concatenate_features(edge: Edge) -> list[Value]:
    return [*edge.target.features, *edge.features, *edge.source.features]


class LinearTransition(MessagePassing):
    """F(h)(v) = b(v) + Σ_u A(u → v) h(u), where A and b do not depend on h.

    No entry of A(u → v) exceeds μ / (s · out_degree(u)). A column of ∂F/∂h has s entries for each
    edge that leaves u, so its 1-norm is at most μ: F contracts, whatever the weights and the graph.
    """

    def __init__(
        self, n_features: int, n_labels: int, n_state: int, hidden: int, mu: float
    ) -> None:
        super().__init__("sum", message_size=n_state)
        self.matrix = nn.MLP(n_labels, [hidden, n_state**2], nn.tanh)
        self.bias = nn.MLP(n_features, [hidden, n_state], nn.tanh)
        self.bound = mu / n_state

    def precompute_constants(self, graph: Graph) -> Graph:
        """Return the graph with A in row-major order as edge states, and b as node features."""
        biases = graph.map_nodes(lambda node: self.bias(node.features)).get_rows("state")
        if len(graph.storage.arcs):
            graph = graph.map_edges(
                lambda edge: (
                    self.matrix(_concatenate_features(edge)).tanh()
                    * (self.bound / edge.source.out_degree)
                )
            )
        return graph.replace(features=biases)

    def message(self, edge: Edge) -> Any:
        matrix, h = edge.state, edge.source.state
        return [dot(matrix[k : k + len(h)], h) for k in range(0, len(matrix), len(h))]

    def update(self, node: Node, incoming: Vector) -> Any:
        return incoming + node.features


class NonlinearTransition(MessagePassing):
    """F(h)(v) = Σ_u m(x(v), x(uv), h(u), x(u)), with m = W′ tanh(W·labels + b + U h(u)) + b′."""

    def __init__(self, n_labels: int, n_state: int, hidden: int) -> None:
        super().__init__("sum", message_size=n_state)
        self.of_labels = nn.Linear(n_labels, hidden)
        self.of_state = nn.Linear(n_state, hidden, bias=False)
        self.output = nn.Linear(hidden, n_state)
        self.of_state.weight.data *= 0.05  # so that it starts as a contraction, hubs aside

    def precompute_constants(self, graph: Graph) -> Graph:
        """Return the graph with W·labels + b as each edge's state."""
        if not len(graph.storage.arcs):
            return graph
        return graph.map_edges(lambda edge: self.of_labels(_concatenate_features(edge)))

    def message(self, edge: Edge) -> Any:
        return self._compute_message(edge.source.state, edge.state)

    def _compute_message(self, h: Vector, labels: Vector) -> Any:
        return self.output((labels + self.of_state(h)).tanh())

    def compute_excess(self, graph: Graph, mu: float) -> Rows:
        """Return, for each node, by how much the 1-norms of its columns of ∂F/∂h exceed μ."""
        if not len(graph.storage.arcs):
            return graph.map_nodes(lambda node: 0.0 * node.state[0]).get_rows("state")

        def compute_column_norms(edge: Edge) -> Any:
            rows = jacobian(self._compute_message)(edge.source.state, edge.state)
            return map(autograd.sum, zip(*(abs(as_vector(row)) for row in rows)))

        norms = graph.map_edges(compute_column_norms).aggregate(
            "sum", len(self.output.weight), at="source"
        )
        return map_rows(NODES, lambda norm: autograd.sum((norm - mu).relu()), norms)
