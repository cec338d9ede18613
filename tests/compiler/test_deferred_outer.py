"""Large weight gradients are split by output tile, and not copied for each chunk of rows."""

import numpy as np
import pytest

import autograd
import nn
from autograd.compiler.cpu.runtime import execution_context


@pytest.fixture
def launch_plans(monkeypatch):
    def record_plan(*arguments, plan_launch=execution_context.plan_launch):
        plans.append(plan_launch(*arguments))
        return plans[-1]

    plans = []
    monkeypatch.setattr(execution_context, "plan_launch", record_plan)
    yield plans
    autograd.set_threads(None)


def get_chunk_counts(plan, kind):
    return [count for key, count in plan.slot_values.items() if key[0] == kind]


def compute_gradient(compiled, module, *data):
    module.zero_grad()
    compiled.mean(*data).backward()
    return module.parameters().grad


def test_the_gradient_matches_numpy_at_any_thread_count(launch_plans, cpu_level):
    """The shared layer has several terms, and no size is a multiple of a panel or of a tile."""
    dtype, tolerance = ("float64", 1e-12) if cpu_level == "haswell" else ("float32", 2e-5)
    first, shared = nn.Linear(131, 101, bias=False), nn.Linear(101, 101, bias=False)
    module = nn.Sequential(first, shared)

    def compute_loss(x):
        y = shared(shared(first(x[:131]))) + shared(first(x[131:]))
        return autograd.dot(y, y) / 2

    compiled = autograd.jit(compute_loss, dtype)
    A, B = first.weight.data, shared.weight.data
    for row_count in 2100, 1, 37, 300:
        X = np.random.default_rng(row_count).normal(size=(row_count, 262))
        u, v = X[:, :131], X[:, 131:]
        hidden = u @ A.T @ B.T + v @ A.T
        dy = hidden @ B.T / row_count
        dA, dB = (dy @ B @ B).T @ u + (dy @ B).T @ v, dy.T @ hidden + (dy @ B).T @ u @ A.T
        expected, gradients = np.r_[dA.ravel(), dB.ravel()], []
        for thread_count in 1, 3:
            autograd.set_threads(thread_count)
            gradients.append(compute_gradient(compiled, module, X))
        assert get_chunk_counts(launch_plans[-1], "product_chunks")
        np.testing.assert_array_equal(*gradients)
        np.testing.assert_allclose(gradients[0], expected, atol=tolerance * abs(expected).max())


def test_a_wide_step_has_work_for_16_threads_and_one_copy_of_its_gradient(launch_plans):
    net = nn.MLP(784, [256, 10])
    compiled = autograd.jit(lambda x, y: nn.cross_entropy(net(x), y), "float32")
    for row_count in 512, 8192:
        compute_gradient(compiled, net, np.ones((row_count, 784), "float32"), np.zeros(row_count))
        plan = launch_plans[-1]
        assert max(get_chunk_counts(plan, "chunks")) >= 16
        assert min(get_chunk_counts(plan, "product_chunks")) >= 16
        partial_sizes = [size for key, size in plan.buffer_sizes.items() if key[0] == "partials"]
        assert sum(partial_sizes) < 784 * 256
        assert plan.buffer_sizes["operands"] < 1024 * 1100


def test_a_shorter_last_batch_trains_as_it_does_eagerly():
    X, Y = np.split(np.random.default_rng(0).normal(size=(30, 220)), [120], axis=1)

    def train_layer(compiled):
        nn.manual_seed(0)
        layer = nn.Linear(120, 100)
        options = {"optimizer": nn.SGD(layer.parameters(), lr=0.1), "compiled": compiled}
        nn.fit(layer, X, Y, loss=nn.mse, epochs=2, batch_size=24, **options)
        return layer.weight.data

    np.testing.assert_allclose(train_layer(True), train_layer(False), atol=1e-13)
