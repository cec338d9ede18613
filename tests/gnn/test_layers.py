"""The layers against dense matrices and PyTorch Geometric, and the rules of message passing."""

import math

import numpy as np
import pytest
from hypothesis import given, settings

import gnn
import nn
from autograd import TraceError, jit, require, where
from autograd.extend import DataError
from gnn import Graph
from gnn.testing import check_layer, graphs


def build_adjacency(graph, weighted=False):
    """Return A, where A[v, u] counts or weighs the edges u → v, and A with self loops."""
    size = len(graph.nodes)
    matrix, has_loop = np.zeros((size, size)), np.zeros(size, bool)
    for edge in graph.edges:
        u, v, weight = edge.source.id, edge.target.id, edge.features[0].data if weighted else 1
        matrix[v, u] += weight
        if u == v:
            has_loop[u] = True
        elif not graph.directed:
            matrix[u, v] += weight
    loops = np.where(has_loop & weighted, np.diag(matrix), 1)
    return matrix, matrix - np.diag(np.diag(matrix)) + np.diag(loops)


def compute_dense_gcn(graph, x, w, weighted=False):
    looped = build_adjacency(graph, weighted)[1]
    scale = np.diag(looped.sum(axis=1) ** -0.5)
    return scale @ looped @ scale @ x @ w["lin.weight"].T + w["bias"]


def compute_dense_sage(graph, x, w):
    matrix = build_adjacency(graph)[0]
    mean = matrix @ x / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    return mean @ w["lin_l.weight"].T + w["lin_l.bias"] + x @ w["lin_r.weight"].T


def compute_dense_gat(graph, x, w):
    heads = np.split(x @ w["lin.weight"].T, len(w["att_src"][0]), axis=1)
    results = []
    for z, source_weights, target_weights in zip(heads, w["att_src"][0], w["att_dst"][0]):
        scores = (z @ target_weights)[:, None] + z @ source_weights
        attention = build_adjacency(graph)[1] * np.exp(np.maximum(scores, 0.2 * scores))
        results.append(attention / attention.sum(axis=1, keepdims=True) @ z)
    return np.hstack(results) + w["bias"]


def compute_dense_gin(graph, x, w):
    mixed = (1 + w["eps"]) * x + build_adjacency(graph)[0] @ x
    hidden = np.maximum(mixed @ w["nn.0.weight"].T + w["nn.0.bias"], 0)
    return hidden @ w["nn.2.weight"].T + w["nn.2.bias"]


# Each kind: our layer, its dense form, and reduction to build PyTorch Geometric's.
LAYERS = {
    "GCN narrowing": (lambda: gnn.GCN(3, 2), compute_dense_gcn, lambda pyg, _: pyg.GCNConv(3, 2)),
    "GCN widening": (lambda: gnn.GCN(3, 4), compute_dense_gcn, lambda pyg, _: pyg.GCNConv(3, 4)),
    "GCN weighted": (
        lambda: gnn.GCN(3, 2, weighted=True),
        lambda *arguments: compute_dense_gcn(*arguments, weighted=True),
        lambda pyg, _: pyg.GCNConv(3, 2),
    ),
    "SAGE narrowing": (
        lambda: gnn.SAGE(3, 2),
        compute_dense_sage,
        lambda pyg, _: pyg.SAGEConv(3, 2),
    ),
    "SAGE widening": (
        lambda: gnn.SAGE(3, 4),
        compute_dense_sage,
        lambda pyg, _: pyg.SAGEConv(3, 4),
    ),
    "GAT": (
        lambda: gnn.GAT(3, 2, heads=3),
        compute_dense_gat,
        lambda pyg, _: pyg.GATConv(3, 2, heads=3),
    ),
    "GIN": (
        lambda: gnn.GIN(nn.MLP(3, [4, 2])),
        compute_dense_gin,
        lambda pyg, t: pyg.GINConv(t.Sequential(t.Linear(3, 4), t.ReLU(), t.Linear(4, 2))),
    ),
}


def make_random_layer(kind):
    layer = LAYERS[kind][0]()
    layer.parameters().data = np.random.default_rng(0).normal(size=len(layer.parameters()))
    return layer


@pytest.mark.parametrize("kind", LAYERS)
@settings(max_examples=15)
@given(graph=graphs(3, 1))
def test_layers_equal_their_dense_forms(kind, compiled, graph):
    layer, x = make_random_layer(kind), np.array([node.features.data for node in graph.nodes])
    expected = LAYERS[kind][1](graph, x, layer.state_dict())
    np.testing.assert_allclose(gnn.predict(layer, graph, compiled=compiled), expected, atol=1e-9)


