"""Rewrites and iterations that must not change what a program computes."""

import numpy as np
import pytest

import autograd as ag
import gnn
import nn
from autograd import Value, grad, jit
from autograd.extend import DataError


def fit_sparse(model, weights, compiled, features=np.eye(100)):  # noqa: B008 (never written)
    optimizer = nn.SGD(weights, lr=0.1)
    targets = np.ones(len(features))
    options = {"loss": nn.mse, "optimizer": optimizer, "epochs": 1, "compiled": compiled}
    return nn.fit(model, features, targets, **options)


@pytest.mark.parametrize(
    "transform", [lambda x: x * x.log(), lambda x: x * (1 / x), lambda x: x * np.inf]
)
def test_a_function_that_is_not_finite_at_zero_fails_on_sparse_features(compiled, transform):
    layer = nn.Linear(100, 1)
    with pytest.raises(ag.NotFiniteError):
        fit_sparse(lambda x: layer(transform(x)), layer.parameters(), compiled)


def test_a_zero_entry_does_not_hide_an_infinite_weight_or_scale(compiled):
    frozen, bias, scale = nn.Linear(100, 1), Value(0.0), Value(np.inf)
    with pytest.raises(ag.NotFiniteError):
        fit_sparse(lambda x: frozen((x * scale).tanh()) + bias, [bias], compiled)
    frozen.weight[0, 99].data = np.inf
    with pytest.raises(ag.NotFiniteError):
        fit_sparse(lambda x: frozen(x) + bias, [bias], compiled, np.eye(100)[:50])


class EdgeLayer(gnn.MessagePassing):
    def __init__(self):
        super().__init__()
        self.net = nn.MLP(32, [16, 16], nn.tanh)

    def message(self, edge):
        return self.net([*edge.source.state, *edge.target.state])


def test_an_infinite_weight_does_not_reach_a_node_without_messages(compiled):
    layer = EdgeLayer()
    layer.parameters()[-1].data = np.inf
    graph = gnn.Graph.from_arrays(np.ones((3, 16)), [[0], [1]], directed=True)
    states = gnn.predict(layer, graph, compiled=compiled)
    assert not states[[0, 2]].any() and states[1, -1] == np.inf


@pytest.mark.parametrize("start", [0.0, 1.0])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_fixed_point_of_any_magnitude_converges_relatively(dtype, start):
    def solve(b):
        return ag.fixed_point(lambda z: 0.9 * z + b, start)

    offsets = np.array([1e-6, 1e3] if start or dtype == "float32" else [1e-6, 1e-15, 1e3])
    tolerance = 1e-4 if dtype == "float32" else 1e-8
    assert jit(solve, dtype)(1e-6) == pytest.approx(1e-5, rel=tolerance, abs=0)
    np.testing.assert_allclose(jit(solve, dtype).map(offsets), 10 * offsets, tolerance)
    np.testing.assert_allclose([solve(b).data for b in offsets], 10 * offsets, 1e-8)


def test_each_row_of_a_fixed_points_gradient_has_its_own_scale():
    derivative = grad(lambda b, rate, scale: scale * ag.fixed_point(lambda z: rate * z + b, 0.0))
    gradients = jit(derivative, "float32").map([1.0, 1.0], [0.0, 0.9], [1.0, 1e-7])
    np.testing.assert_allclose(gradients, [1, 1e-6], 1e-4)


@pytest.mark.parametrize("rate", [0.5, 0.97])
def test_a_fixed_point_at_zero_converges(compiled, rate):
    def solve(start):
        return ag.fixed_point(lambda z: rate * z, start)

    assert abs((jit(solve) if compiled else solve)(Value(1.0)).data) < 1e-10


def test_rounding_noise_around_a_small_fixed_point_is_not_divergence():
    targets = np.linspace(1e-5, 1e-3, 500)
    solve = jit(lambda b: ag.fixed_point(lambda z: (1 + 1.7 * b - 0.7 * z) - 1, 0.0), "float32")
    np.testing.assert_allclose(solve.map(targets), targets, atol=1e-6)


@pytest.mark.parametrize("is_used", [True, False])
def test_a_check_in_a_fixed_point_applies_to_every_iterate(compiled, is_used):
    def solve(start):
        def step(z):
            ag.require(z > 0, z, "z is {:g}")
            return 3 - 0.5 * z

        solution = ag.fixed_point(step, start)
        return solution if is_used else start

    function = jit(solve) if compiled else solve
    assert function(Value(2.0)).data == pytest.approx(2)
    with pytest.raises(DataError, match="z is -1$"):
        function(Value(8.0))
