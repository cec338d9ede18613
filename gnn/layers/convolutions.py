"""The standard layers. Their weights are named, shaped and initialized as in PyTorch Geometric.

A weighted sum of W·h equals W times the weighted sum of h. So a layer that narrows the state
multiplies first, and one that widens it multiplies last: the edges carry the shorter vector.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import autograd
import nn
from autograd import ParameterArray, Vector, dot, require, sqrt, where
from autograd.extend import Array, affine, call_user_function
from gnn.data.elements import Edge, Node
from gnn.data.graph import Graph
from gnn.data.storage import SelfLoopStorage
from gnn.layers.message_passing import MessagePassing, edge_softmax
from gnn.validation import require_count

Activation = Callable[[Any], Any] | None
Shape = tuple[int, ...]
LINEAR_AGGREGATIONS = ("sum", "mean")  # which commute with a matrix product


class GCN(MessagePassing):
    """h′(v) = F(b + Σ_u w(u → v) · W h(u) / √(d(u) d(v))), by Kipf and Welling (2017).

    The sum includes one self loop, and d(v) = Σ_u w(u → v). Each w is 1, or if `weighted`, the
    edge's first feature.

    >>> layer = GCN(1, 1)
    >>> layer.lin.weight.data = 1.0
    >>> layer(Graph.from_arrays([[2.0], [4.0]], [[0], [1]], directed=False)).node(0).state
    Vector([3])
    """

    self_loops = True

    def __init__(
        self, n_in: int, n_out: int, activation: Activation = None, *, weighted: bool = False
    ) -> None:
        super().__init__()
        self.bias, self.lin = _make_bias(n_out), _make_glorot_linear(n_in, n_out)
        self.activation, self.weighted = _to_layer(activation), weighted
        self.narrows = n_out <= n_in or self.aggregate not in LINEAR_AGGREGATIONS

    def prepare(self, graph: Graph) -> Graph:
        if self.weighted:
            weighted = graph.map_edges(_get_weight)
            # A sampled neighborhood lacks edges, so its degrees come from the full graph.
            degrees = (
                graph.get_rows("weighted_degree")
                if graph.is_sampled
                else weighted.aggregate("sum", 1)
            )
            graph = graph.replace(in_degree=degrees, weight=weighted.get_rows("edge_state"))
        return graph.map_nodes(
            lambda node: (
                (self.lin(node.state) if self.narrows else node.state) * _get_normalizer(node)
            )
        )

    def message(self, edge: Edge) -> Vector:
        state = edge.source.state
        return state * edge.get_vector("weight")[0] if self.weighted else state

    def update(self, node: Node, incoming: Vector) -> Any:
        total = incoming * _get_normalizer(node)
        projected = total if self.narrows else self.lin(total)
        return call_user_function(self.activation, projected + self.bias)

    def __repr__(self) -> str:
        return repr(self.lin).replace("Linear", type(self).__name__)


def _get_weight(edge: Edge) -> Any:
    if len(edge.features):
        weight = edge.features[0]
        require(weight >= 0.0, weight, "a weighted GCN needs weights >= 0, got {:g}")
        return weight
    storage = edge.graph.storage
    if isinstance(storage, SelfLoopStorage) and not len(storage.plain.arcs):
        return 1.0  # a graph with no edges has no edge features, but its new loops have weight 1
    raise ValueError("a weighted GCN takes each edge's first feature, but these edges have none")


def _get_normalizer(node: Node) -> Any:
    """Return 1/√d, or 0 if d is 0."""
    degree = node.in_degree
    return (degree > 0.0) / sqrt(where(degree > 0.0, degree, 1.0))


class SAGE(MessagePassing):
    """h′(v) = F(W_r h(v) + W_l · mean_u h(u) + b), by Hamilton, Ying and Leskovec (2017).

    Unlike the paper, it does not normalize h′. To sample neighbors, pass `num_neighbors` to `fit`.

    >>> sorted(SAGE(4, 2).state_dict())
    ['lin_l.bias', 'lin_l.weight', 'lin_r.weight']
    """

    aggregate = "mean"

    def __init__(self, n_in: int, n_out: int, activation: Activation = None) -> None:
        super().__init__()
        self.lin_l, self.lin_r = nn.Linear(n_in, n_out), nn.Linear(n_in, n_out, bias=False)
        self.activation = _to_layer(activation)
        self.narrows = n_out < n_in and self.aggregate in LINEAR_AGGREGATIONS

    def prepare(self, graph: Graph) -> Graph:
        if self.narrows:
            return graph.map_nodes(lambda node: affine(self.lin_l.weight, node.state))
        return graph

    def update(self, node: Node, incoming: Vector) -> Any:
        neighbors = incoming + self.lin_l.bias if self.narrows else self.lin_l(incoming)
        return call_user_function(self.activation, neighbors + self.lin_r(node.state))

    def __repr__(self) -> str:
        return repr(self.lin_l).replace("Linear", type(self).__name__)


class GAT(MessagePassing):
    """h′(v) = F(b + Σ_u α(u → v) · z(u)) with z = W h, by Veličković et al. (2018).

    α is the softmax over v's incoming edges, and one self loop, of leaky_relu(a·z(u) + a′·z(v)).
    Each head has its own W, a and a′, and h′ concatenates their results: heads × n_out numbers.
    `dropout` drops attention weights.

    >>> graph = Graph.from_arrays(np.eye(3), [[0, 1], [1, 2]], directed=False)
    >>> len(GAT(3, 4, heads=2)(graph).node(0).state)
    8
    """

    self_loops = True

    def __init__(
        self,
        n_in: int,
        n_out: int,
        activation: Activation = None,
        *,
        heads: int = 1,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        require_count(1, n_out=n_out, heads=heads)
        self.att_src, self.att_dst = (
            ParameterArray(_sample_glorot(heads, n_out)) for _ in range(2)
        )
        self.bias, self.lin = _make_bias(heads * n_out), _make_glorot_linear(n_in, heads * n_out)
        self.activation, self.dropout = _to_layer(activation), nn.Dropout(dropout)

    def prepare(self, graph: Graph) -> Graph:
        graph = graph.map_nodes(lambda node: self.lin(node.state))
        # Each term of a score depends on one node alone, so it is computed for nodes, not edges.
        source_terms = graph.map_nodes(lambda node: map(dot, self.att_src, self._split(node.state)))
        target_terms = graph.map_nodes(lambda node: map(dot, self.att_dst, self._split(node.state)))
        scores = source_terms.map_edges(
            lambda edge, target_term: nn.leaky_relu(edge.source.state + target_term, 0.2),
            target_terms.get_rows("state", via="target"),
        )
        attention = edge_softmax(scores, lambda edge: edge.state).get_rows("edge_state")
        return graph.replace(attention=attention)

    def message(self, edge: Edge) -> Any:
        heads = zip(self._split(edge.source.state), self.dropout(edge.get_vector("attention")))
        return Vector.concatenate([z * attention for z, attention in heads])

    def update(self, node: Node, incoming: Vector) -> Any:
        return call_user_function(self.activation, incoming + self.bias)

    def attention(self, graph: Graph) -> Graph:
        """Return the graph with self loops, in which each edge's state is its α in each head."""
        prepared = self.prepare(graph.with_self_loops())
        states, attention = prepared.get_rows("state"), prepared.get_rows("attention")
        return graph.with_self_loops().replace(state=states, edge_state=attention)

    def _split(self, z: Vector) -> list[Vector]:
        """Split z into one vector for each head."""
        width = self.att_src.shape[1]
        return [z[start : start + width] for start in range(0, len(z), width)]

    def saved_as(self, key: str, shape: Shape) -> tuple[str, Shape]:
        return key, (1, *shape) if key in ("att_src", "att_dst") else shape

    def __repr__(self) -> str:
        heads, n_out = self.att_src.shape
        return f"{type(self).__name__}({self.lin.weight.shape[1]} → {heads} × {n_out})"