@pytest.mark.parametrize("kind", LAYERS)
def test_layers_are_equivariant_and_have_right_gradients(kind):
    check_layer(make_random_layer(kind), examples=3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", LAYERS)
def test_layers_equal_pytorch_geometric(kind):
    torch, pyg = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.nn")
    layer, reference = make_random_layer(kind), LAYERS[kind][2](pyg, torch.nn).double()
    reference.load_state_dict({k: torch.tensor(v) for k, v in layer.state_dict().items()})
    layer.load_state_dict(reference.state_dict())
    rng = np.random.default_rng(0)
    x, index, weights = (
        rng.normal(size=(9, 3)),
        rng.integers(8, size=(2, 40)),
        rng.random(40),
    )
    arguments = (x, index, weights) if "weighted" in kind else (x, index)
    expected = reference(*map(torch.tensor, arguments)).detach()
    result = gnn.predict(layer, Graph.from_arrays(x, index, weights, directed=True))
    np.testing.assert_allclose(result, expected, atol=1e-9)


class EdgeMLP(gnn.MessagePassing):
    def __init__(self, aggregate="sum", **options):
        super().__init__(aggregate, **options)
        self.net = nn.MLP(5, [8, 2])

    def message(self, edge):
        return self.net([*edge.source.state, *edge.target.features, *edge.features])

    def update(self, node, incoming):
        return nn.tanh(incoming)


class Attention(gnn.MessagePassing):
    """Reads every number that a node and an edge have."""

    def __init__(self):
        super().__init__(self_loops=True)
        self.score = nn.Linear(4, 1)

    def prepare(self, graph):
        return gnn.edge_softmax(
            graph, lambda e: self.score([*e.source.state, *e.features, e.source.out_degree]).tanh()
        )

    def message(self, edge):
        return edge.state[0] * where(edge.is_loop, edge.target.features, edge.source.state.sin())

    def update(self, node, incoming):
        return [*incoming, node.state[0] / node.in_degree]


@pytest.mark.parametrize("build", [Attention, lambda: EdgeMLP("max", message_size=2)])
def test_a_users_own_layer_compiles_as_ours_do(build):
    check_layer(build(), 2, 1, examples=6)


def test_a_global_context_reaches_every_node():
    def subtract_mean(graph):
        mean = gnn.Readout("mean")(graph)
        return gnn.PerNode(lambda h: h - mean)(graph)

    check_layer(subtract_mean, examples=4)
    graph = Graph.from_arrays([1.0, 3.0], [], directed=True)
    assert gnn.predict(subtract_mean, graph).tolist() == [[-1], [1]]
    batch = [graph, Graph.from_arrays([10.0, 10.0, 40.0], [], directed=True)]
    assert gnn.predict(nn.Sequential(subtract_mean, gnn.Readout("max")), batch).tolist() == [
        [1],
        [20],
    ]


@pytest.mark.parametrize(("reduction", "expected"), [("sum", -3), ("mean", -1.5), ("max", -1)])
def test_aggregates_and_readouts(reduction, expected, compiled):
    graph = Graph.from_arrays([-1.0, -2.0, 0.0], [[0, 1], [2, 2]], directed=True)
    result = gnn.predict(gnn.MessagePassing(reduction), graph, compiled=compiled)
    assert result.tolist() == [[0], [0], [expected]]  # zeros where nothing arrives
    pair = Graph.from_arrays([-1.0, -2.0], [], directed=True)
    assert gnn.predict(gnn.Readout(reduction), pair, compiled=compiled).tolist() == [[expected]]


@pytest.mark.parametrize("reduction", ["sum", "mean", "max"])
def test_a_graph_with_no_edges(reduction, compiled):
    graph = Graph.from_arrays(np.eye(2), [], directed=False)
    model = nn.Sequential(
        EdgeMLP(reduction, message_size=2), gnn.MessagePassing(reduction), gnn.GAT(2, 1)
    )
    assert gnn.predict(model, graph, compiled=compiled).tolist() == [[0], [0]]
    optimizer = nn.SGD(model.parameters(), lr=0.25)
    gnn.fit(model, graph, {0: 1}, loss=nn.mse, optimizer=optimizer, epochs=1, compiled=compiled)
    assert gnn.predict(model, graph, compiled=compiled).tolist() == [[0.5], [0.5]]
    with pytest.raises(ValueError, match="message_size"):
        gnn.predict(EdgeMLP(reduction), graph, compiled=compiled)


def test_parallel_edges_are_two_messages_and_an_undirected_loop_is_one(compiled):
    class Weights(gnn.MessagePassing):
        def message(self, edge):
            return [edge.features[0], 1]

    twice = Graph.from_arrays(np.eye(2), [[0, 0], [1, 1]], [2, 3], directed=True)
    assert gnn.predict(Weights(), twice, compiled=compiled).tolist() == [[0, 0], [5, 2]]
    loop = Graph.from_arrays(np.eye(2), [[0, 0], [0, 1]], [2, 3], directed=False)
    assert gnn.predict(Weights(), loop, compiled=compiled).tolist() == [[5, 2], [3, 1]]


def test_gcn_does_not_double_a_self_loop(compiled):
    layer = gnn.GCN(2, 2)
    plain, looped = (
        gnn.predict(layer, Graph.from_arrays(np.eye(2), index, directed=False), compiled=compiled)
        for index in ([[0], [1]], [[0, 0], [1, 0]])
    )
    np.testing.assert_allclose(looped, plain)


def test_weighted_gcn_at_zero_and_below(compiled):
    def result(weights):
        graph = Graph.from_arrays(np.eye(2), [[0, 0], [0, 1]], weights, directed=True, ids="ab")
        return gnn.predict(gnn.GCN(2, 1, weighted=True), graph, compiled=compiled)

    assert result([0.0, 1.0])[0] == 0
    with pytest.raises(DataError, match="edge 'a' → 'b'.*got -2"):
        result([1.0, -2.0])
    with pytest.raises(ValueError, match="have none"):
        result(None)


def test_edge_softmax_is_stable_and_masks(compiled):
    def attention(graph):
        graph = gnn.edge_softmax(graph, lambda e: where(e.features[1], -math.inf, e.features[0]))
        return graph.replace(state=graph.aggregate("sum", 1, at="source"))

    edge_features = [[1e4, 0], [1e4 + math.log(3), 0], [0, 1], [0, 1]]
    graph = Graph.from_arrays(
        np.ones(4), [[0, 1, 2, 3], [0, 0, 0, 1]], edge_features, directed=True
    )
    result = gnn.predict(attention, graph, compiled=compiled)
    np.testing.assert_allclose(result[:, 0], [0.25, 0.75, 0, 0])


def test_edge_states_pass_through_added_self_loops(compiled):
    class States(gnn.MessagePassing):
        def message(self, edge):
            return edge.state

    def model(graph):
        return States(self_loops=True)(graph.map_edges(lambda edge: 10 * edge.features))

    graph = Graph.from_arrays(np.eye(2), [[0, 0], [1, 0]], [2, 3], directed=True)
    assert gnn.predict(model, graph, compiled=compiled).tolist() == [[30], [21]]


def test_a_layer_on_a_real_graph_can_be_part_of_a_jitted_function():
    graph, layer = Graph.from_arrays(np.eye(3), [[0, 1], [1, 2]], directed=False), gnn.GAT(3, 2)

    def function(t):
        return layer(gnn.PerNode(lambda h: t * h)(graph)).node(1).state[0]

    assert jit(function)(2.0).data == pytest.approx(function(2.0).data)


@pytest.mark.parametrize(
    "message",
    [
        lambda edge: edge.source.id,
        lambda edge: len(edge.source.neighbors),
        lambda edge: len(edge.target.edges),
        lambda edge: edge.source == edge.target,
        lambda edge: len(edge.graph.nodes),
    ],
)
def test_what_only_eager_code_can_know(message):
    layer, graph = gnn.MessagePassing(), Graph.from_arrays(np.eye(2), [[0], [1]], directed=True)
    layer.message = message
    assert gnn.predict(layer, graph, compiled=False).shape == (2, 1)
    with pytest.raises(TraceError, match="compiled=False"):
        gnn.predict(layer, graph)


def test_errors_name_the_node(compiled):
    graph = Graph.from_arrays([1.0, -4.0], [], directed=True, ids=["ann", "bo"])
    model = gnn.PerNode(lambda h: require(h[0] > 0, h[0], "{:g} is negative") or h)
    with pytest.raises(DataError, match="^node 'bo': -4 is negative"):
        gnn.predict(model, graph, compiled=compiled)
    with pytest.raises(ValueError, match="takes 3 inputs, but got 1"):
        gnn.predict(gnn.GCN(3, 2), graph, compiled=compiled)
    with pytest.raises(TypeError, match="returned None"):
        gnn.predict(gnn.PerNode(lambda h: None), graph, compiled=compiled)


def test_check_layer_catches_a_cut_gradient_and_a_dependence_on_order():
    with pytest.raises(AssertionError, match=r"(?s)nodes\[0\].features.*Graph.from_arrays"):
        check_layer(gnn.PerNode(lambda h: h * h.detach()))

    def read_first_neighbor(graph):
        return graph.map_nodes(lambda node: [*node.neighbors, node][0].state)

    with pytest.raises(AssertionError, match="depends on the order"):
        check_layer(read_first_neighbor, 1, 0, compiled=False)


def test_check_layer_catches_a_compiled_difference_and_leaves_the_weights():
    layer = nn.Sequential(gnn.GCN(1, 1), lambda g: g.map_nodes(lambda n: n.state + g.is_traced))
    with pytest.raises(AssertionError, match="compiled result differs"):
        check_layer(layer)
    before = layer.parameters().data
    check_layer(layer[0], examples=3)
    assert (layer.parameters().data == before).all() and not layer.parameters().grad.any()
