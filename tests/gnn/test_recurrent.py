"""The recurrent GNN: its fixed point, its implicit gradient, and its contraction."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings

import gnn
import nn
from autograd import ConvergenceError, Value, Vector, dot, jacobian, no_grad
from autograd.core.graph import topological_order
from gnn import Graph
from gnn.testing import check_layer, graphs

FORMS = ["linear", "nonlinear"]


def make_irregular_graph(directed=False):
    """A loop, a parallel edge, a cycle and an isolated node."""
    rng, index = np.random.default_rng(0), [[0, 0, 0, 1, 2], [0, 1, 1, 2, 0]]
    arrays = rng.normal(size=(4, 2)), index, rng.normal(size=5)
    return Graph.from_arrays(*arrays, directed=directed, duplicates="keep")


def evaluate_mlp(weights, name, x):
    hidden = np.tanh(weights[f"layer.{name}.0.weight"] @ x + weights[f"layer.{name}.0.bias"])
    return weights[f"layer.{name}.2.weight"] @ hidden + weights[f"layer.{name}.2.bias"]


def solve_linear_system(layer, graph):
    """h = (I − A)⁻¹ b, and A."""
    weights, s, count = layer.state_dict(), layer.n_state, len(graph.nodes)
    matrix = np.zeros((count, s, count, s))
    for node in graph.nodes:
        for edge in node.edges:
            features = np.r_[node.features.data, edge.features.data, edge.source.features.data]
            block = np.tanh(evaluate_mlp(weights, "matrix", features)).reshape(s, s)
            matrix[node.id, :, edge.source.id] += layer.mu / s / edge.source.out_degree * block
    matrix = matrix.reshape(count * s, -1)
    bias = np.ravel([evaluate_mlp(weights, "bias", node.features.data) for node in graph.nodes])
    return np.linalg.solve(np.eye(count * s) - matrix, bias).reshape(count, s), matrix


@pytest.mark.parametrize("scale", [1, 100])
@settings(max_examples=10)
@given(graph=graphs(2, 1))
def test_the_linear_form_solves_its_system_for_any_weights(scale, compiled, graph):
    layer = gnn.RecurrentGNN(2, 2, 1, hidden=3)
    layer.parameters().data *= scale
    expected, matrix = solve_linear_system(layer, graph)
    assert np.abs(matrix).sum(axis=0).max() <= layer.mu + 1e-12
    result = gnn.predict(layer, graph, compiled=compiled)
    np.testing.assert_allclose(result, expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("directed", [False, True])
def test_the_worst_weights_converge_on_a_hub(directed, dtype):
    leaves = np.arange(1, 5001)
    index = np.hstack([[leaves, 0 * leaves], [0 * leaves, leaves]])
    star = Graph.from_arrays(np.ones(5001), index, directed=directed, duplicates="keep")
    layer = gnn.RecurrentGNN(1, 2, hidden=1)
    layer.parameters().data = 50.0  # every entry of A is at its bound, and b = 100
    hub = gnn.predict(layer, star, dtype=dtype)[0]
    np.testing.assert_allclose(hub, 100 * (1 + 0.9 * 5000) / (1 - 0.9**2), rtol=1e-3)


@pytest.mark.parametrize("form", FORMS)
def test_equivariance_and_finite_differences(form):
    check_layer(gnn.RecurrentGNN(1, 2, 1, form=form, hidden=3), 1, 1, examples=4)


@pytest.mark.parametrize("form", FORMS)
def test_the_implicit_gradient_equals_a_long_unrolled_run(form, compiled):
    layer, graph = gnn.RecurrentGNN(2, 2, 1, form=form, hidden=3), make_irregular_graph()
    unrolled = layer.start(graph).map_nodes(lambda node: [0.0, 0.0])
    for _ in range(100):
        unrolled = layer.layer(unrolled)
    dot(unrolled.node(1).state, [1.0, -2.0]).backward()
    expected, before = layer.parameters().grad, layer.parameters().data
    optimizer = nn.SGD(layer.parameters(), lr=1.0)
    gnn.fit(layer, graph, {1: [1, -2]}, loss=dot, optimizer=optimizer, epochs=1, compiled=compiled)
    np.testing.assert_allclose(before - layer.parameters().data, expected, atol=1e-8)


@pytest.mark.parametrize("form", FORMS)
def test_the_state_depends_on_all_features(form):
    path = Graph.from_arrays([0.1, 0.2, 0.3], [[0, 1], [1, 2]], [0.4, 0.5], directed=True)
    gnn.RecurrentGNN(1, 2, 1, form=form)(path).node(2).state[0].backward()
    # Node 0 reaches node 2 only through the state of node 1.
    assert all(element.features[0].grad != 0 for element in [*path.nodes, *path.edges])


def test_no_iteration_is_stored():
    layers = [gnn.RecurrentGNN(2, 2, 1, tol=tol) for tol in (1e-1, 1e-14)]
    sizes = {
        len(topological_order(layer(make_irregular_graph()).node(0).state)) for layer in layers
    }
    assert len(sizes) == 1


class Amplifier(gnn.MessagePassing):
    def __init__(self, gain):
        super().__init__("mean")
        self.gain = Value(gain)

    def update(self, node, incoming):
        return self.gain * incoming + node.features


def test_a_users_layer_reaches_its_equilibrium_or_raises(compiled):
    pair = Graph.from_arrays([1.5, 0.0], [[0], [1]], directed=False)
    model = nn.Sequential(gnn.PerNode(lambda x: 2 * x), gnn.Equilibrium(Amplifier(0.5), 1))
    np.testing.assert_allclose(gnn.predict(model, pair, compiled=compiled), [[4], [2]])
    with pytest.raises(ConvergenceError, match="after 50 iterations"):
        gnn.predict(gnn.Equilibrium(Amplifier(-1.0), 1, max_iter=50), pair, compiled=compiled)
    with pytest.raises(ValueError, match="n_state is 2.*states of length 3"):
        gnn.predict(gnn.Equilibrium(gnn.GCN(2, 3), 2), pair, compiled=compiled)


def test_wrong_sizes_say_how_to_build_it(compiled):
    with pytest.raises(ValueError, match="n_features=2, n_edge_features=1"):
        gnn.predict(gnn.RecurrentGNN(2, 3), make_irregular_graph(), compiled=compiled)


def make_expansive_layer():
    layer = gnn.RecurrentGNN(2, 2, 1, form="nonlinear", hidden=3, mu=0.01)
    layer.layer.of_state.weight.data *= 4
    return layer


def test_the_penalty_is_of_the_columns_of_the_whole_jacobian():
    layer, index = make_expansive_layer(), [[0, 0, 1], [1, 2, 2]]
    graph = Graph.from_arrays(np.eye(3, 2), index, [1, 2, 3], directed=True)
    states = np.ravel([node.state.data for node in layer(graph).nodes])

    def step(h):
        result = layer.layer(layer.start(graph).replace(state=[h[:2], h[2:4], h[4:]]))
        return Vector(value for node in result.nodes for value in node.state)

    with no_grad():
        excess = np.maximum(np.abs(jacobian(step)(states)).sum(axis=0) - layer.mu, 0).sum() / 3
    assert excess > 0 and layer.penalty().data == pytest.approx(excess)


def test_the_penalty_covers_every_graph_of_a_step_eager_and_compiled():
    data = [
        make_irregular_graph(),
        Graph.from_arrays([[1, 2]], [], directed=True),
        make_irregular_graph(directed=True),
    ]
    results = []
    for compiled in (False, True):
        nn.manual_seed(0)
        layer = make_expansive_layer()
        history = gnn.fit(
            nn.Sequential(layer, gnn.Readout()),
            data,
            np.zeros(3),
            loss=lambda output, target: 0 * output[0],
            optimizer=nn.SGD(layer.parameters(), lr=0.05),
            penalty=layer.penalty,
            validation=(data[:1], [0]),
            epochs=3,
            compiled=compiled,
        )
        results.append(np.r_[history.loss, layer.parameters().data])
        assert history.loss[-1] < history.loss[0]
    np.testing.assert_allclose(*results, atol=1e-8)


def test_each_thread_and_each_copy_has_its_own_penalty():
    layer = make_expansive_layer()
    layer(make_irregular_graph())
    main_penalty = layer.penalty().data
    with ThreadPoolExecutor(1) as pool:
        thread_penalty = pool.submit(
            lambda: (layer(make_irregular_graph(True)), layer.penalty().data)[1]
        ).result()
    assert thread_penalty != main_penalty == layer.penalty().data
    with pytest.raises(ValueError, match="call the model first"):
        pickle.loads(pickle.dumps(layer)).penalty()