class GIN(MessagePassing):
    """h′(v) = mlp((1 + ε) · h(v) + Σ_u h(u)), by Xu et al. (2019).

    ε starts at `eps` and is learned. With `train_eps=False` it is constant, as in the paper's GIN-0
    and by default in PyTorch Geometric. It is saved and loaded either way.

    >>> path = Graph.from_arrays([[1.0], [2.0], [4.0]], [[0, 1], [1, 2]], directed=False)
    >>> GIN(nn.relu)(path).node(1).state
    Vector([7])
    """

    _saved_scalars = ("eps",)

    def __init__(
        self, mlp: Callable[[Any], Any], *, eps: float = 0.0, train_eps: bool = True
    ) -> None:
        super().__init__()
        self.eps: Any = ParameterArray([eps]) if train_eps else float(eps)
        self.nn = _to_layer(mlp)

    def update(self, node: Node, incoming: Vector) -> Any:
        eps = self.eps if isinstance(self.eps, float) else self.eps[0]
        return call_user_function(self.nn, node.state * (1.0 + eps) + incoming)

    def saved_as(self, key: str, shape: Shape) -> tuple[str, Shape]:
        return key, (1,) if key == "eps" else shape


def _to_layer(function: Activation) -> Callable[[Any], Any]:
    """Validate a layer as `Sequential` does, which replaces None by the identity."""
    layer: Callable[[Any], Any] = nn.Sequential(function)[0]  # type: ignore[arg-type]
    return layer


def _make_bias(n_out: int) -> ParameterArray:
    require_count(1, n_out=n_out)
    return ParameterArray(np.zeros(n_out))


def _sample_glorot(row_count: int, column_count: int) -> Array:
    """Sample uniform weights that preserve the variance of both activations and gradients."""
    bound = math.sqrt(6 / (row_count + column_count))
    return autograd.generator().uniform(-bound, bound, (row_count, column_count))


def _make_glorot_linear(n_in: int, n_out: int) -> nn.Linear:
    linear = nn.Linear(n_in, n_out, bias=False)
    linear.weight.data = _sample_glorot(n_out, n_in)
    return linear
